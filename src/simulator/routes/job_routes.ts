import type { Call } from "../call.ts";
import { errorReply, invalidReply } from "../error_reply.ts";
import { ENDINGS, type Job, statusOf } from "../job.ts";
import { jobView, resultView, statusView } from "../job_views.ts";
import { dataReply, type Reply } from "../reply.ts";
import { deliverWebhook } from "../webhooks.ts";
import type { Workspace } from "../workspace.ts";
import type { Route, Routes } from "./route.ts";

const DEFAULT_PAGE = 20;
const MAX_PAGE = 100;
const JOB = "/v1/(jobs|format-runs)/[^/]+";

export const JOB_ROUTES: Routes = {
  "GET /v1/jobs": listJobs,
  [`GET ${JOB}`]: jobRoute((job, now, { settings }) =>
    dataReply({ job: jobView(job, now, settings) })
  ),
  [`GET ${JOB}/status`]: jobRoute((job, now, { settings }) =>
    dataReply(statusView(job, now, settings))
  ),
  [`GET ${JOB}/result`]: jobRoute((job, now) => {
    const result = resultView(job, now);
    return result ? dataReply({ job_id: job.id, result }) : errorReply("job_not_completed");
  }),
  [`GET ${JOB}/events`]: jobRoute((job, now) =>
    dataReply({
      events: [...new Set(["queued", statusOf(job, now)])].map((to) => ({ type: `job.${to}` })),
    })
  ),
  [`POST ${JOB}/cancel`]: jobRoute((job, now, { jobs, settings }) => {
    if (settings.cancelsRunningJobs || statusOf(job, now) === "queued") {
      jobs.end(job, now, ENDINGS.canceled);
    }
    const canceled = job.ending?.status === "canceled";
    return dataReply({ canceled, job: jobView(job, now, settings) });
  }),
  [`POST ${JOB}/webhook/redeliver`]: jobRoute((job, _now, workspace) => {
    if (!job.ending) return errorReply("job_not_completed");
    if (job.webhookUrl === null) return invalidReply("The job has no webhook_url.");
    deliverWebhook(workspace, job);
    return dataReply({ job_id: job.id }, 202);
  }),
};

function jobRoute(answer: (job: Job, now: number, workspace: Workspace) => Reply): Route {
  return (workspace, { url }, now): Reply => {
    const [, , route, id] = url.pathname.split("/");
    const job = workspace.jobs.get(id);
    return job?.route === route ? answer(job, now, workspace) : errorReply("not_found");
  };
}

function listJobs({ jobs, settings }: Workspace, { url }: Call, now: number): Reply {
  const query = url.searchParams;
  const unknown = query.keys().find((name) => name !== "limit" && name !== "starting_after");
  if (unknown !== undefined) return invalidReply(`Unknown parameter ${unknown}.`);
  const limit = Number(query.get("limit") ?? DEFAULT_PAGE);
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_PAGE) {
    return invalidReply(`limit must be from 1 to ${MAX_PAGE}.`);
  }
  const page = jobs.page(limit, query.get("starting_after"));
  if (!page) return invalidReply("starting_after names no job.");
  const hidden = settings.listShowsCost ? {} : { usage_summary: null };
  return dataReply({
    jobs: page.jobs.map((job) => ({ ...jobView(job, now, settings), ...hidden })),
    next_cursor: page.more ? page.jobs.at(-1)?.id : undefined,
  });
}
