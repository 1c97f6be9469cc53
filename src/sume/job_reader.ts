import { Refusal, refuse } from "../base/errors.ts";
import { isObject, type JsonObject, objectOf } from "../base/json.ts";
import { MICROS_IN_CENT } from "../base/money.ts";
import {
  type Cost,
  dataOf,
  idOf,
  isTerminal,
  type JobSighting,
  type JobStatus,
  statusOf,
  usualCost,
} from "./answer.ts";
import { jobPath } from "./paths.ts";
import { AnswerTooLarge, type Relay } from "./relay.ts";
import { secondsToMs } from "./waits.ts";

/** A job as Sume's read routes show it. */
export interface SumeJob extends JobSighting {
  /** Whether it is over and its result, if it completed, is there to be read. */
  hasEnded: boolean;
  key: string | null;
  model: string | null;
  createdAt: number;
  input: unknown;
  result: JsonObject;
  error: unknown;
  cost?: Cost;
}

export interface Progress {
  job: SumeJob;
  /** Sume's suggested wait before the next poll. */
  pollAfterMs: number;
}

export interface JobPage {
  jobs: SumeJob[];
  /** Null on the last page. */
  nextCursor: string | null;
}

type Traffic = "read" | "poll";

export const USUAL_POLL_MS = 2000;
const MIN_POLL_MS = 100;
const MAX_POLL_MS = 15 * 60_000;
const PAGE_SIZE = 100;
/** Jobs echo their input, so a page can be huge. One past this size is asked for again in parts. */
const PAGE_BYTES = 16 * 1024 * 1024;
const JOB_READ = /^\/v1\/jobs\/([^/?]+)(\/status)?(\?|$)/;

/** Reads jobs from Sume. Each method throws a `Refusal` if Sume cannot be read by `until`. */
export class JobReader {
  constructor(private readonly relay: Relay) {}

  /** The job, or null if Sume does not know it. */
  async job(
    id: string,
    traffic: Traffic,
    until: number,
    path = jobPath(id),
  ): Promise<SumeJob | null> {
    const json = await this.relay.read(path, traffic, until);
    return json === null ? null : readJob(id, dataOf(json));
  }

  /** Asks the light status route, and the job itself, which echoes its input, only at the end. */
  async progress(
    id: string,
    statusPath: string | undefined,
    traffic: Traffic,
    until: number,
  ): Promise<Progress | null> {
    const json = await this.relay.read(statusPath ?? jobPath(id, "/status"), traffic, until);
    const data = dataOf(json);
    let job = json === null ? null : readJob(id, data);
    // A job whose status is in another place than the usual one is itself to be read there.
    const path = /^(.+)\/status$/.exec(statusPath ?? "")?.[1] ?? jobPath(id);
    if (!job || isTerminal(job.status)) job = await this.job(id, traffic, until, path) ?? job;
    if (!job) return null;
    if (job.status === "completed" && !job.hasEnded && data.result_ready !== false) {
      job = await this.#withResult(job, path, traffic, until);
    }
    return { job, pollAfterMs: pollAfterMs(data) ?? USUAL_POLL_MS };
  }

  /** Asks Sume to cancel a job, and returns the status that the job then has. */
  async cancel(id: string, until: number): Promise<JobStatus> {
    const json = await this.relay.post(jobPath(id, "/cancel"), null, until).catch((error) => {
      // Sume refuses for good to cancel a job that has gone too far.
      if (error instanceof Refusal && [400, 409].includes(error.failure.status)) return null;
      throw error;
    });
    return readJob(id, dataOf(json)).status;
  }

  /** Makes a small free call, whose answer shows the time at Sume. It never rejects. */
  async askTime(until: number): Promise<void> {
    await this.relay.read(jobPath("none", "/status"), "read", until).catch(() => {});
  }

  /** Every job, newest first. */
  async *list(until: number, traffic: Traffic = "read"): AsyncGenerator<SumeJob> {
    for await (const { jobs } of this.pages(until, traffic)) yield* jobs;
  }

