import { LRUCache } from "lru-cache";
import type { Runtime } from "../base/runtime.ts";

/** A model's next job is judged by this many of its latest, once it has had the least. */
const LENGTHS_KEPT = { least: 3, most: 32 };
const MODELS_REMEMBERED = 100;
/** The share of its time for which a place may stand empty, so that live work finds no queue. */
const IDLE_SHARE = 0.03;
/** However quickly a place can be refilled, the longest jobs are not taken as a guide. */
const MOST_LATE = 0.9;

export interface WatchedJob {
  id: string;
  statusPath?: string;
  model: string;
}

/** How long it takes to refill a place, if no job is waiting in Sume's queue for it. */
export interface Refill {
  /** The mean time from a job's end until that is seen, for a job of this length. */
  noticeMs(lengthMs: number): number;
  answerMs: number;
}

/**
 * The age until which a job needs no successor in Sume's queue, given the lengths of earlier jobs,
 * shortest first. A job that ends sooner leaves its place empty for one refill. So the quicker a
 * refill is, the more jobs may end sooner, and the longer the successor is kept back.
 */
export function safeAgeMs(lengthsMs: readonly number[], refill: Refill): number {
  if (lengthsMs.length < LENGTHS_KEPT.least) return 0;
  const lengthAt = (share: number): number => lengthsMs[Math.floor(share * (lengthsMs.length - 1))];
  const usualMs = lengthAt(0.5);
  const lateShare = IDLE_SHARE * usualMs / (refill.noticeMs(usualMs) + refill.answerMs);
  return lengthAt(Math.min(lateShare, MOST_LATE)) - refill.answerMs;
}

/** This process's jobs that hold a place at Sume, and how long each model's jobs have taken. */
export class RunningJobs {
  /** Oldest first. The times are monotonic. */
  #jobs = new Map<string, WatchedJob & { startedAt: number }>();
  /** For each model, oldest first. */
  #lengthsMs = new LRUCache<string, number[]>({ max: MODELS_REMEMBERED });

  constructor(private readonly runtime: Runtime) {}

  all(): (WatchedJob & { startedAt: number })[] {
    return [...this.#jobs.values()];
  }

  /** No more than `most` jobs are kept, since the end of an older one may have been missed. */
  started(job: WatchedJob, most: number): void {
    this.#jobs.set(job.id, { ...job, startedAt: this.runtime.monotonic() });
    for (const id of this.#jobs.keys()) if (this.#jobs.size > most) this.#jobs.delete(id);
  }

  /** The job has been seen to complete, soon enough for its length to be known. */
  completed(id: string): void {
    const job = this.#jobs.get(id);
    if (!job) return;
    const lengthMs = this.runtime.monotonic() - job.startedAt;
    const lengthsMs = [...this.#lengthsMs.get(job.model) ?? [], lengthMs];
    this.#lengthsMs.set(job.model, lengthsMs.slice(-LENGTHS_KEPT.most));
    this.forget(id);
  }

  forget(id: string): void {
    this.#jobs.delete(id);
  }

  /** How many of the jobs need no successor in Sume's queue yet. */
  countFarFromEnd(refill: Refill): number {
    const now = this.runtime.monotonic();
    return this.all().filter(({ model, startedAt }) => {
      const lengthsMs = (this.#lengthsMs.get(model) ?? []).toSorted((a, b) => a - b);
      return now - startedAt < safeAgeMs(lengthsMs, refill);
    }).length;
  }
}
