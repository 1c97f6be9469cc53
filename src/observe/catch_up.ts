// A store that was restored, or that has lain unused, may not know of jobs that Sume has made. Once
// Sume has forgotten their keys, sending those keys again would pay twice.
import { CLOCK_SLACK_MS } from "../base/clock.ts";
import type { Context } from "../base/context.ts";
import { type Failure, failure, messageOf } from "../base/errors.ts";
import { within } from "../base/runtime.ts";
import { isoTime } from "../base/text.ts";
import { identityOf } from "../model/keys.ts";
import { latest } from "../model/submit.ts";
import { Change, type Key } from "../store/change.ts";
import type { Store } from "../store/store.ts";
import type { OrderedScope } from "../sume/traffic.ts";
import { backOffMs } from "../sume/waits.ts";
import type { Observation } from "./observer.ts";
import type { Scan } from "./scan.ts";

/** A catch-up that has not finished. Part of the stored format. */
interface Gap {
  /** The store may lack what happened after this time. */
  since: number;
}

export interface CatchUpDeps {
  scan: Scan;
  hasTokens(): boolean;
}

/** Begins and ends the pauses that hold sends back meanwhile. */
interface Pausing {
  pauses: { get(scope: OrderedScope): unknown };
  pause(scope: OrderedScope, cause?: Failure): Promise<void>;
  lift(scope: OrderedScope): Promise<void>;
}

const GAP: Key = ["catch_up"];
/** The backlog waits at most this long to learn whether the store was put back by hand. */
const CHECK_MS = 10_000;
const LONGEST_RETRY_MS = 30_000;

/**
 * Brings such a store up to date from Sume's list of jobs. Until that is done the `catch_up` pause
 * holds every paid send. The gap is stored, so each replica and each restart takes it up.
 */
export class CatchUp {
  #gap: Gap | null = null;

  private constructor(
    private readonly context: Context,
    private readonly store: Store,
    private readonly limiter: Pausing,
  ) {}

  /** Call it before anything else is committed, since a commit makes the store look recent. */
  static async open(
    context: Context,
    { store, limiter }: { store: Store; limiter: Pausing },
    keyWindowMs: number,
  ): Promise<CatchUp> {
    const catchUp = new CatchUp(context, store, limiter);
    const { restored, lastWrittenAt } = store;
    const isOld = lastWrittenAt !== null && context.runtime.now() - lastWrittenAt > keyWindowMs;
    const since = Math.min(
      (await store.get<Gap>(GAP))?.value.since ?? Infinity,
      restored?.backedUpAt ?? Infinity,
      // This time is no later than Sume's was, whereas the clock that dated a backup may be fast.
      isOld || restored ? lastWrittenAt ?? Infinity : Infinity,
    );
    if (since < Infinity) await catchUp.#begin({ since }, restored !== null);
    // A crash can have come between the end of a catch-up and the end of its pause.
    else if (limiter.pauses.get("catch_up")) await limiter.lift("catch_up");
    return catchUp;
  }

