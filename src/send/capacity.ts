import type { Context } from "../base/context.ts";
import { Wakeup } from "../base/wakeup.ts";
import type { Holds } from "../rules/holds.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import { PROCESSING_JOBS, RUNNING_JOBS } from "../records/tallies.ts";
import { isQueueFull } from "../sume/error_codes.ts";
import { generationLimitsIn } from "../sume/generation_limits.ts";
import type { Relay } from "../sume/relay.ts";
import type { Permit } from "../sume/traffic.ts";
import type { Verdict } from "../sume/verdict.ts";
import { CallLog } from "./call_log.ts";
import { SENDS_BEFORE_BACKLOG } from "./rate_limiter.ts";
import { type Load, type Sends, waitForRoomMs } from "./room.ts";
import { SumeQueue } from "./sume_queue.ts";

const MINUTE_MS = 60_000;
/** A limit that Sume has not stated is a guess, so it is dropped after a day and learned afresh. */
const GUESS_LASTS_MS = 24 * 60 * MINUTE_MS;
/** How long a refusal limits the unfinished jobs. It doubles each time that it proves right. */
const CEILING_MS = { min: 2 * MINUTE_MS, max: 16 * MINUTE_MS };
const NO_CEILING = { jobs: Infinity, lastsMs: CEILING_MS.min / 2 };
/** The share of what Sume took before a refusal that is then left for waiting callers. */
const CALLERS_SHARE = 1 / 6;
/** News of ends and starts comes in any order, so a count of running jobs must last this long. */
const SAMPLE_MS = 2500;
/** Even then it may include jobs that have ended, so the guess is this much lower. */
const UNSEEN_ENDS = 2;
/** The weight of the latest answer in the mean time of an answer. */
const LATEST_WEIGHT = 0.1;

/** Stored once Sume has shown a limit, so that a restart or a replica need not meet it again. */
interface KnownLimit {
  /** How many jobs run at once: what Sume has stated, or else a guess from what was seen. */
  places: number;
  /** When Sume refused without stating its limit. Absent if it has stated one. */
  guessedAt?: number;
}

/** Learns how much work Sume can run, and says how much room that leaves for the backlog. */
export class Capacity {
  readonly queue: SumeQueue;
  #limit: KnownLimit | undefined;
  /** The workspace's jobs, as Sume's latest answer counted them. */
  #stated: Pick<Load, "others" | "statedQueue"> = { others: 0, statedQueue: null };
  #ceiling = NO_CEILING;
  #lastProcessing = 0;
  #accepted = new CallLog();
  #answerMs = 0;
  #jobsAheadOfBacklog = 0;

