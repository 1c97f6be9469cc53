import * as v from "valibot";
import type { Submits } from "../../app.ts";
import { invalid, refuse } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { jobOf } from "../../model/charges.ts";
import { CANCEL_OUTCOMES } from "../../model/outcome.ts";
import { latest, type Submit } from "../../model/submit.ts";
import { about, fields, integer, PAGING, Text } from "../schemas.ts";
import { JobView, jobView } from "./job_view.ts";
import { type Tool, tool } from "./tool.ts";

const MOST_JOBS = 20;
/** Below the minute after which most clients give up on a call. */
const WAIT_SLICE_SECONDS = 50;
const NOT_A_WAIT = `must be an integer from 0 to ${WAIT_SLICE_SECONDS}`;

const Names = v.nullish(v.pipe(
  v.array(Text, "must be an array of strings"),
  v.maxLength(MOST_JOBS, `may hold at most ${MOST_JOBS}`),
));
const OneJob = fields({
  job_id: about(v.nullish(Text), "The job_id that generate gave. Give this or key."),
  key: about(v.nullish(Text), "The key that generate gave."),
});

/** A submit, and which of its jobs was asked for, if one was. */
interface Found {
  submit: Submit;
  jobId?: string;
}

async function byKey(submits: Submits, key: string): Promise<Found> {
  return { submit: await submits.find(key) };
}

async function byJob(submits: Submits, jobId: string): Promise<Found> {
  const submit = await submits.findByJob(jobId);
  if (submit) return { submit, jobId };
  const shown = JSON.stringify(jobId.slice(0, LIMITS.keyChars));
  throw refuse("not_found", `You have no job ${shown}. jobs_list shows those that you have.`);
}

function findOne(
  submits: Submits,
  { job_id: jobId, key }: v.InferOutput<typeof OneJob>,
): Promise<Found> {
  if (jobId && !key) return byJob(submits, jobId);
  if (key && !jobId) return byKey(submits, key);
  throw invalid("job_id", "or key is required, and only one of them.");
}

async function showAt(
  submits: Submits,
  { submit, jobId }: Found,
  wait: { until: number; signal: AbortSignal },
): Promise<JobView> {
  const options = { readResult: submits.result, jobId };
  const known = await jobView(submit, options);
  if (!isUnderWay(known)) return known;
  return await jobView(await submits.waitFor(submit, "finished", wait), options);
}

export function jobTools(): Tool[] {
  return [
    tool({
      name: "jobs_wait",
      title: "Wait for jobs",
      description:
        `Waits up to ${WAIT_SLICE_SECONDS} s for up to ${MOST_JOBS} jobs to end, and gives ` +
        "their results and costs. It is free. The outcome `wait_slice_expired` is normal and not an " +
        "error: a job is still running, so call jobs_wait again, as often as it takes. Never call " +
        "generate again because a wait ended.",
      needs: "read",
      annotations: { readOnlyHint: true, openWorldHint: true },
      input: fields({
        job_ids: about(Names, "The job_id of each job."),
        keys: about(Names, "The key of each order, which works before it has a job_id too."),
        timeout_seconds: about(
          v.nullish(v.pipe(integer(NOT_A_WAIT), v.minValue(0, NOT_A_WAIT))),
          `A shorter wait. More than ${WAIT_SLICE_SECONDS} counts as ${WAIT_SLICE_SECONDS}.`,
        ),
      }),
      output: v.object({
        outcome: v.picklist(["finished", "wait_slice_expired"]),
        jobs: v.array(JobView),
        next_step: v.string(),
      }),
      async run({ app: { runtime, submits }, args, signal }) {
        const seconds = Math.min(args.timeout_seconds ?? Infinity, WAIT_SLICE_SECONDS);
        const until = runtime.now() + 1000 * seconds;
        const [jobIds, keys] = [args.job_ids ?? [], args.keys ?? []];
        const count = jobIds.length + keys.length;
        if (count === 0 || count > MOST_JOBS) {
          throw invalid("job_ids", `or keys must name at least 1 job and at most ${MOST_JOBS}.`);
        }
        const found = await Promise.all([
          ...jobIds.map((jobId) => byJob(submits, jobId)),
          ...keys.map((key) => byKey(submits, key)),
        ]);
        const jobs = await Promise.all(
          found.map((each) => showAt(submits, each, { until, signal })),
        );
        const nextStep = "Call jobs_wait again for those still under way. Do not order them again.";
        return jobs.some(isUnderWay)
          ? { outcome: "wait_slice_expired" as const, jobs, next_step: nextStep }
          : { outcome: "finished" as const, jobs, next_step: "Nothing is left to wait for." };
      },
    }),
    tool({
      name: "jobs_status",
      title: "Show a job",
      description:
        "Shows one job as it is now, with its cost, and its result once it has one. It is " +
        "free. A job that is `waiting` or `running` is not an error. To wait for it, use jobs_wait.",
      needs: "read",
      annotations: { readOnlyHint: true, openWorldHint: true },
      input: OneJob,
      output: JobView,
      run: async ({ app: { runtime, submits }, args, signal }) =>
        showAt(submits, await findOne(submits, args), { until: runtime.now(), signal }),
    }),
    tool({
      name: "jobs_list",
      title: "List jobs",
      description:
        "Lists your jobs, newest first, without their results. It is free. If you are not " +
        "sure whether something has been ordered, look here before you order it in other words.",
      needs: "read",
      annotations: { readOnlyHint: true, openWorldHint: false },
      input: fields(PAGING),
      output: v.object({
        jobs: v.array(v.object({ ...JobView.entries, path: v.string() })),
        next_cursor: about(v.nullable(v.string()), "Give it as cursor for the next page."),
      }),
      async run({ app: { submits }, args }) {
        const page = await submits.list({ ...args, newestFirst: true });
        const jobs = page.submits.map(async (submit) => ({
          ...await jobView(submit, {}),
          path: latest(submit).request.path,
        }));
        return { jobs: await Promise.all(jobs), next_cursor: page.nextCursor };
      },
    }),
    tool({
      name: "jobs_cancel",
      title: "Cancel a job",
      description:
        "Withdraws an order that has not been sent, or asks Sume to cancel its job, which " +
        "is then refunded. It cannot be undone. `outcome` says what happened: `too_late` means that " +
        "the job has ended or goes on, and `in_doubt` that Sume may have a job that could not be " +
        "found. Do not cancel a job only because it is slow.",
      needs: "submit",
      annotations: {
        readOnlyHint: false,
        destructiveHint: true,
        idempotentHint: true,
        openWorldHint: true,
      },
      input: OneJob,
      output: v.object({ outcome: v.picklist(CANCEL_OUTCOMES), ...JobView.entries }),
      async run({ app: { submits }, args }) {
        const found = await findOne(submits, args);
        if (found.jobId !== undefined && found.jobId !== jobOf(found.submit)?.id) {
          throw invalid(
            "job_id",
            "is an earlier attempt's job. Give the key to cancel the latest.",
          );
        }
        const { outcome, submit } = await submits.cancel(found.submit.key);
        return { outcome, ...await jobView(submit, { readResult: submits.result }) };
      },
    }),
  ];
}

function isUnderWay({ status }: JobView): boolean {
  return status === "waiting" || status === "running";
}