  /** Does what is needed, and then calls `whenCurrent`, unless the sidecar is stopping by then. */
  start(deps: CatchUpDeps, whenCurrent: () => void): void {
    const { tasks } = this.context;
    if (!this.#gap && !this.#isWorthChecking()) return whenCurrent();
    const run = async (): Promise<void> => {
      for (let failures = 0; !tasks.stopping; await this.#rest(++failures)) {
        try {
          if (!this.#gap) await this.#checkForLostWrites(deps);
          if (this.#gap && !await this.#close(this.#gap, deps)) return;
          return whenCurrent();
        } catch (error) {
          if (!tasks.stopping) await this.#explain(error);
        }
      }
    };
    tasks.track("catch-up", run());
  }

  async #begin(gap: Gap, isRestored: boolean): Promise<void> {
    this.#gap = gap;
    await this.store.commit(new Change().set(GAP, gap));
    await this.limiter.pause("catch_up");
    if (isRestored) await this.limiter.pause("restored");
    this.context.log.write("info", "catching up", { since: isoTime(gap.since) });
  }

  /** Resolves with false if the sidecar stopped first. */
  async #close(gap: Gap, { scan, hasTokens }: CatchUpDeps): Promise<boolean> {
    const { context: { tasks, log }, store, limiter } = this;
    // The pause ends early if another replica has finished, or if a person has lifted it.
    const isWanted = (): boolean => limiter.pauses.get("catch_up") !== undefined;
    let adopted = 0;
    if (isWanted()) {
      for await (const { jobs } of scan.pages({ since: scan.reachFor(gap.since) })) {
        if (tasks.stopping) return false;
        await scan.settleDoubts(jobs);
        // The evidence is gone once the jobs are adopted, so the pause is stored first.
        const seen = await scan.observe(jobs, { source: "restore", adopt: false });
        if (!limiter.pauses.get("restored") && seen.some(showsLostWrites)) {
          await limiter.pause("restored");
        }
        const unknown = seen.filter(({ finding }) => finding === "unknown").map(({ job }) => job);
        const taken = await scan.observe(unknown, { source: "restore", adopt: true });
        adopted += taken.filter(({ finding }) => finding === "adopted").length;
      }
    }
    // A queued submit may have been withdrawn since the backup, and a token may have been revoked.
    const needsPerson = store.count("queued") + store.count("in_doubt") > 0 || hasTokens();
    if (!needsPerson && limiter.pauses.get("restored")) await limiter.lift("restored");
    if (store.restored) await store.clearRestored();
    await store.commit(new Change().delete(GAP));
    const wasRead = isWanted();
    await limiter.lift("catch_up");
    log.write("info", wasRead ? "caught up" : "catch-up ended elsewhere", { adopted });
    return true;
  }

  /** A file that was copied back by hand bears no mark, and may look recent. */
  #isWorthChecking(): boolean {
    const { shared, lastWrittenAt } = this.store;
    return !shared && lastWrittenAt !== null && this.store.count("queued") > 0;
  }

  /**
   * Looks at Sume's newest jobs for one whose submit is still queued here. If Sume cannot be read,
   * the backlog goes ahead, because Sume still remembers every key that this store can have missed.
   */
  async #checkForLostWrites({ scan }: CatchUpDeps): Promise<void> {
    const { runtime, tasks } = this.context;
    const until = runtime.now() + CHECK_MS;
    const since = this.store.lastWrittenAt ?? runtime.now();
    const look = async (): Promise<boolean> => {
      for await (const { jobs } of scan.pages({ since: since - CLOCK_SLACK_MS, until })) {
        const seen = await scan.observe(jobs, { source: "look_up", adopt: false });
        if (seen.some(showsLostWrites)) return true;
        if (runtime.now() >= until || tasks.stopping) break;
      }
      return false;
    };
    const found = await within(runtime, CHECK_MS, look().catch(() => false), () => false);
    if (found) await this.#begin({ since }, true);
  }

  async #explain(error: unknown): Promise<void> {
    this.context.log.failure("catch-up", error);
    if (!this.limiter.pauses.get("catch_up")) return;
    await this.limiter.pause("catch_up", cannotCatchUp(error)).catch(() => {});
  }

  #rest(failures: number): Promise<void> {
    const { runtime, tasks } = this.context;
    return tasks.sleep(runtime.now() + backOffMs(failures, runtime.random(), LONGEST_RETRY_MS));
  }
}

/** Whether the job is that of an attempt which the store says was never sent, and was made since. */
function showsLostWrites({ job, finding, whose, submit }: Observation): boolean {
  if (finding !== "unknown" || whose !== "ours" || !submit) return false;
  const { state, number, updatedAt } = latest(submit);
  return state === "queued" && number === identityOf(job.key)?.attempt &&
    job.createdAt >= updatedAt - CLOCK_SLACK_MS;
}

function cannotCatchUp(error: unknown): Failure {
  return failure(
    "paused",
    "The store may lack what happened after it was last written, so paid sends wait until Sume's " +
      `list of jobs has been read. That has failed so far, and is being tried again: ` +
      `${messageOf(error)} To go on without it, at the risk of paying twice for a key that Sume ` +
      "has forgotten, send DELETE /pauses/catch_up.",
  );
}
