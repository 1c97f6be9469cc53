import { LRUCache } from "lru-cache";
import type { Context } from "../base/context.ts";
import { Refusal } from "../base/errors.ts";
import type { Job } from "../model/charge.ts";
import type { Submit } from "../model/submit.ts";
import type { JobReader, SumeJob } from "../sume/job_reader.ts";
import { backOffMs } from "../sume/waits.ts";
import type { Observer } from "./observer.ts";

export type Poll =
  & {
    /** The earliest time for the next poll. */
    nextAt: number;
  }
  & (
    | { job: SumeJob; submit: Submit | null }
    /** `refusedWith` is Sume's status if it would not show the job, and null if it could not be asked. */
    | { job: null; refusedWith: number | null }
  );

/** The job to poll, and the record to tell, if it has one. */
export interface Target {
  jobId: string;
  recordId: string | undefined;
  statusPath: string | undefined;
}

interface Pace {
  nextAt: number;
  failures: number;
  /** When Sume last showed the job. */
  readAt: number | undefined;
}

const JOBS_REMEMBERED = 10_000;
/** A poll that cannot go in this time is given up, and made again later by whoever still cares. */
const POLL_MS = 10_000;
const MAX_BACK_OFF_MS = 5 * 60_000;

/** Asks Sume how jobs are doing, once for all who care and no faster than Sume suggests. */
export class Poller {
  #underWay = new Map<string, Promise<Poll>>();
  #paces = new LRUCache<string, Pace>({ max: JOBS_REMEMBERED });

  constructor(
    private readonly context: Context,
    private readonly observer: Observer,
    private readonly jobs: JobReader,
  ) {}

  /** The earliest time at which the job should be polled again. */
  nextAt(jobId: string): number {
    const nextAt = this.#paces.get(jobId)?.nextAt ?? 0;
    // No wait is that long, so the clock has been set back since.
    return nextAt > this.context.runtime.now() + MAX_BACK_OFF_MS ? 0 : nextAt;
  }

  /** When this process last read the job, and whether its tries since then have failed. */
  lastRead(jobId: string): { at: number | undefined; isFailing: boolean } {
    const pace = this.#paces.get(jobId);
    return { at: pace?.readAt, isFailing: (pace?.failures ?? 0) > 0 };
  }

  /** Polls the job for a caller who waits. It never rejects. */
  refresh({ id: recordId }: Submit, { id: jobId, statusPath }: Job): Promise<void> {
    return this.context.tasks.track("poll", this.poll({ jobId, recordId, statusPath }, "read"));
  }

  /** Resolves once the poll under way, whose answer may be older than some news, is over. */
  async outwait(jobId: string): Promise<void> {
    await this.#underWay.get(jobId);
  }

  /** Polls now, or shares the poll under way, and notes the news in the job's submit. */
  poll(target: Target, traffic: "read" | "poll"): Promise<Poll> {
    const { jobId } = target;
    let poll = this.#underWay.get(jobId);
    if (!poll) {
      poll = this.#poll(target, traffic).finally(() => this.#underWay.delete(jobId));
      this.#underWay.set(jobId, poll);
    }
    return poll;
  }

  async #poll({ jobId, recordId, statusPath }: Target, traffic: "read" | "poll"): Promise<Poll> {
    const { runtime } = this.context;
    const progress = await this.jobs.progress(jobId, statusPath, traffic, runtime.now() + POLL_MS)
      .catch((error) => error instanceof Refusal ? error : Promise.reject(error));
    if (!progress || progress instanceof Refusal) return this.#failed(jobId, progress);
    const readAt = runtime.now();
    const nextAt = readAt + progress.pollAfterMs;
    this.#paces.set(jobId, { nextAt, failures: 0, readAt });
    const { job } = progress;
    return {
      job,
      nextAt,
      submit: recordId === undefined ? null : await this.observer.read(recordId, job),
    };
  }

  /** A null refusal means that Sume does not know the job. */
  #failed(jobId: string, refusal: Refusal | null): Poll {
    const { runtime } = this.context;
    const last = this.#paces.get(jobId);
    const failures = (last?.failures ?? 0) + 1;
    const askedMs = (refusal?.failure.error.retry_after_seconds ?? 0) * 1000;
    const waitMs = Math.max(askedMs, backOffMs(failures + 2, runtime.random(), MAX_BACK_OFF_MS));
    const nextAt = runtime.now() + Math.min(waitMs, MAX_BACK_OFF_MS);
    this.#paces.set(jobId, { nextAt, failures, readAt: last?.readAt });
    const status = refusal?.failure.status ?? 404;
    // A 401 is about the sidecar's key and a 429 about its pace. Neither is about this job.
    const isAboutJob = status < 500 && status !== 401 && status !== 429;
    return { job: null, refusedWith: isAboutJob ? status : null, nextAt };
  }
}
