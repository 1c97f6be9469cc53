import type { Call } from "./call.ts";
import { priceOf } from "./catalog.ts";
import { errorReply, invalidReply } from "./error_reply.ts";
import { type Ending, ENDINGS, type Job, type JobKind } from "./job.ts";
import { limitsView, receiptView } from "./job_views.ts";
import type { JobKey, KeyUse } from "./keys.ts";
import { jobKindAt } from "./paths.ts";
import type { Reply } from "./reply.ts";
import { deliverWebhook } from "./webhooks.ts";
import type { Workspace } from "./workspace.ts";

const MAX_SPEND_CAP_USD = 500;

/** Assumed: the routers refuse unknown fields, but their list is not published. */
const ROUTER_FIELDS = new Set(
  ("model prompt text input mode webhook_url metadata seed duration aspect_ratio resolution " +
    "quality n num_images output_format negative_prompt generate_audio voice image_url " +
    "image_urls end_image_url reference_image_urls video_url audio_url input_references " +
    "frame_images").split(" "),
);

const OVER_SPEND_CAP: Ending = {
  status: "failed",
  error: {
    code: "generation_spend_cap_exceeded",
    message: "The run needs more than its generation_spend_cap_usd.",
  },
};

/** Answers a paid POST. `over` resolves when Sume is done with this request. */
export async function createJob(
  workspace: Workspace,
  call: Call,
  over: Promise<void>,
): Promise<Reply> {
  const { settings, keys, wallet, jobs } = workspace;
  const { send, fields } = call;
  const now = workspace.advance();
  if (send.key !== null && !/^[ -~]{1,255}$/.test(send.key)) {
    return invalidReply("An idempotency key is 1 to 255 printable ASCII characters.");
  }
  if (send.bodyBytes > settings.maxBodyBytes) return errorReply("payload_too_large");
  const use = keys.find(call, now);
  if (use) return replay(workspace, call, use);

  const kind = jobKindAt(call.url.pathname);
  const message = findProblem(call, kind);
  if (message) return keys.refuse(call, invalidReply(message), now);
  const usd = holdFor(workspace, call, kind);
  const refusal = wallet.refusal(call.apiKey, usd);
  if (refusal) return keys.refuse(call, errorReply(refusal), now);
  if (jobs.isFull) return fullReply(workspace);

  const job = startJob(workspace, call, { kind, usd, now });
  const jobKey: JobKey = {
    job,
    path: send.path,
    bodySha256: send.bodySha256,
    underWay: over.then(() => void (jobKey.underWay = null)),
  };
  keys.remember(call, jobKey, now);

  const queued = { status: 202, json: receiptView(workspace, job, { hit: false, now }) };
  if (job.webhookUrl !== null && settings.webhookTiming === "early") {
    jobs.end(job, now);
    await deliverWebhook(workspace, job);
  }
  const submitMs = workspace.draw(settings.submitMs);
  if (submitMs > 0) await workspace.timers.sleep(submitMs);
  if (fields.mode !== "sync") return queued;
  await waitForEnd(workspace, job);
  const json = receiptView(workspace, job, { hit: false, now: workspace.advance() });
  return { status: job.ending ? 200 : 202, json };
}

async function replay(workspace: Workspace, call: Call, use: KeyUse): Promise<Reply> {
  if ("refusal" in use) return use.refusal;
  const { settings, keys } = workspace;
  const { job } = use;
  if (!keys.isSameRequest(call, use)) {
    return errorReply("idempotency_conflict", { details: { job_id: job.id } });
  }
  const manner = use.underWay ? settings.concurrentDuplicate : "replay";
  if (manner === "busy") return errorReply("idempotency_in_progress", { retryAfter: 1 });
  if (manner === "wait") await use.underWay;

  call.send.jobId = job.id;
  const hit = manner !== "unmarked";
  return {
    status: hit ? { job: settings.replayStatus, run: 200, queue: 202 }[job.kind] : 202,
    json: receiptView(workspace, job, { hit, now: workspace.advance() }),
  };
}

