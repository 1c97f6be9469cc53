import type { Context } from "../base/context.ts";
import { Refusal } from "../base/errors.ts";
import type { Wakeup } from "../base/wakeup.ts";
import { dataOf, isDead, type JobSighting, type JobStatus, statusOf } from "../sume/answer.ts";
import { jobPath } from "../sume/paths.ts";
import type { Relay } from "../sume/relay.ts";

/** More than the longest queue that Sume allows. */
const MAX_JOBS = 256;
/** The first job in the queue is read again after this share of the time that it has been first. */
const LOOK_SHARE = 1 / 40;
const LOOK_MS = { min: 250, max: 2000 };
/** After this long with no start, the first job may be stuck or unreadable, and is not trusted. */
const SUSPECT_MS = 60_000;

export interface QueuedJob {
  id: string;
  statusPath?: string;
  sentAt: number;
}

/**
 * This process's jobs that may be waiting in Sume's queue. That queue is first in, first out, so
 * reading its first job is enough to learn that a place has come free: a few reads a second,
 * however many jobs there are. All times are monotonic.
 */
export class SumeQueue {
  /** In the order of their sends. */
  #jobs: QueuedJob[] = [];
  /** When a job last left the queue, or joined an empty one. */
  #movedAt = 0;
  #nextLookAt = 0;
  #isLooking = false;

  constructor(
    private readonly context: Context,
    private readonly relay: Relay,
  ) {}

  get size(): number {
    return this.#jobs.length;
  }

  get stalledMs(): number {
    return this.size === 0 ? 0 : this.context.runtime.monotonic() - this.#movedAt;
  }

  add(job: QueuedJob): void {
    if (this.size === 0) this.#movedAt = this.context.runtime.monotonic();
    this.#jobs.splice(this.#jobs.findLastIndex(({ sentAt }) => sentAt <= job.sentAt) + 1, 0, job);
    if (this.size > MAX_JOBS) this.#jobs.shift();
  }

  /** Takes news of any job, from wherever it came. */
  note({ id, status }: JobSighting): void {
    if (status === "queued") return;
    // A job can fail or be canceled without having had a place, so that says nothing of the others.
    this.#remove(id, !isDead(status));
    // Any job's end lets the first in the queue start.
    if (status !== "processing") this.#nextLookAt = 0;
  }

  /** Reads the first job if that is due. Returns how soon to call again, unless `wakeup` is woken first. */
  look(wakeup: Wakeup): number {
    const { runtime, tasks } = this.context;
    if (this.#isLooking || this.size === 0) return Infinity;
    const waitMs = this.#nextLookAt - runtime.monotonic();
    if (waitMs > 0) return waitMs;
    this.#isLooking = true;
    tasks.track("reading Sume's queue", this.#look()).then(() => {
      this.#isLooking = false;
      wakeup.wake();
    });
    return Infinity;
  }

  async #look(): Promise<void> {
    const restMs = Math.min(Math.max(this.stalledMs * LOOK_SHARE, LOOK_MS.min), LOOK_MS.max);
    this.#nextLookAt = this.context.runtime.monotonic() + restMs;
    await this.#read(this.#jobs[0]);
    if (this.stalledMs > SUSPECT_MS && this.size > 1) await this.#read(this.#jobs[this.size - 1]);
  }

  async #read(job: QueuedJob): Promise<void> {
    const status = await this.#statusOf(job);
    if (status === "unknown" || (status === "unreadable" && this.stalledMs > SUSPECT_MS)) {
      this.#remove(job.id, false);
    } else if (status !== "unreadable" && status !== "queued") {
      this.note({ id: job.id, status });
      // The next job may have started too.
      this.#nextLookAt = 0;
    }
  }

  /** It is "unknown" if Sume will not show the job, and "unreadable" if a later read may work. */
  async #statusOf({ id, statusPath }: QueuedJob): Promise<JobStatus | "unknown" | "unreadable"> {
    const until = this.context.runtime.now() + LOOK_MS.max;
    try {
      const data = dataOf(
        await this.relay.read(statusPath ?? jobPath(id, "/status"), "poll", until),
      );
      return statusOf(data.sume_status) ?? statusOf(data.status) ?? "unknown";
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return error.failure.status === 403 ? "unknown" : "unreadable";
    }
  }

  #remove(id: string, withEarlierJobs: boolean): void {
    const index = this.#jobs.findIndex((job) => job.id === id);
    if (index < 0) return;
    if (withEarlierJobs) this.#jobs.splice(0, index + 1);
    else this.#jobs.splice(index, 1);
    this.#movedAt = this.context.runtime.monotonic();
  }
}
