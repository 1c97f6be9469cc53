// A submit as a model sees it: one status, what it costs, and what to do next.
import * as v from "valibot";
import type { Submits } from "../../app.ts";
import { toUsd } from "../../base/money.ts";
import { isoTime } from "../../base/text.ts";
import { CHARGE_STATES, type Job } from "../../model/charge.ts";
import { chargeFor, jobOf, jobsOf } from "../../model/charges.ts";
import { failureOf, type Outcome, outcomeOf, OUTCOMES } from "../../model/outcome.ts";
import { latest, type Submit } from "../../model/submit.ts";
import { about } from "../schemas.ts";

export type JobView = v.InferOutput<typeof JobView>;
export const JobView = v.object({
  key: about(v.string(), "Names this order, even before it has a job."),
  job_id: v.nullable(v.string()),
  status: v.picklist(OUTCOMES),
  cost_usd: about(v.nullable(v.string()), "Dollars. Null if the amount is not known."),
  cost_state: about(
    v.picklist([...CHARGE_STATES, "none"]),
    "`held` becomes `charged` when the job completes, and `refunded` if it fails.",
  ),
  result: v.optional(about(v.looseObject({}), "Once it has completed. `artifacts` has the URLs.")),
  error: v.optional(about(v.unknown(), "Why it failed or was refused.")),
  created_at: v.string(),
  next_step: v.string(),
});

const KEEP_WAITING = "Call jobs_wait with this key. Do not order it again.";
const NEW_BILL = "To try again, call generate without this idempotency_key. That is a new bill.";
const NOT_SENT = "It could not be sent in time. Repeat the generate call exactly, a little later.";

const ABANDONED =
  "A person gave it up, and Sume may have its job. Ask the user before you order it again.";

const NEXT_STEPS: Record<Outcome, string> = {
  waiting: `It is on its way to Sume. ${KEEP_WAITING}`,
  running: `It is running, which can take many minutes. ${KEEP_WAITING}`,
  completed: "It is done.",
  failed: `It failed, and Sume refunds a failed job. Read the error first. ${NEW_BILL}`,
  canceled: `It was canceled, and Sume refunds a canceled job. ${NEW_BILL}`,
  rejected: "It was refused. Read the error, and change the request before you order again.",
  withdrawn: "It was withdrawn, and no job is coming. Order it again only if the user wants that.",
  parked:
    "Sume may have this job. Do not order it again in any wording. Ask a person to resolve it.",
};

/** Shows the live attempt, unless `jobId` names the job of an earlier one. */
export async function jobView(
  submit: Submit,
  { readResult, jobId }: { readResult?: Submits["result"]; jobId?: string },
): Promise<JobView> {
  const live = jobOf(submit);
  const earlier = jobsOf(submit).find((job) => job !== live && job.id === jobId);
  const job = earlier ?? live;
  const status = earlier ? statusOf(earlier) : outcomeOf(submit);
  const charge = job ? chargeFor(submit, job.id) : latest(submit).charges.at(-1);
  const { error, ...result } = await readResult?.(job) ?? {};
  const refusal = status === "rejected" || status === "withdrawn"
    ? failureOf(submit)?.error
    : undefined;
  const afterWithdrawal = latest(submit).abandoned ? ABANDONED : refusal && NOT_SENT;
  return {
    key: submit.key,
    job_id: job?.id ?? null,
    status,
    cost_usd: charge?.micros === null ? null : toUsd(charge?.micros ?? 0),
    cost_state: charge?.state ?? "none",
    result: result.artifacts ? result : undefined,
    error: error ?? (refusal && { code: refusal.code, message: refusal.message }),
    created_at: isoTime(submit.createdAt),
    next_step: (status === "withdrawn" && afterWithdrawal) || NEXT_STEPS[status],
  };
}

function statusOf({ status }: Job): Outcome {
  return status === "queued" || status === "processing" ? "running" : status;
}
