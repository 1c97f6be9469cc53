// Promise 1: an order has one paid job, unless a person has chosen to risk another.
//
// What the promise allows:
// - `force` waives for good the charges that stand when it is given.
// - An operator's `resend` or `abandon` waives the job of the sends before it, but only until that
//   job is found. One who names a job to adopt is believed, even if it is not the key's only job.
// - Sume must keep a key for the key window, plus the way there of a send decided at its very end.
//   If it forgets sooner, a resend inside the window may be a second job.
// - A restored store learns what it missed from Sume's list, so not of a job that Sume leaves out.
// - A job that someone made at Sume directly, under the same key, is not the sidecar's charge until
//   it is in the record.
import type { Simulator } from "../../src/simulator/simulator.ts";
import {
  type History,
  isBeyondRestore,
  isUntilFound,
  type Job,
  type Send,
  type Waiver,
} from "./history.ts";
import { attemptOfKey, keyOfAttempt } from "./order.ts";
import { MAX_DECISION_AGE_MS } from "./scenario.ts";
import type { World } from "./world.ts";

export class SecondJobs {
  /** When Sume last forgot every key. */
  forgottenAt = 0;

  constructor(
    private readonly world: World,
    private readonly sume: Simulator,
    private readonly histories: History[],
  ) {}

  /** No send may begin beside a job that has been found, whether or not it then makes a second. */
  sending(history: History, send: Send): void {
    for (const { jobId, attempt, owner } of send.announced?.found ?? []) {
      const other = this.histories.find(({ order }) => order.key === owner)!;
      const key = keyOfAttempt(other.order, attempt);
      // A resend under the job's own key is how Sume is asked whose the job is.
      if (key === send.key) continue;
      if (this.sume.charges(key).some((each) => each.jobId === jobId && each.refunded)) continue;
      const own = other.jobs.find(({ charge }) => charge.jobId === jobId)?.send;
      const since = own?.announced?.at ?? other.foundAt.get(jobId)!;
      if (isForced(other, { key, since, isWaived: false }, this.#callsOf(history), send)) continue;
      this.world.journal.fail(1, `${send.key} was sent though ${jobId} of ${key} had been found`);
    }
  }

  /** Sume has made `job`, which is not in its history yet. */
  charged(history: History, job: Job): void {
    // Sume forgot the key while this send was on its way, and a later one had already settled it.
    history.mayHaveUnbookedJobs ||= history.jobs.some((other) =>
      other.send.number > job.send.number && this.#excuse(job, other) === "a forgotten key"
    );
    for (const other of this.histories) {
      if (other.order.name !== history.order.name) continue;
      for (const otherJob of other.paidJobs) {
        // A send can be overtaken on its way by one that was begun later.
        if (otherJob.send.number < job.send.number) this.#judge(other, otherJob, history, job);
        else this.#judge(history, job, other, otherJob);
      }
    }
  }

  #judge(earlier: History, first: Job, later: History, second: Job): void {
    const { journal } = this.world;
    const { key, announced, waiver } = first.send;
    const { found = [], sameOrder = [] } = second.send.announced ?? {};
    if (earlier !== later && !sameOrder.includes(earlier.order.key)) {
      return journal.allow("job of another take, or after the repeat window");
    }
    if (key === second.send.key) second.send.isTwin = true;
    const excuse = this.#excuse(first, second);
    if (excuse) earlier.mayHaveUnbookedJobs = true;
    const charge = { key, since: announced?.at ?? 0, isWaived: waiver !== undefined };
    if (isForced(earlier, charge, this.#callsOf(later), second.send)) {
      return journal.allow("second job by force");
    }

    const isFound = found.some(({ jobId }) => jobId === first.charge.jobId);
    const reason = isFound && isUntilFound(waiver) ? excuse : waiver ?? excuse;
    if (!reason) {
      const both = `${first.charge.jobId} and ${second.charge.jobId}`;
      return journal.fail(1, `${later.order.name} has two paid jobs: ${both}`);
    }
    journal.allow(`second job after ${reason}`);
    if (key !== second.send.key) return;
    // The sidecar may know of either job, and cannot know that there are two.
    if (!isUntilFound(reason)) {
      first.send.waiver = second.send.waiver = reason;
    }
  }

  /** The calls for every submit of the order. */
  #callsOf({ order: { name } }: History): History["calls"] {
    return this.histories.flatMap(({ order, calls }) => order.name === name ? calls : []);
  }

  /** Why no sidecar could have known that the second job would be one. */
  #excuse(job: Job, { send, charge: other }: Job): Waiver | undefined {
    const { scenario } = this.world;
    const { charge, send: first } = job;
    if (isBeyondRestore(scenario, job)) return "a restore that could not list it";
    // The send that was begun first can be the last to arrive.
    const forgotten = first.key === send.key && this.forgottenAt >= Math.min(charge.at, other.at) &&
      send.process.settings.apiKey === first.process.settings.apiKey &&
      send.at <= first.at + scenario.keyWindowMs + MAX_DECISION_AGE_MS;
    return forgotten ? "a forgotten key" : undefined;
  }
}

/** Whether `force` was given between the time when a charge of `owner` came to stand and `send`. */
function isForced(
  owner: History,
  charge: { key: string; since: number; isWaived: boolean },
  calls: History["calls"],
  send: Send,
): boolean {
  // The call that forced an attempt does not waive that attempt's own job, unless it reopened it.
  const least = attemptOfKey(charge.key) + (charge.isWaived ? 0 : 1);
  const begunAt = send.announced?.at ?? send.at;
  return calls.some(({ force, order, attempt, ...call }) =>
    force && call.metItsAttempt && call.endedAt >= charge.since && call.startedAt <= begunAt &&
    (order !== owner.order || attempt! >= least)
  );
}
