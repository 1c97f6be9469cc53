import type { Context } from "../base/context.ts";
import { Refusal } from "../base/errors.ts";
import type { Wakeup } from "../base/wakeup.ts";
import { dataOf, isDead, type JobSighting, type JobStatus, statusOf } from "../sume/answer.ts";
import { jobPath } from "../sume/paths.ts";
import type { Relay } from "../sume/relay.ts";
import { RunningJobs, type WatchedJob } from "./running_jobs.ts";

/** More than the longest queue that Sume allows. */
const MAX_JOBS = 256;
/** The next look comes after this share of the time for which the awaited change has not come. */
const LOOK_SHARE = 1 / 40;
const LOOK_MS = { min: 250, max: 2000 };
/** After this long with no start, the first job may be stuck or unreadable, and is not trusted. */
const SUSPECT_MS = 60_000;

/** With more places than this, one is always about to come free, so running jobs are not watched. */
const FEW_PLACES = 4;

export interface QueuedJob extends WatchedJob {
  sentAt: number;
}

/**
 * This process's jobs that may be waiting in Sume's queue. That queue is first in, first out, so
 * reading its first job is enough to learn that a place has come free: a few reads a second,
 * however many jobs there are. Where Sume has few places, the jobs that hold them are watched too,
 * so that the queue can be left empty until one of them is about to end. All times are monotonic.
 */
export class SumeQueue {
  /** In the order of their sends. */
  #jobs: QueuedJob[] = [];
  /** When a job last left the queue, or joined an empty one. */
  #movedAt = 0;
  #nextLookAt = 0;
  #isLooking = false;
  #lookedAt = -Infinity;
  #running: RunningJobs;

  constructor(
    private readonly context: Context,
    private readonly relay: Relay,
    private readonly statedPlaces: () => number | undefined,
  ) {
    this.#running = new RunningJobs(context.runtime);
  }

  get size(): number {
    return this.#jobs.length;
  }

  get stalledMs(): number {
    return this.size === 0 ? 0 : this.context.runtime.monotonic() - this.#movedAt;
  }

  /** Sume's places, if it has stated them and they are few enough to watch; otherwise 0. */
  get #watchedPlaces(): number {
    const places = this.statedPlaces() ?? 0;
    return places <= FEW_PLACES ? places : 0;
  }

  /** Whether every place is held by a job that is watched, and none of those is about to end. */
  isEveryEndFar(answerMs: number): boolean {
    const noticeMs = (lengthMs: number): number => restMs(lengthMs) / 2;
    return this.#watchedPlaces > 0 &&
      this.#running.countFarFromEnd({ noticeMs, answerMs }) >= this.#watchedPlaces;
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
    const left = this.#remove(id, !isDead(status));
    if (this.#watchedPlaces > 0) this.#noteRunning(left, { id, status });
    // Any job's end lets the first in the queue start.
    if (status !== "processing") this.#nextLookAt = 0;
  }

  /** Reads jobs if that is due. Returns how soon to call again, unless `wakeup` is woken first. */
  look(wakeup: Wakeup): number {
    const { runtime, tasks } = this.context;
    if (this.#isLooking || (this.size === 0 && this.#watchedPlaces === 0)) return Infinity;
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
    this.#lookedAt = this.context.runtime.monotonic();
    const oldest = this.size === 0 ? this.#running.all().at(0) : undefined;
    const since = oldest?.startedAt ?? this.#movedAt;
    this.#nextLookAt = this.#lookedAt + restMs(this.#lookedAt - since);
    if (this.size > 0) await this.#readQueued(this.#jobs[0]);
    if (this.stalledMs > SUSPECT_MS && this.size > 1) {
      await this.#readQueued(this.#jobs[this.size - 1]);
    }
    // An empty queue shows no end. And if more seem to run than can, one of them has ended.
    const running = this.#watchedPlaces > 0 ? this.#running.all() : [];
    if (this.size === 0 || running.length > this.#watchedPlaces) {
      await Promise.all(running.map((job) => this.#readRunning(job)));
    }
  }

  async #readRunning(job: WatchedJob): Promise<void> {
    const status = await this.#statusOf(job);
    if (status === "processing") return;
    // A job that cannot be watched is not relied on, so a successor is queued for it.
    if (status === "unknown" || status === "unreadable" || status === "queued") {
      this.#running.forget(job.id);
    } else this.note({ id: job.id, status });
  }

  /** The jobs in `left` have left the queue, as the news of one job shows. */
  #noteRunning(left: QueuedJob[], { id, status }: JobSighting): void {
    // Unless the backlog is waiting and so looking, news may be as old as the gap between two polls.
    const isPrompt = this.context.runtime.monotonic() - this.#lookedAt <= 2 * LOOK_MS.max;
    if (!isPrompt) return this.#running.forget(id);
    for (const job of left) this.#running.started(job, 2 * this.#watchedPlaces);
    if (status === "completed") this.#running.completed(id);
    else if (status !== "processing") this.#running.forget(id);
  }

  async #readQueued(job: QueuedJob): Promise<void> {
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
  async #statusOf({ id, statusPath }: WatchedJob): Promise<JobStatus | "unknown" | "unreadable"> {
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

  /** Returns the jobs that it has removed. */
  #remove(id: string, withEarlierJobs: boolean): QueuedJob[] {
    const index = this.#jobs.findIndex((job) => job.id === id);
    if (index < 0) return [];
    this.#movedAt = this.context.runtime.monotonic();
    return withEarlierJobs ? this.#jobs.splice(0, index + 1) : this.#jobs.splice(index, 1);
  }
}

/** The time between two looks, when a start or an end has been awaited for `stillMs`. */
function restMs(stillMs: number): number {
  return Math.min(Math.max(stillMs * LOOK_SHARE, LOOK_MS.min), LOOK_MS.max);
}
