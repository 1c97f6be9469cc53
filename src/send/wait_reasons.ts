import type { Context } from "../base/context.ts";
import { within } from "../base/runtime.ts";
import { isHandedOver, latest, type Submit } from "../model/submit.ts";
import { type QueueName, queueOf } from "../records/indexes.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Holds } from "../rules/holds.ts";
import type { Spend } from "../spend/spend.ts";
import type { WaitReason } from "../sume/traffic.ts";
import type { Queues } from "./queues.ts";
import type { RateLimiter } from "./rate_limiter.ts";
import type { QueueHold } from "./turns.ts";

export interface WaitReasonsDeps {
  records: SubmitRepository;
  limiter: RateLimiter;
  spend: Spend;
  queues: Queues;
  holds: Holds;
  /** Whether Sume has room for the backlog's next send. */
  hasRoom(): boolean;
}

type Counts = Record<WaitReason, number>;

/** Counting reads every submit that is held, so a count is kept for longer the higher it is. */
const KEEP_MS_FOR_SUBMIT = 0.5;
/** A page or a scrape waits this long for a new count, and otherwise gets the one before. */
const COUNT_MS = 40;

/** Says why queued submits have not been sent. It changes nothing. */
export class WaitReasons {
  #held: { counts: Promise<Counts>; keptUntil: number } | undefined;
  #lastCounts = noCounts();

  constructor(private readonly context: Context, private readonly deps: WaitReasonsDeps) {}

  /** What holds this queue while others may go. Both the backlog and `waiting_for` go by it. */
  whyNot({ tenant, model }: QueueName): QueueHold | null {
    const { spend, holds } = this.deps;
    if (holds.isEmpty) return null;
    const forMs = spend.heldUntil(tenant || undefined) - this.context.runtime.now();
    if (forMs > 0) return { reason: "budget", forMs };
    const name = `model ${model}` as const;
    return holds.has(name) ? { reason: "capacity", forMs: holds.leftMs(name) } : null;
  }

  /** Null unless the submit is queued. */
  of(submit: Submit): WaitReason | null {
    if (latest(submit).state !== "queued") return null;
    if (!isHandedOver(latest(submit))) return this.deps.limiter.whyNot("first")?.reason ?? "turn";
    return this.#ofQueue(queueOf(submit)) ?? this.#ofBacklog();
  }

  /** How many queued submits wait for this reason. */
  async count(reason: WaitReason): Promise<number> {
    return this.#among(await this.#countHeld(), reason);
  }

  /** The same for a page or a metric. It is quick, and so may be old while long queues are held. */
  async recentCount(reason: WaitReason): Promise<number> {
    const { runtime } = this.context;
    const held = await within(runtime, COUNT_MS, this.#heldCounts(), () => this.#lastCounts);
    return this.#among(held, reason);
  }

  #among(held: Counts, reason: WaitReason): number {
    const others = this.deps.records.store.count("queued") - held.budget - held.capacity;
    return held[reason] + (reason === this.#ofBacklog() ? Math.max(0, others) : 0);
  }

  #ofQueue(queue: QueueName): WaitReason | null {
    const reason = this.whyNot(queue)?.reason ?? null;
    // In an outage every model fails, so the pause is the better reason.
    return reason === "capacity" && this.deps.limiter.pauses.get("outage") ? null : reason;
  }

  #ofBacklog(): WaitReason {
    const { limiter, hasRoom } = this.deps;
    return limiter.whyNot("backlog")?.reason ?? (hasRoom() ? "turn" : "capacity");
  }

  #heldCounts(): Promise<Counts> {
    const { runtime } = this.context;
    const startedAt = runtime.monotonic();
    if (this.#held && startedAt < this.#held.keptUntil) return this.#held.counts;
    const held = this.#held = { counts: this.#countHeld(), keptUntil: Infinity };
    held.counts.then(
      ({ budget, capacity }) =>
        held.keptUntil = startedAt + (budget + capacity) * KEEP_MS_FOR_SUBMIT,
      () => held.keptUntil = 0,
    );
    return held.counts;
  }

  async #countHeld(): Promise<Counts> {
    const counts = noCounts();
    for (const queue of [...this.deps.queues.all()]) {
      const reason = this.#ofQueue(queue);
      if (reason) counts[reason] += await this.deps.records.queues.count(queue);
    }
    return this.#lastCounts = counts;
  }
}

function noCounts(): Counts {
  return { turn: 0, capacity: 0, pause: 0, budget: 0 };
}
