import type { WaitReason } from "../sume/traffic.ts";
import { Rota } from "./rota.ts";

/** A batch with more models than this is not sent strictly oldest first. */
const MODELS_COMPARED = 32;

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
  hasHadTurn: boolean;
}

/** What can keep a line from being sent. */
export interface Obstacles {
  now: number;
  budgetWaitMs(tenant: string): number;
  modelWaitMs(model: string): number;
}

export type Choice<L> =
  | { kind: "send"; line: L }
  | { kind: "set_aside"; line: L; forMs: number; reason: WaitReason }
  | { kind: "nothing" };

/**
 * Decides what goes next, and changes nothing. Tenants take turns; within a tenant, its batches and
 * its other submits take turns; within those, the oldest goes first. A line that cannot go is to be
 * set aside, so that it costs nothing until it can. The work does not grow with the backlog.
 */
export function chooseNext<L extends Line>(turns: Turns<L>, obstacles: Obstacles): Choice<L> {
  const lines = turns.rota.first?.rota.first?.lines;
  if (!lines) return { kind: "nothing" };
  const line = lines.values().take(MODELS_COMPARED).reduce((a, b) => b.place < a.place ? b : a);

  const budgetMs = obstacles.budgetWaitMs(line.tenant);
  if (budgetMs > 0) return { kind: "set_aside", line, forMs: budgetMs, reason: "budget" };

  const modelMs = obstacles.modelWaitMs(line.model);
  if (modelMs > 0) return { kind: "set_aside", line, forMs: modelMs, reason: "capacity" };

  const dueInMs = Math.floor(line.place) - obstacles.now;
  if (dueInMs > 0) return { kind: "set_aside", line, forMs: dueInMs, reason: "turn" };

  return { kind: "send", line };
}

/** The lines that are waiting for a turn, grouped by tenant and batch. */
export class Turns<L extends Line> {
  readonly rota = new Rota<Tenant<L>>();
  #tenants = new Map<string, Tenant<L>>();
  #lastWasRepeat = false;

  /** Whether the next turn is a tenant's first, after one that was another's second or later. */
  get isNewcomerNext(): boolean {
    return this.#lastWasRepeat && this.rota.first?.hasHadTurn === false;
  }

  add(line: L): void {
    const tenant = this.#tenants.get(line.tenant) ??
      { batches: new Map(), rota: new Rota(), hasHadTurn: false };
    const batch = tenant.batches.get(line.batch) ?? { lines: new Set() };
    batch.lines.add(line);
    tenant.batches.set(line.batch, batch);
    tenant.rota.add(batch);
    this.#tenants.set(line.tenant, tenant);
    this.rota.add(tenant);
  }

  delete(line: L): void {
    const tenant = this.#tenants.get(line.tenant);
    const batch = tenant?.batches.get(line.batch);
    if (!tenant || !batch?.lines.delete(line) || batch.lines.size > 0) return;
    tenant.batches.delete(line.batch);
    tenant.rota.delete(batch);
    if (tenant.batches.size > 0) return;
    this.#tenants.delete(line.tenant);
    this.rota.delete(tenant);
  }

  /** The line has had a turn, so its batch and its tenant go to the back. */
  served(line: L): void {
    const tenant = this.#tenants.get(line.tenant);
    const batch = tenant?.batches.get(line.batch);
    if (!tenant || !batch) return;
    this.#lastWasRepeat = tenant.hasHadTurn;
    tenant.hasHadTurn = true;
    tenant.rota.served(batch);
    this.rota.served(tenant);
  }
}