  /** The same a page at a time, from the page that `cursor` names. */
  async *pages(until: number, traffic: Traffic, cursor = ""): AsyncGenerator<JobPage> {
    const seen = new Set<string>();
    for (let size = PAGE_SIZE;;) {
      const page = await this.#page(cursor, size, traffic, until);
      if (page === "too_large") {
        size = Math.ceil(size / 10);
        continue;
      }
      if (!Array.isArray(page.jobs) || seen.has(cursor)) {
        throw refuse("sume_unreachable", "Sume's list of jobs has an unknown shape.");
      }
      seen.add(cursor);
      const jobs = page.jobs.filter(isObject).flatMap((job) => {
        const id = idOf(job.id);
        if (id === null) return [];
        // The list may leave out a cost that the job's own route shows.
        return {
          ...readJob(id, { job }),
          ...isObject(job.usage_summary) ? {} : { cost: undefined },
        };
      });
      const nextCursor = typeof page.next_cursor === "string" ? page.next_cursor || null : null;
      yield { jobs, nextCursor };
      if (nextCursor === null) return;
      cursor = nextCursor;
      size = Math.min(2 * size, PAGE_SIZE);
    }
  }

  async #page(
    cursor: string,
    size: number,
    traffic: Traffic,
    until: number,
  ): Promise<JsonObject | "too_large"> {
    const after = cursor && `&starting_after=${encodeURIComponent(cursor)}`;
    const maxBytes = size > 1 ? PAGE_BYTES : undefined;
    try {
      return dataOf(
        await this.relay.read(`/v1/jobs?limit=${size}${after}`, traffic, until, maxBytes),
      );
    } catch (error) {
      if (error instanceof AnswerTooLarge && size > 1) return "too_large";
      throw error;
    }
  }

  /** A completed job that shows no artifacts may have them on its result route, now or later. */
  async #withResult(job: SumeJob, path: string, traffic: Traffic, until: number): Promise<SumeJob> {
    try {
      const data = dataOf(await this.relay.read(`${path}/result`, traffic, until));
      const result = { ...job.result, ...objectOf(data.result) };
      return { ...job, result, hasEnded: data.result_ready !== false };
    } catch (error) {
      if (error instanceof Refusal && error.failure.status === 409) return job;
      throw error;
    }
  }
}

/** Sume's suggested wait before the next poll, in a receipt's or a status's `data`, if it gives one. */
export function pollAfterMs(data: JsonObject): number | undefined {
  const askedMs = secondsToMs(data.next_poll_after_seconds);
  return askedMs >= 0
    ? Math.ceil(Math.min(Math.max(askedMs, MIN_POLL_MS), MAX_POLL_MS))
    : undefined;
}

/** The job that an answer to a GET of `path` shows, if that is a job's own route or its status. */
export function jobInRead(path: string, json: unknown): SumeJob | null {
  const id = idOf(JOB_READ.exec(path)?.[1]);
  return id === null ? null : readJob(id, dataOf(json));
}

function readJob(id: string, data: JsonObject): SumeJob {
  const job = isObject(data.job) ? data.job : data;
  const named = statusOf(data.sume_status) ?? statusOf(job.status) ?? statusOf(data.status);
  // What Sume says has ended has ended, even under a word that is new.
  const status = named ?? (data.terminal === true ? "failed" : "queued");
  const result = objectOf(job.result);
  const hasArtifacts = Array.isArray(result.artifacts) && result.artifacts.length > 0;
  return {
    id,
    status,
    hasEnded: status === "completed" ? hasArtifacts : isTerminal(status),
    key: typeof job.idempotency_key === "string" ? job.idempotency_key : null,
    model: typeof job.model === "string" ? job.model : null,
    createdAt: typeof job.created_at === "string" ? Date.parse(job.created_at) : NaN,
    input: job.input,
    result,
    error: job.error ?? null,
    cost: costOf(job.usage_summary, status),
  };
}

/** `reserved_usd_cents` keeps its value after a capture, so the two are never added. */
function costOf(summary: unknown, status: JobStatus): Cost | undefined {
  if (!isObject(summary)) return usualCost(status);
  const micros = (name: string): number | null => {
    const cents = summary[`${name}_usd_cents`];
    return typeof cents === "number" && cents >= 0 ? Math.round(cents * MICROS_IN_CENT) : null;
  };
  if (summary.final !== true) return { state: "held", micros: micros("reserved") };
  const isRefund = summary.status === "refunded" ||
    (summary.status !== "captured" && status !== "completed");
  return isRefund
    ? { state: "refunded", micros: micros("refunded") || micros("reserved") }
    : { state: "charged", micros: micros("captured") };
}