  private constructor(
    private readonly context: Context,
    private readonly store: Store,
    relay: Relay,
    private readonly holds: Holds,
    private readonly limits: Registry<KnownLimit>,
    private readonly credential: string,
  ) {
    this.queue = new SumeQueue(context, relay, () => this.#statedPlaces());
    this.#limit = limits.get(credential);
    limits.onChange((id, limit) => {
      if (id !== credential) return;
      this.#limit = limit;
      if (!limit) this.#liftCeiling();
    });
  }

  /** The limit is stored under `credential`, since another Sume key may be another workspace's. */
  static async open(
    store: Store,
    relay: Relay,
    holds: Holds,
    credential: string,
  ): Promise<Capacity> {
    const { context } = store;
    const limits = await Registry.open<KnownLimit>(store, "capacity", { isAdvice: () => true });
    return new Capacity(context, store, relay, holds, limits, credential);
  }

  start(): void {
    const guessed = new Wakeup(this.context.runtime);
    this.limits.onChange(() => this.#lastProcessing === 0 && guessed.wake());
    this.context.tasks.loop("capacity", () => Promise.resolve(this.#countProcessing()), guessed);
  }

  /** Whether Sume has shown a limit or refused for one. Until then the backlog is not slowed. */
  get isLimited(): boolean {
    return this.#currentLimit() !== undefined;
  }

  /** How long the backlog's next send must wait for room; Infinity if that takes news of a job. */
  waitMs(sends: Sends): number {
    const limit = this.#currentLimit();
    if (!limit) return 0;
    // Replicas that each kept a few jobs in Sume's queue would make it longer together.
    if (!this.store.leads) return Infinity;
    const now = this.context.runtime.monotonic();
    return waitForRoomMs({
      ...sends,
      ...this.#stated,
      places: limit.places,
      unfinished: this.store.count(RUNNING_JOBS),
      queued: this.queue.size,
      stalledMs: this.queue.stalledMs,
      sendsPerMs: this.#accepted.countAfter(now - MINUTE_MS) / MINUTE_MS,
      answerMs: this.#answerMs,
      ceiling: this.holds.leftMs("ceiling") > 0 ? this.#ceiling.jobs : Infinity,
      isEveryEndFar: this.queue.isEveryEndFar(this.#answerMs),
      isOverdue: this.#jobsAheadOfBacklog >= SENDS_BEFORE_BACKLOG,
    });
  }

  /** Asks Sume whether room has come, if that is due. Returns how soon to call again. */
  look(wakeup: Wakeup): number {
    return this.store.leads ? this.queue.look(wakeup) : Infinity;
  }

  /** Takes the verdict on a paid send, before that is stored. */
  learn(permit: Permit, verdict: Verdict): void {
    const stated = generationLimitsIn(verdict);
    const isFull = verdict.kind !== "accepted" && isQueueFull(verdict.failure);
    if (stated) this.#setLimit({ places: stated.places });
    else if (isFull && !this.isLimited) {
      this.#setLimit({ places: 1, guessedAt: this.context.runtime.now() });
    }
    const limit = this.#currentLimit();
    if (!limit) return;

    // The other sends that are under way may have made their jobs already.
    const own = this.store.count(RUNNING_JOBS) + Math.max(0, this.store.count("in_doubt") - 1);
    if (verdict.kind === "accepted") this.#noteAccepted(permit);
    if (isFull && own > 0) this.#lowerCeiling(own, stated?.places ?? 1);
    const unfinished = stated?.unfinished ?? null;
    this.#stated = {
      others: Math.max(0, (unfinished ?? 0) - own - (isFull ? 0 : 1)),
      statedQueue: unfinished === null ? null : unfinished - limit.places,
    };
  }

  /** Sets aside what was learned, so that the backlog tries at once and learns it again. */
  forget(): void {
    this.#limit = undefined;
    this.#liftCeiling();
    this.context.tasks.track("capacity", this.limits.delete(this.credential));
  }

  /** Raises a guessed limit to what has been running. Returns the time of the next count. */
  #countProcessing(): number {
    const { runtime } = this.context;
    const limit = this.#currentLimit();
    const processing = limit?.guessedAt === undefined ? 0 : this.store.count(PROCESSING_JOBS);
    const places = Math.min(processing, this.#lastProcessing) - UNSEEN_ENDS;
    this.#lastProcessing = processing;
    if (limit?.guessedAt === undefined) return Infinity;
    if (places > limit.places && this.store.leads) this.#setLimit({ ...limit, places });
    return runtime.now() + SAMPLE_MS;
  }

  #statedPlaces(): number | undefined {
    return this.#limit?.guessedAt === undefined ? this.#limit?.places : undefined;
  }

  #currentLimit(): KnownLimit | undefined {
    const guessedAt = this.#limit?.guessedAt;
    const ageMs = guessedAt === undefined ? 0 : Math.abs(this.context.runtime.now() - guessedAt);
    return ageMs < GUESS_LASTS_MS ? this.#limit : undefined;
  }

  #setLimit(limit: KnownLimit): void {
    if (this.#limit?.places === limit.places && this.#limit.guessedAt === limit.guessedAt) return;
    const { log, tasks } = this.context;
    this.#limit = limit;
    log.write("info", "Sume's capacity is limited", {
      running_places: limit.places,
      stated: limit.guessedAt === undefined,
    });
    tasks.track("capacity", this.limits.set(this.credential, limit));
  }

  #noteAccepted({ traffic, issuedAt }: Permit): void {
    const { runtime } = this.context;
    const tookMs = Math.min(Math.max(runtime.now() - issuedAt, 0), MINUTE_MS);
    this.#answerMs += (tookMs - this.#answerMs) * (this.#answerMs === 0 ? 1 : LATEST_WEIGHT);
    this.#accepted.add(runtime.monotonic());
    this.#jobsAheadOfBacklog = traffic === "backlog" ? 0 : this.#jobsAheadOfBacklog + 1;
  }

  /** It lapses, since the queue may have been full of another program's jobs. */
  #lowerCeiling(refusedAt: number, atLeast: number): void {
    const before = this.#ceiling.lastsMs;
    const lastsMs = this.holds.leftMs("ceiling") > 0
      ? before
      : Math.min(before * 2, CEILING_MS.max);
    const jobs = Math.max(atLeast, refusedAt - Math.ceil(refusedAt * CALLERS_SHARE));
    this.#ceiling = { jobs, lastsMs };
    this.holds.set("ceiling", lastsMs);
  }

  #liftCeiling(): void {
    this.#ceiling = NO_CEILING;
    this.holds.lift("ceiling");
  }
}
