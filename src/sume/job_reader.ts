import { refuse } from "../base/errors.ts";
import { isObject, type JsonObject, objectOf } from "../base/json.ts";
import { dataOf, idOf, isTerminal, type JobSighting, type JobStatus, statusOf } from "./answer.ts";
import { jobPath } from "./paths.ts";
import type { Relay } from "./relay.ts";
import { secondsToMs } from "./waits.ts";

/** A job as Sume's read routes show it. */
export interface SumeJob extends JobSighting {
  key: string | null;
  createdAt: number;
  input: unknown;
  result: JsonObject;
  error: unknown;
}

export interface Progress {
  job: SumeJob;
  /** Sume's suggested wait before the next poll. */
  pollAfterMs: number;
}

const USUAL_POLL_MS = 2000;
const MIN_POLL_MS = 100;
const MAX_POLL_MS = 300_000;
const PAGE_SIZE = 100;

/** Reads jobs from Sume. Each method throws a `Refusal` if Sume cannot be read by `until`. */
export class JobReader {
  constructor(private readonly relay: Relay) {}

  /** The job, or null if Sume does not know it. */
  async job(id: string, traffic: "read" | "poll", until: number): Promise<SumeJob | null> {
    const json = await this.relay.read(jobPath(id), traffic, until);
    return json === null ? null : readJob(id, dataOf(json));
  }

  /** Asks the light status route, and the job itself, which echoes its input, only at the end. */
  async progress(
    id: string,
    statusPath: string | undefined,
    traffic: "read" | "poll",
    until: number,
  ): Promise<Progress | null> {
    const json = await this.relay.read(statusPath ?? jobPath(id, "/status"), traffic, until);
    const data = dataOf(json);
    let job = json === null ? null : readJob(id, data);
    if (!job || isTerminal(job.status)) job = await this.job(id, traffic, until) ?? job;
    if (!job) return null;
    if (job.status === "completed" && !Array.isArray(job.result.artifacts)) {
      const result = await this.relay.read(jobPath(id, "/result"), traffic, until);
      job.result = { ...job.result, ...objectOf(dataOf(result).result) };
    }
    const askedMs = secondsToMs(data.next_poll_after_seconds);
    const pollAfterMs = Math.min(
      Math.max(askedMs >= 0 ? askedMs : USUAL_POLL_MS, MIN_POLL_MS),
      MAX_POLL_MS,
    );
    return { job, pollAfterMs };
  }

  /** Every job, newest first. */
  async *list(until: number): AsyncGenerator<SumeJob> {
    const seen = new Set<string>();
    for (let cursor = "";;) {
      const after = cursor && `&starting_after=${encodeURIComponent(cursor)}`;
      const page = dataOf(
        await this.relay.read(`/v1/jobs?limit=${PAGE_SIZE}${after}`, "read", until),
      );
      if (!Array.isArray(page.jobs) || seen.has(cursor)) {
        throw refuse("sume_unreachable", "Sume's list of jobs has an unknown shape.");
      }
      seen.add(cursor);
      for (const job of page.jobs.filter(isObject)) {
        const id = idOf(job.id);
        if (id !== null) yield readJob(id, { job });
      }
      if (typeof page.next_cursor !== "string" || page.next_cursor === "") return;
      cursor = page.next_cursor;
    }
  }
}

function readJob(id: string, data: JsonObject): SumeJob {
  const job = isObject(data.job) ? data.job : data;
  const status: JobStatus = statusOf(data.sume_status) ?? statusOf(job.status) ??
    statusOf(data.status) ?? "queued";
  return {
    id,
    status,
    key: typeof job.idempotency_key === "string" ? job.idempotency_key : null,
    createdAt: typeof job.created_at === "string" ? Date.parse(job.created_at) : NaN,
    input: job.input,
    result: objectOf(job.result),
    error: job.error ?? null,
  };
}
