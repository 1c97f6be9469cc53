import { isObject, parseExact } from "./exact_json.ts";
import { hasResult, type Job, type JobStatus, statusOf } from "./job.ts";
import type { Jobs } from "./jobs.ts";
import { toCents } from "./money.ts";
import { ARTIFACTS_PATH } from "./paths.ts";
import type { Settings } from "./settings.ts";

type View = Record<string, unknown>;

const CREDITS_PER_USD = 62.5;

const QUEUE_STATUS: Partial<Record<JobStatus, string>> = {
  queued: "IN_QUEUE",
  processing: "IN_PROGRESS",
};

export function artifactsOf(job: Job, now: number): View[] {
  if (!hasResult(job, now)) return [];
  return [{ url: `${job.origin}${ARTIFACTS_PATH}/${job.id}.svg`, content_type: "image/svg+xml" }];
}

export function resultView(job: Job, now: number): View | null {
  if (!hasResult(job, now)) return null;
  return {
    artifacts: artifactsOf(job, now),
    poster_url: `${job.origin}${ARTIFACTS_PATH}/${job.id}-poster.svg`,
  };
}

export function jobView(job: Job, now: number, settings: Settings): View {
  return {
    id: job.id,
    type: job.type,
    model: job.model,
    status: statusOf(job, now),
    idempotency_key: job.key,
    created_at: new Date(job.createdAt).toISOString(),
    input: inputView(job, settings),
    result: resultView(job, now),
    error: job.ending?.error ?? null,
    usage_summary: showsCost(job, settings) ? usageView(job, settings) : null,
  };
}

export function statusView(job: Job, now: number, settings: Settings): View {
  const status = statusOf(job, now);
  return {
    job_id: job.id,
    sume_status: status,
    status: QUEUE_STATUS[status] ?? status.toUpperCase(),
    ...progressView(job, now, settings),
  };
}

export function receiptView(
  { settings, jobs }: { settings: Settings; jobs: Jobs },
  job: Job,
  { hit, now }: { hit: boolean; now: number },
): View {
  const view = { ...jobView(job, now, settings), usage_summary: null };
  const naming = {
    "data.job.id": { request_id: job.id, job: view },
    "data.id": view,
    "data.request_id": { request_id: job.id, status: statusOf(job, now) },
  }[job.kind === "job" ? "data.job.id" : settings.runIdAt];
  const { usd } = job.charge;
  const usage = {
    credits: Math.round(usd * CREDITS_PER_USD),
    usd: (toCents(usd) / 100).toFixed(2),
  };
  const data = {
    ...naming,
    ...progressView(job, now, settings),
    usage: showsCost(job, settings) ? usage : undefined,
    generation_limits: limitsView(jobs, settings),
  };
  return job.kind !== "job" && settings.runFlagAt === "top"
    ? { idempotency_hit: hit, data }
    : { data: { idempotency_hit: hit, ...data } };
}

/** Sume's `generation_limits`. */
export function limitsView({ places, running, queued }: Jobs, settings: Settings): View | null {
  if (!places || !settings.generationLimits) return null;
  const accepted = places.running + places.queue;
  return {
    concurrency_limit: places.running,
    queued_jobs_limit: places.queue,
    accepted_generation_jobs_limit: accepted,
    active_generation_jobs: running,
    queued_generation_jobs: queued,
    accepted_generation_jobs: running + queued,
    queue_capacity_remaining: Math.max(0, accepted - running - queued),
  };
}

function inputView(job: Job, settings: Settings): unknown {
  const input = job.inputText === null ? null : parseExact(job.inputText);
  if (!isObject(input)) return input;
  if (typeof input.model === "string") input.model = job.model;
  if (settings.trimPrompt && typeof input.prompt === "string") input.prompt = input.prompt.trim();
  if (settings.rehostImages) rehostImages(job, input);
  if (!settings.renameInput) return input;
  const { model: _model, image_urls, ...rest } = input;
  return { ...rest, reference_image_urls: image_urls };
}

function rehostImages({ origin, id }: Job, input: View): void {
  const copyUrl = (name: string): string => `${origin}/files/inputs/${id}-${name}`;
  for (const [name, value] of Object.entries(input)) {
    if (!/image_urls?$/.test(name)) continue;
    input[name] = Array.isArray(value)
      ? value.map((_, n) => copyUrl(`${name}-${n}`))
      : copyUrl(name);
  }
}

function showsCost(job: Job, settings: Settings): boolean {
  return job.kind === "job" || settings.runShowsCost;
}

function usageView({ charge: { usd, finalUsd, refunded } }: Job, settings: Settings): View {
  const final = finalUsd !== null;
  const status = refunded ? "refunded" : final ? "captured" : "reserved";
  if (!settings.usageCents) return { status, final };
  const [reserved, captured] = [toCents(usd), toCents(finalUsd ?? 0)];
  return {
    status,
    final,
    reserved_usd_cents: reserved,
    captured_usd_cents: captured,
    refunded_usd_cents: refunded ? reserved : 0,
    released_usd_cents: status === "captured" ? Math.max(0, reserved - captured) : 0,
  };
}

function progressView(job: Job, now: number, settings: Settings): View {
  const url = `${job.origin}/v1/${job.route}/${job.id}`;
  return {
    terminal: job.ending !== null,
    result_ready: hasResult(job, now),
    status_url: `${url}/status`,
    result_url: `${url}/result`,
    events_url: `${url}/events`,
    cancel_url: `${url}/cancel`,
    next_poll_after_seconds: job.ending ? null : settings.pollSeconds,
  };
}
