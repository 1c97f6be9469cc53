import { LRUCache } from "lru-cache";
import type { WaitReason } from "../sume/traffic.ts";
import { Rota } from "./rota.ts";

/** A batch with more models than this is not sent strictly oldest first. */
const MODELS_COMPARED = 32;
/** So many new tenants may go ahead between two ordinary turns. Any more join at the back. */
const NEWCOMERS_AHEAD = 3;
const TENANTS_REMEMBERED = 1000;

/** The queued submits of one tenant, batch and model, oldest first. */
export interface Queue {
  readonly tenant: string;
  readonly batch: string;
  readonly model: string;
  /** The place of its first submit, which is also the time at which that is due. */
  readonly place: number;
}

interface Batch<Q> {
  queues: Set<Q>;
}

interface Tenant<Q> {
  batches: Map<string, Batch<Q>>;
  rota: Rota<Batch<Q>>;
}

/** Why one queue cannot go while others may. The wait may be over, and then one submit is tried. */
export interface QueueHold {
  reason: WaitReason;
  forMs: number;
}

export type WhyNot = (queue: Queue) => QueueHold | null;

export type Choice<Q> =
  | { kind: "send"; queue: Q }
  | { kind: "set_aside"; queue: Q; hold: QueueHold }
  | { kind: "nothing" };

/**
 * Decides what goes next, and changes nothing. Tenants take turns, newcomers first; within a
 * tenant, its batches and its other submits take turns; within those, the oldest goes first. A queue
 * that cannot go is to be set aside, so that it costs nothing until it can. The work does not grow
 * with the backlog.
 */
export function chooseNext<Q extends Queue>(
  turns: Turns<Q>,
  whyNot: WhyNot,
  now: number,
): Choice<Q> {
  const queues = turns.first?.rota.first?.queues;
  if (!queues) return { kind: "nothing" };
  const queue = queues.values().take(MODELS_COMPARED).reduce((a, b) => b.place < a.place ? b : a);
  const hold = whyNot(queue);
  if (hold && hold.forMs > 0) return { kind: "set_aside", queue, hold };
  const forMs = Math.floor(queue.place) - now;
  if (forMs > 0) return { kind: "set_aside", queue, hold: { reason: "turn", forMs } };
  return { kind: "send", queue };
}

/** The queues that are waiting for a turn, grouped by tenant and batch. */
export class Turns<Q extends Queue> {
  private readonly rota = new Rota<Tenant<Q>>();
  /** Tenants that had nothing waiting, and get their first turn ahead of the rota. Oldest first. */
  #newcomers = new Set<Tenant<Q>>();
  #newcomersSinceTurn = 0;
  #ordinaryTurns = 0;
  /** For a tenant that has had a turn, the count of ordinary turns at which all others have too. */
  #mayGoAheadAt = new LRUCache<string, number>({ max: TENANTS_REMEMBERED });
  #tenants = new Map<string, Tenant<Q>>();

  /** The tenant whose turn is next. */
  get first(): Tenant<Q> | undefined {
    return this.#newcomers.values().next().value ?? this.rota.first;
  }

  /** Whether the next turn is that of a tenant that has gone ahead of the rota. */
  get isNewcomerNext(): boolean {
    return this.#newcomers.size > 0;
  }

  add(queue: Q): void {
    const tenant = this.#tenants.get(queue.tenant) ?? this.#addTenant(queue.tenant);
    const batch = tenant.batches.get(queue.batch) ?? { queues: new Set() };
    batch.queues.add(queue);
    tenant.batches.set(queue.batch, batch);
    tenant.rota.add(batch);
  }

  delete(queue: Q): void {
    const tenant = this.#tenants.get(queue.tenant);
    const batch = tenant?.batches.get(queue.batch);
    if (!tenant || !batch?.queues.delete(queue) || batch.queues.size > 0) return;
    tenant.batches.delete(queue.batch);
    tenant.rota.delete(batch);
    if (tenant.batches.size > 0) return;
    this.#tenants.delete(queue.tenant);
    this.#newcomers.delete(tenant);
    this.rota.delete(tenant);
  }

  /** The queue has had a turn, so its batch and its tenant go to the back. */
  served(queue: Q): void {
    const tenant = this.#tenants.get(queue.tenant);
    const batch = tenant?.batches.get(queue.batch);
    if (!tenant || !batch) return;
    if (this.#newcomers.delete(tenant)) this.rota.add(tenant);
    else {
      this.#newcomersSinceTurn = 0;
      this.#ordinaryTurns++;
    }
    this.#mayGoAheadAt.set(queue.tenant, this.#ordinaryTurns + this.rota.size - 1);
    tenant.rota.served(batch);
    this.rota.served(tenant);
  }

  #addTenant(name: string): Tenant<Q> {
    const tenant: Tenant<Q> = { batches: new Map(), rota: new Rota() };
    this.#tenants.set(name, tenant);
    const hasWaitedRound = (this.#mayGoAheadAt.get(name) ?? 0) <= this.#ordinaryTurns;
    if (hasWaitedRound && this.#newcomersSinceTurn < NEWCOMERS_AHEAD) {
      this.#newcomersSinceTurn++;
      this.#newcomers.add(tenant);
    } else this.rota.add(tenant);
    return tenant;
  }
}
