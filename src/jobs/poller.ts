import { LRUCache } from "lru-cache";
import type { Context } from "../base/context.ts";
import { Refusal } from "../base/errors.ts";
import { toBytes } from "../base/text.ts";
import type { JobLink, SubmitRepository } from "../submits/repository.ts";
import { jobOf } from "../submits/submit.ts";
import { advanceJob } from "../submits/transitions.ts";
import { fits, isTerminal } from "../sume/answer.ts";
import type { JobReader, SumeJob } from "../sume/job_reader.ts";
import { backOffMs } from "../sume/waits.ts";

/** How a job ended, as it is stored and shown. */
export interface JobResult {
  artifacts?: unknown[];
  error?: unknown;
}

export interface Poll {
  /** "unknown": Sume has no such job. "unreadable": Sume did not say. */
  job: SumeJob | "unknown" | "unreadable";
  /** The earliest time for the next poll. */
  nextAt: number;
}

type Link = Omit<JobLink, "attempt">;

const JOBS_REMEMBERED = 10_000;
/** A poll that cannot go in this time is given up, and made again later by whoever still cares. */
const POLL_MS = 10_000;
const MAX_BACK_OFF_MS = 5 * 60_000;

/** Asks Sume how jobs are doing, once for all who care and no faster than Sume suggests. */
export class Poller {
  #underWay = new Map<string, Promise<Poll>>();
  #paces = new LRUCache<string, { nextAt: number; failures: number }>({ max: JOBS_REMEMBERED });

  constructor(
    private readonly context: Context,
    private readonly records: SubmitRepository,
    private readonly jobs: JobReader,
  ) {}

  /** The earliest time at which the job should be polled again. */
  nextAt(id: string): number {
    return this.#paces.get(id)?.nextAt ?? 0;
  }

  /** Resolves once the poll under way, whose answer may be older than some news, is over. */
  async outwait(id: string): Promise<void> {
    await this.#underWay.get(id);
  }

  /** Polls now, or shares the poll under way, and notes the news in the job's submit. */
  poll(id: string, link: Link | null, traffic: "read" | "poll"): Promise<Poll> {
    let poll = this.#underWay.get(id);
    if (!poll) {
      poll = this.#poll(id, link, traffic).finally(() => this.#underWay.delete(id));
      this.#underWay.set(id, poll);
    }
    return poll;
  }

  /** Brings a submit's record up to date with its job. */
  async note(key: string, job: SumeJob): Promise<void> {
    await this.records.update(key, async (current, change) => {
      const known = jobOf(current);
      const ends = current.state === "accepted" && known?.id === job.id &&
        known.result === undefined && isTerminal(job.status);
      const result = ends
        ? await this.records.payloads.put(change, toBytes(JSON.stringify(resultOf(job))))
        : undefined;
      return advanceJob(current, job, this.context.runtime.now(), result);
    });
  }

  async #poll(id: string, link: Link | null, traffic: "read" | "poll"): Promise<Poll> {
    const { runtime } = this.context;

    const progress = await this.jobs.progress(
      id,
      link?.statusPath,
      traffic,
      runtime.now() + POLL_MS,
    )
      .catch((error) => error instanceof Refusal ? error : Promise.reject(error));
    if (!progress || progress instanceof Refusal) {
      const failures = (this.#paces.get(id)?.failures ?? 0) + 1;
      const askedMs = (progress?.failure.error.retry_after_seconds ?? 0) * 1000;
      const waitMs = backOffMs(failures + 2, runtime.random(), MAX_BACK_OFF_MS);
      const nextAt = runtime.now() +
        (askedMs > waitMs ? Math.min(askedMs, MAX_BACK_OFF_MS) : waitMs);
      this.#paces.set(id, { nextAt, failures });
      return { job: progress ? "unreadable" : "unknown", nextAt };
    }
    const nextAt = runtime.now() + progress.pollAfterMs;
    this.#paces.set(id, { nextAt, failures: 0 });
    if (link) await this.note(link.key, progress.job);
    return { job: progress.job, nextAt };
  }
}

export function resultOf({ status, result, error }: SumeJob): JobResult {
  if (status !== "completed") return { error: fits(error, Infinity) ? error : null };
  const { artifacts } = result;
  return { artifacts: Array.isArray(artifacts) && fits(artifacts, Infinity) ? artifacts : [] };
}