function findProblem({ url, headers, jsonText, fields }: Call, kind: JobKind): string | undefined {
  if (jsonText === null && headers.get("content-type")?.includes("json")) {
    return "The body is not valid JSON.";
  }
  if (url.pathname.endsWith("-router/generate")) {
    const unknown = Object.keys(fields).find((name) => !ROUTER_FIELDS.has(name));
    if (unknown !== undefined) return `Unknown field ${unknown}.`;
  }
  if (kind === "queue" && !(Array.isArray(fields.items) && fields.items.length > 0)) {
    return "items must be an array with at least one item.";
  }
  const cap = fields.generation_spend_cap_usd;
  if (cap !== undefined && !(typeof cap === "number" && cap > 0 && cap <= MAX_SPEND_CAP_USD)) {
    return `generation_spend_cap_usd must be above 0 and at most ${MAX_SPEND_CAP_USD}.`;
  }
}

function holdFor({ settings, catalog, wallet }: Workspace, call: Call, kind: JobKind): number {
  const { send, fields } = call;
  if (kind === "run") return wallet.debitFor(Math.min(settings.priceUsd, spendCapOf(call)));
  if (Array.isArray(fields.items) && kind === "queue") {
    return wallet.debitFor(settings.priceUsd * fields.items.length);
  }
  const model = catalog.find(send.model);
  return wallet.debitFor(model ? priceOf(model, fields) : settings.priceUsd);
}

function spendCapOf({ fields: { generation_spend_cap_usd: cap } }: Call): number {
  return typeof cap === "number" ? cap : Infinity;
}

function fullReply({ settings, jobs }: Workspace): Reply {
  const { queueFullCode: code, concurrencyLimitRetryable } = settings;
  return errorReply(code, {
    details: limitsView(jobs, settings) ?? undefined,
    retryable: code === "queue_full" ? true : concurrencyLimitRetryable,
  });
}

function startJob(
  workspace: Workspace,
  call: Call,
  { kind, usd, now }: { kind: JobKind; usd: number; now: number },
): Job {
  const { settings, catalog, wallet } = workspace;
  const { send, url, apiKey, jsonText, fields } = call;
  const id = workspace.newId(kind);
  const cap = kind === "job" ? Infinity : spendCapOf(call);
  const medium = /image|music|tts/.exec(url.pathname)?.[0] ?? "video";
  const webhookUrl = settings.webhookUrl ??
    (typeof fields.webhook_url === "string" ? fields.webhook_url : null);
  const job: Job = {
    id,
    kind,
    type: kind === "job" ? `${medium}_generation` : `format_${kind}`,
    model: Object.entries(settings.modelAliases).find(([name]) => name === send.model)?.[1] ??
      send.model,
    route: kind === "job" ? "jobs" : settings.runReadRoute,
    origin: url.origin,
    key: send.key,
    inputText: jsonText,
    webhookUrl,
    watched: webhookUrl !== null || fields.mode === "sync",
    charge: {
      at: now,
      key: send.key,
      jobId: id,
      sendId: send.id,
      usd,
      finalUsd: null,
      refunded: false,
      startedAt: null,
      endedAt: null,
    },
    costUsd: wallet.debitFor(
      Math.min(usd * settings.captureRatio, kind === "run" ? cap : Infinity),
    ),
    apiKey,
    createdAt: workspace.sumeNow(),
    durationMs: workspace.draw(catalog.find(send.model)?.jobMs ?? settings.jobMs ?? Infinity),
    plan: cap < settings.runNeedsUsd ? OVER_SPEND_CAP : ENDINGS[settings.jobOutcome],
    processingAt: Infinity,
    resultAt: Infinity,
    ending: null,
  };
  send.jobId = id;
  workspace.ledger.charges.add(job.charge);
  wallet.hold(job);
  workspace.jobs.add(job, now);
  return job;
}

async function waitForEnd({ settings, timers, jobs }: Workspace, job: Job): Promise<void> {
  const timeout = Promise.withResolvers<void>();
  const cancelTimeout = timers.after(settings.syncWaitMs, timeout.resolve);
  await Promise.race([jobs.ended(job), timeout.promise]);
  cancelTimeout();
}
