import { errorReply } from "./error_reply.ts";
import { receiptView } from "./job_views.ts";
import { type Ending, ENDINGS, type Job, type JobKind } from "./jobs.ts";
import type { JobKey, KeyUse } from "./keys.ts";
import { jobKindAt } from "./paths.ts";
import { type Call, MAX_BODY_BYTES } from "./read_call.ts";
import type { Reply } from "./reply.ts";
import { addUsd } from "./wallet.ts";
import { deliverWebhook } from "./webhooks.ts";
import type { Workspace } from "./workspace.ts";

const MAX_SPEND_CAP_USD = 500;

/** Assumed: the routers refuse unknown fields, but their list is not published. */
const ROUTER_FIELDS = new Set(
  ("model prompt text input mode webhook_url metadata seed duration aspect_ratio resolution " +
    "image_url voice").split(" "),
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
    return errorReply("invalid_request", {
      message: "An idempotency key is 1 to 255 printable ASCII characters.",
    });
  }
  if (send.bodyBytes > MAX_BODY_BYTES) return errorReply("payload_too_large");
  const use = keys.find(call, now);
  if (use) return replay(workspace, call, use);

  const kind = jobKindAt(call.url.pathname);
  const message = findProblem(call, kind);
  if (message) return keys.refuse(call, errorReply("invalid_request", { message }), now);
  const items = kind === "queue" ? (fields.items as unknown[]).length : 1;
  const usd = addUsd(0, settings.priceUsd * items);
  const refusal = wallet.refusal(call.apiKey, usd);
  if (refusal) return keys.refuse(call, errorReply(refusal), now);
  if (jobs.unfinished >= (settings.maxUnfinishedJobs ?? Infinity)) return errorReply("queue_full");

  const job = startJob(workspace, call, { kind, usd, now });
  const jobKey: JobKey = {
    job,
    path: send.path,
    bodySha256: send.bodySha256,
    underWay: over.then(() => void (jobKey.underWay = null)),
  };
  keys.remember(call, jobKey, now);

  const queued = { status: 202, json: receiptView(job, false, now, settings) };
  if (job.webhookUrl !== null && settings.webhookTiming === "early") {
    jobs.end(job);
    await deliverWebhook(workspace, job);
  }
  if (fields.mode !== "sync") return queued;
  await waitForEnd(workspace, job);
  const json = receiptView(job, false, workspace.advance(), settings);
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
    json: receiptView(job, hit, workspace.advance(), settings),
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

function startJob(
  workspace: Workspace,
  { send, url, apiKey, jsonText, fields }: Call,
  { kind, usd, now }: { kind: JobKind; usd: number; now: number },
): Job {
  const { settings } = workspace;
  const id = workspace.newId(kind);
  const capped = kind !== "job" && Number(fields.generation_spend_cap_usd) < settings.runNeedsUsd;
  const medium = /image|music|tts/.exec(url.pathname)?.[0] ?? "video";
  const job: Job = {
    id,
    kind,
    type: kind === "job" ? `${medium}_generation` : `format_${kind}`,
    route: kind === "job" ? "jobs" : settings.runReadRoute,
    origin: url.origin,
    key: send.key,
    inputText: jsonText,
    webhookUrl: settings.webhookUrl ??
      (typeof fields.webhook_url === "string" ? fields.webhook_url : null),
    charge: { at: now, key: send.key, jobId: id, sendId: send.id, usd, refunded: false },
    apiKey,
    createdAt: now,
    durationMs: settings.jobMs ?? Infinity,
    plan: capped ? OVER_SPEND_CAP : ENDINGS[settings.jobOutcome],
    ending: null,
  };
  send.jobId = id;
  workspace.jobs.add(job);
  workspace.ledger.charges.add(job.charge);
  workspace.wallet.spend(apiKey, usd);
  // Any other job ends when someone next looks.
  const watched = job.webhookUrl !== null || fields.mode === "sync";
  if (watched && settings.jobMs !== null) {
    workspace.timers.after(settings.jobMs, () => workspace.jobs.end(job));
  }
  return job;
}

async function waitForEnd({ settings, timers, jobs }: Workspace, job: Job): Promise<void> {
  const timeout = Promise.withResolvers<void>();
  const cancelTimeout = timers.after(settings.syncWaitMs, timeout.resolve);
  await Promise.race([jobs.ended(job), timeout.promise]);
  cancelTimeout();
}
