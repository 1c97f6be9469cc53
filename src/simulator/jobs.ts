import { Fifo } from "./fifo.ts";
import type { Charge } from "./ledger.ts";
import type { EndStatus } from "./settings.ts";

export type JobKind = "job" | "run" | "queue";
export type JobStatus = "queued" | "processing" | EndStatus;

export interface Ending {
  status: EndStatus;
  error: { code: string; message: string } | null;
}

export interface Job {
  readonly id: string;
  readonly kind: JobKind;
  readonly type: string;
  /** The route that reads it, under `/v1/`. */
  readonly route: "jobs" | "format-runs";
  readonly origin: string;
  readonly key: string | null;
  /** The body as written, or null where it is not JSON. */
  readonly inputText: string | null;
  readonly webhookUrl: string | null;
  readonly charge: Charge;
  readonly apiKey: string;
  readonly createdAt: number;
  readonly durationMs: number;
  /** How it will end if nothing ends it sooner. */
  readonly plan: Ending;
  ending: Ending | null;
}

const QUEUED_SHARE = 0.2;

export const ENDINGS: Record<EndStatus, Ending> = {
  completed: { status: "completed", error: null },
  failed: {
    status: "failed",
    error: { code: "generation_failed", message: "The generation failed." },
  },
  canceled: { status: "canceled", error: null },
};

export function statusOf(job: Job, now: number): JobStatus {
  if (job.ending) return job.ending.status;
  return now - job.createdAt <= job.durationMs * QUEUED_SHARE ? "queued" : "processing";
}

/** Every job. They end when `advance` finds them due, so a job needs no timer of its own. */
export class Jobs {
  readonly #byId = new Map<string, { job: Job; position: number }>();
  readonly #listed: Job[] = [];
  /** Jobs of one duration end in the order they began. */
  readonly #dueByDuration = new Map<number, Fifo<Job>>();
  readonly #waiters = new Map<Job, PromiseWithResolvers<void>>();
  readonly #onEnd: (job: Job) => void;
  #unfinished = 0;

  constructor(onEnd: (job: Job) => void) {
    this.#onEnd = onEnd;
  }

  get unfinished(): number {
    return this.#unfinished;
  }

  get(id: string): Job | undefined {
    return this.#byId.get(id)?.job;
  }

  add(job: Job): void {
    this.#byId.set(job.id, { job, position: this.#listed.length });
    if (job.route === "jobs") this.#listed.push(job);
    this.#unfinished++;
    const due = this.#dueByDuration.get(job.durationMs) ?? new Fifo<Job>();
    this.#dueByDuration.set(job.durationMs, due);
    due.push(job);
  }

  advance(now: number): void {
    for (const [durationMs, due] of this.#dueByDuration) {
      for (let job = due.first; job && job.createdAt + durationMs <= now; job = due.first) {
        due.shift();
        this.end(job);
      }
      if (due.size === 0) this.#dueByDuration.delete(durationMs);
    }
  }

  /** Does nothing to a job that has ended. */
  end(job: Job, ending: Ending = job.plan): void {
    if (job.ending) return;
    job.ending = ending;
    this.#unfinished--;
    this.#waiters.get(job)?.resolve();
    this.#waiters.delete(job);
    this.#onEnd(job);
  }

  ended(job: Job): Promise<void> {
    if (job.ending) return Promise.resolve();
    const waiter = this.#waiters.get(job) ?? Promise.withResolvers<void>();
    this.#waiters.set(job, waiter);
    return waiter.promise;
  }

  /** Newest first; undefined for an unknown cursor. */
  page(limit: number, afterId: string | null): { jobs: Job[]; more: boolean } | undefined {
    const end = afterId === null ? this.#listed.length : this.#byId.get(afterId)?.position;
    if (end === undefined) return undefined;
    const start = Math.max(0, end - limit);
    return { jobs: this.#listed.slice(start, end).reverse(), more: start > 0 };
  }
}
