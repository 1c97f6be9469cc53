import { parseExact } from "./exact_json.ts";
import { type Job, type JobStatus, statusOf } from "./jobs.ts";
import type { Settings } from "./settings.ts";

type View = Record<string, unknown>;

const CREDITS_PER_USD = 62.5;

const QUEUE_STATUS: Record<JobStatus, string> = {
  queued: "IN_QUEUE",
  processing: "IN_PROGRESS",
  completed: "COMPLETED",
  failed: "FAILED",
  canceled: "CANCELED",
};

export function artifactsOf(job: Job): View[] {
  if (job.ending?.status !== "completed") return [];
  return [{
    url: `${job.origin}/v1/files/download?bytes=1024&job=${job.id}`,
    content_type: "video/mp4",
  }];
}

export function jobView(job: Job, now: number): View {
  return {
    id: job.id,
    type: job.type,
    status: statusOf(job, now),
    idempotency_key: job.key,
    created_at: new Date(job.createdAt).toISOString(),
    input: job.inputText === null ? null : parseExact(job.inputText),
    result: job.ending?.status === "completed" ? { artifacts: artifactsOf(job) } : null,
    error: job.ending?.error ?? null,
  };
}

function progressView(job: Job, settings: Settings): View {
  const url = `${job.origin}/v1/${job.route}/${job.id}`;
  return {
    terminal: job.ending !== null,
    result_ready: job.ending?.status === "completed",
    status_url: `${url}/status`,
    result_url: `${url}/result`,
    events_url: `${url}/events`,
    cancel_url: `${url}/cancel`,
    next_poll_after_seconds: job.ending ? null : settings.pollSeconds,
  };
}

export function statusView(job: Job, now: number, settings: Settings): View {
  const status = statusOf(job, now);
  return {
    job_id: job.id,
    sume_status: status,
    status: QUEUE_STATUS[status],
    ...progressView(job, settings),
  };
}

export function receiptView(job: Job, hit: boolean, now: number, settings: Settings): View {
  const view = jobView(job, now);
  const naming = {
    "data.job.id": { request_id: job.id, job: view },
    "data.id": view,
    "data.request_id": { request_id: job.id, status: view.status },
  }[job.kind === "job" ? "data.job.id" : settings.runIdAt];
  const { usd } = job.charge;
  const data = {
    ...naming,
    ...progressView(job, settings),
    usage: { credits: Math.round(usd * CREDITS_PER_USD), usd: usd.toFixed(2) },
  };
  return job.kind !== "job" && settings.runFlagAt === "top"
    ? { idempotency_hit: hit, data }
    : { data: { idempotency_hit: hit, ...data } };
}
