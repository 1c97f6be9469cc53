import { LRUCache } from "lru-cache";
import type { WaitReason } from "../sume/traffic.ts";
import { Rota } from "./rota.ts";

/** A batch with more models than this is not sent strictly oldest first. */
const MODELS_COMPARED = 32;
/** So many new tenants may go ahead between two ordinary turns. Any more join at the back. */
const NEWCOMERS_AHEAD = 3;
const TENANTS_REMEMBERED = 1000;

/** The queued submits of one tenant, batch and model, oldest first. */
export interface Line {
  readonly tenant: string;
  readonly batch: string;
  readonly model: string;
  /** The place of its first submit, which is also the time at which that is due. */
  readonly place: number;
}

interface Batch<L> {
  lines: Set<L>;
}

interface Tenant<L> {
  batches: Map<string, Batch<L>>;
  rota: Rota<Batch<L>>;
}

/** Why one queue cannot go while others may. The wait may be over, and then one submit is tried. */
export interface QueueHold {
  reason: WaitReason;
  forMs: number;
}

export type WhyNot = (queue: Line) => QueueHold | null;

export type Choice<L> =
  | { kind: "send"; line: L }
  | { kind: "set_aside"; line: L; hold: QueueHold }
  | { kind: "nothing" };

/**
 * Decides what goes next, and changes nothing. Tenants take turns, newcomers first; within a
 * tenant, its batches and its other submits take turns; within those, the oldest goes first. A line
 * that cannot go is to be set aside, so that it costs nothing until it can. The work does not grow
 * with the backlog.
 */
export function chooseNext<L extends Line>(
  turns: Turns<L>,
  whyNot: WhyNot,
  now: number,
): Choice<L> {
  const lines = turns.first?.rota.first?.lines;
  if (!lines) return { kind: "nothing" };
  const line = lines.values().take(MODELS_COMPARED).reduce((a, b) => b.place < a.place ? b : a);
  const hold = whyNot(line);
  if (hold && hold.forMs > 0) return { kind: "set_aside", line, hold };
  const forMs = Math.floor(line.place) - now;
  if (forMs > 0) return { kind: "set_aside", line, hold: { reason: "turn", forMs } };
  return { kind: "send", line };
}

/** The lines that are waiting for a turn, grouped by tenant and batch. */
export class Turns<L extends Line> {
  private readonly rota = new Rota<Tenant<L>>();
  /** Tenants that had nothing waiting, and get their first turn ahead of the rota. Oldest first. */
  #newcomers = new Set<Tenant<L>>();
  #newcomersSinceTurn = 0;
  #ordinaryTurns = 0;
  /** For a tenant that has had a turn, the count of ordinary turns at which all others have too. */
  #mayGoAheadAt = new LRUCache<string, number>({ max: TENANTS_REMEMBERED });
  #tenants = new Map<string, Tenant<L>>();

  /** The tenant whose turn is next. */
  get first(): Tenant<L> | undefined {
    return this.#newcomers.values().next().value ?? this.rota.first;
  }

  /** Whether the next turn is that of a tenant that has gone ahead of the rota. */
  get isNewcomerNext(): boolean {
    return this.#newcomers.size > 0;
  }

  add(line: L): void {
    const tenant = this.#tenants.get(line.tenant) ?? this.#addTenant(line.tenant);
    const batch = tenant.batches.get(line.batch) ?? { lines: new Set() };
    batch.lines.add(line);
    tenant.batches.set(line.batch, batch);
    tenant.rota.add(batch);
  }

  delete(line: L): void {
    const tenant = this.#tenants.get(line.tenant);
    const batch = tenant?.batches.get(line.batch);
    if (!tenant || !batch?.lines.delete(line) || batch.lines.size > 0) return;
    tenant.batches.delete(line.batch);
    tenant.rota.delete(batch);
    if (tenant.batches.size > 0) return;
    this.#tenants.delete(line.tenant);
    this.#newcomers.delete(tenant);
    this.rota.delete(tenant);
  }

  /** The line has had a turn, so its batch and its tenant go to the back. */
  served(line: L): void {
    const tenant = this.#tenants.get(line.tenant);
    const batch = tenant?.batches.get(line.batch);
    if (!tenant || !batch) return;
    if (this.#newcomers.delete(tenant)) this.rota.add(tenant);
    else {
      this.#newcomersSinceTurn = 0;
      this.#ordinaryTurns++;
    }
    this.#mayGoAheadAt.set(line.tenant, this.#ordinaryTurns + this.rota.size - 1);
    tenant.rota.served(batch);
    this.rota.served(tenant);
  }

  #addTenant(name: string): Tenant<L> {
    const tenant: Tenant<L> = { batches: new Map(), rota: new Rota() };
    this.#tenants.set(name, tenant);
    const hasWaitedRound = (this.#mayGoAheadAt.get(name) ?? 0) <= this.#ordinaryTurns;
    if (hasWaitedRound && this.#newcomersSinceTurn < NEWCOMERS_AHEAD) {
      this.#newcomersSinceTurn++;
      this.#newcomers.add(tenant);
    } else this.rota.add(tenant);
    return tenant;
  }
}
