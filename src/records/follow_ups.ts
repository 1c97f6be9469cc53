import type { Payload } from "../base/payload.ts";
import { isFinal } from "../model/charge.ts";
import { attemptsToSeek, chargeFor, chargesOf, lacksResult } from "../model/charges.ts";
import { isOpen, latest, type Submit } from "../model/submit.ts";
import type { Change } from "../store/change.ts";
import type { Store } from "../store/store.ts";
import { TaskQueue } from "../store/task_queue.ts";
import { isTerminal } from "../sume/answer.ts";
import { USUAL_POLL_MS } from "../sume/job_reader.ts";

/** A task: follow one job until it has ended and its cost is final. */
export interface Follow {
  since: number;
  /** The id of the job's record. A task that a webhook began may not know it. */
  recordId?: string;
  statusPath?: string;
  /** The webhook that began it, as it arrived. */
  webhook?: Payload;
  /** Set until the first poll of a task that news began, which goes out of turn. */
  urgent?: true;
  /** Since when Sume has refused to show the job. */
  refusedSince?: number;
}

/** A task: look for the jobs that one submit may have. */
export interface Search {
  tries: number;
}

/** No task of either kind is put off for longer. */
export const LONGEST_DELAY_MS = 15 * 60_000;
export const FIRST_SEARCH_MS = 15_000;
const JOBS_AT_ONCE = 64;
/** Together these allow 40 stale jobs a second at most, even while Sume refuses each read at once. */
const STALE_JOBS_AT_ONCE = 4;
const STALE_JOB_REST_MS = 100;
/** Searches that run together share one reading of Sume's list. */
const SEARCHES_AT_ONCE = 1024;

/** The free work that a submit leaves behind. observe/tracker.ts and observe/searcher.ts do it. */
export class FollowUps {
  readonly jobs: TaskQueue<Follow>;
  /** A migration can leave a million of these, so they must not share a queue with new jobs. */
  readonly staleJobs: TaskQueue<Follow>;
  readonly searches: TaskQueue<Search>;

  constructor(private readonly store: Store) {
    const longestDelayMs = LONGEST_DELAY_MS;
    this.jobs = new TaskQueue(store, { name: "follow", atOnce: JOBS_AT_ONCE, longestDelayMs });
    this.staleJobs = new TaskQueue(store, {
      name: "follow_stale",
      atOnce: STALE_JOBS_AT_ONCE,
      restMs: STALE_JOB_REST_MS,
      longestDelayMs,
      sharedPollMs: 30_000,
    });
    this.searches = new TaskQueue(store, {
      name: "search",
      atOnce: SEARCHES_AT_ONCE,
      longestDelayMs,
      sharedPollMs: 5000,
    });
  }

  /** Adds a task for each job that `after` has gained, and one if sending has ended with a job unfound. */
  add(change: Change, before: Submit | null, after: Submit): void {
    const now = this.store.context.runtime.now();
    const attempt = latest(after);
    const hasEnded = !isOpen(attempt) && (!before || latest(before).state !== attempt.state);
    if (hasEnded && attemptsToSeek(after).length > 0) {
      this.searches.add(change, now + FIRST_SEARCH_MS, after.id, { tries: 0 });
    }
    for (const charge of chargesOf(after)) {
      const { job } = charge;
      if (!job) continue;
      const jobId = job.id;
      // A job that held the key was followed for its cost alone, and may become the result later.
      const isResult = isAcceptedWith(after, jobId) && !(before && isAcceptedWith(before, jobId));
      const isNew = !before || !chargeFor(before, jobId);
      const isKnown = isFinal(charge) && charge.micros !== null && !lacksResult(after, jobId);
      if (!isResult && (!isNew || isKnown)) continue;
      const delayMs = isTerminal(job.status) ? 0 : job.pollAfterMs ?? USUAL_POLL_MS;
      const follow = { since: now, recordId: after.id, statusPath: job.statusPath };
      // A stale job's task is dated by its age, so all are due at once and the youngest go first.
      if (job.stale) {
        this.staleJobs.add(change, now - attempt.updatedAt, jobId, {
          ...follow,
          since: attempt.updatedAt,
        });
      } else this.jobs.add(change, now + delayMs, jobId, follow);
    }
  }
}

function isAcceptedWith({ attempts }: Submit, jobId: string): boolean {
  return attempts.some((attempt) => attempt.state === "accepted" && attempt.jobId === jobId);
}
