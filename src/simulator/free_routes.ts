import { errorReply } from "./error_reply.ts";
import { artifactsOf, jobView, statusView } from "./job_views.ts";
import { ENDINGS, type Job, statusOf } from "./jobs.ts";
import { UPLOAD_PATH } from "./paths.ts";
import type { Call } from "./read_call.ts";
import { dataReply, type Reply } from "./reply.ts";
import { deliverWebhook } from "./webhooks.ts";
import type { Workspace } from "./workspace.ts";

/** A route that costs nothing. */
export type FreeRoute = (workspace: Workspace, call: Call, now: number) => Reply;

const DEFAULT_PAGE = 20;
const MAX_PAGE = 100;
/** Every byte value in turn, so that a download is never valid UTF-8. */
const DOWNLOAD_CHUNK = Uint8Array.from({ length: 65_536 }, (_, index) => index);

function jobRoute(answer: (job: Job, now: number, workspace: Workspace) => Reply): FreeRoute {
  return (workspace, { url }, now): Reply => {
    const [, , route, id] = url.pathname.split("/");
    const job = workspace.jobs.get(id);
    return job?.route === route ? answer(job, now, workspace) : errorReply("not_found");
  };
}

function invalid(message: string): Reply {
  return errorReply("invalid_request", { message });
}

function listJobs({ jobs }: Workspace, { url: { searchParams } }: Call, now: number): Reply {
  const unknown = searchParams.keys().find((name) => name !== "limit" && name !== "starting_after");
  if (unknown !== undefined) return invalid(`Unknown parameter ${unknown}.`);
  const limit = Number(searchParams.get("limit") ?? DEFAULT_PAGE);
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_PAGE) {
    return invalid(`limit must be from 1 to ${MAX_PAGE}.`);
  }
  const page = jobs.page(limit, searchParams.get("starting_after"));
  if (!page) return invalid("starting_after names no job.");
  return dataReply({
    jobs: page.jobs.map((job) => jobView(job, now)),
    next_cursor: page.more ? page.jobs.at(-1)?.id : undefined,
  });
}

function download(_workspace: Workspace, { url }: Call): Reply {
  const bytes = url.searchParams.get("bytes") ?? "";
  if (!/^\d+$/.test(bytes)) return invalid("bytes must be a whole number.");
  function* chunks(): Generator<Uint8Array> {
    for (let left = Number(bytes); left > 0; left -= DOWNLOAD_CHUNK.length) {
      yield DOWNLOAD_CHUNK.slice(0, left);
    }
  }
  return {
    status: 200,
    headers: { "content-type": "application/octet-stream", "content-length": bytes },
    body: ReadableStream.from(chunks()),
  };
}

function uploadUrl(workspace: Workspace, { url }: Call): Reply {
  return dataReply({ id: workspace.newId("asset"), upload_url: url.origin + UPLOAD_PATH });
}

const JOB = "/v1/(jobs|format-runs)/[^/]+";

// Beyond jobs, Sume names these routes but not their answers, which are therefore assumed.
const ROUTES = Object.entries<FreeRoute>({
  "GET /v1/jobs": listJobs,
  [`GET ${JOB}`]: jobRoute((job, now) => dataReply({ job: jobView(job, now) })),
  [`GET ${JOB}/status`]: jobRoute((job, now, { settings }) =>
    dataReply(statusView(job, now, settings))
  ),
  [`GET ${JOB}/result`]: jobRoute((job) =>
    job.ending?.status === "completed"
      ? dataReply({ job_id: job.id, result: { artifacts: artifactsOf(job) } })
      : errorReply("job_not_completed")
  ),
  [`GET ${JOB}/events`]: jobRoute((job, now) =>
    dataReply({
      events: [...new Set(["queued", statusOf(job, now)])].map((to) => ({ type: `job.${to}` })),
    })
  ),
  [`POST ${JOB}/cancel`]: jobRoute((job, now, { jobs }) => {
    jobs.end(job, ENDINGS.canceled);
    return dataReply({ job: jobView(job, now) });
  }),
  [`POST ${JOB}/webhook/redeliver`]: jobRoute((job, _now, workspace) => {
    if (!job.ending) return errorReply("job_not_completed");
    if (job.webhookUrl === null) return invalid("The job has no webhook_url.");
    deliverWebhook(workspace, job);
    return dataReply({ job_id: job.id }, 202);
  }),
  "POST /v1/open/estimate": ({ settings }) => dataReply({ usd: settings.priceUsd.toFixed(2) }),
  "POST /v1/generation/admission-preview": ({ settings, wallet }, { apiKey }) =>
    dataReply({ admitted: !wallet.refusal(apiKey, settings.priceUsd) }),
  "POST /v1/(files/generate-upload-url|assets|assets/upload-url)": uploadUrl,
  [`POST ${UPLOAD_PATH}`]: (_workspace, { send }) =>
    dataReply({ size: send.bodyBytes, sha256: send.bodySha256 }),
  "POST /v1/assets/[^/]+/complete": () => dataReply({ status: "ready" }),
  "POST /v1/webhooks/test-deliveries": (workspace) => dataReply({ id: workspace.newId("test") }),
  "DELETE /v1/assets/[^/]+": () => ({ status: 204 }),
  "GET /v1/files/download": download,
}).map(([pattern, route]) => ({ pattern: new RegExp(`^${pattern}$`), route }));

export function findFreeRoute(method: string, pathname: string): FreeRoute | undefined {
  const line = `${method === "HEAD" ? "GET" : method} ${pathname}`;
  return ROUTES.find(({ pattern }) => pattern.test(line))?.route;
}
