// Submits and pauses in words.
import type { BatchView } from "../api/rest/bulk_answers.ts";
import { objectOf } from "../base/json.ts";
import { PARK_REASONS, type ParkReason } from "../model/submit.ts";
import { count, describeCounts } from "./output.ts";
import type { DetailView, PauseView, SubmitDetail } from "../api/answers.ts";

const ENDS: Partial<Record<PauseView["scope"], string>> = {
  account: "the balance or the Sume key is mended",
  manual: "you run: resume",
  restored: "you run: resume restored",
};

const WAITS_FOR: Record<NonNullable<DetailView["waiting_for"]>, string> = {
  turn: "its turn",
  capacity: "room at Sume",
  pause: "a pause to end; see: health",
  budget: "room in a budget; see: budget",
};

export function shortTime(time: string): string {
  return time.replace(/\.\d+/, "");
}

export function describeState({ key, attempt, state, job }: DetailView): string {
  return `${key}: attempt ${attempt} is ${state}${job ? `, and its job is ${job.status}` : ""}.`;
}

export function describeSubmit(
  submit: DetailView & Partial<Pick<SubmitDetail, "history">>,
): string[] {
  const { job, error, reason, history = [] } = submit;
  const artifacts = Array.isArray(job?.artifacts) ? job.artifacts : [];
  const fields: [string, unknown][] = [
    ["key", submit.key],
    ["tenant", submit.tenant],
    ["batch", submit.batch],
    ["ids", (submit.run ?? submit.message) && JSON.stringify(submit.run ?? submit.message)],
    ["state", submit.state],
    ["because", reason && (PARK_REASONS[reason as ParkReason] ?? reason)],
    ["waits for", submit.waiting_for && WAITS_FOR[submit.waiting_for]],
    ["attempt", submit.attempt],
    ["path", submit.path],
    ["job", job && `${job.id} ${job.status}`],
    ...artifacts.map((artifact): [string, unknown] => ["artifact", objectOf(artifact).url]),
    ["job error", job?.error && JSON.stringify(job.error)],
    ["error", error && `${error.code}: ${error.message}`],
    ...submit.charges.map(({ attempt, state, usd, job_id }): [string, string] => [
      "charge",
      words(`attempt ${attempt}`, state, usd === null ? "amount unknown" : `$${usd}`, job_id),
    ]),
    ["charge", submit.charges.length === 0 && "none"],
    ["created", submit.created_at],
    ["updated", submit.updated_at],
    ...submit.attempts.map(({ attempt, state, job, code }): [string, string] => [
      "earlier",
      words(`attempt ${attempt}`, state, job?.id, job?.status, code),
    ]),
    ...submit.sends.map(({ at, outcome, status, code, api_request_id }): [string, string] => [
      "send",
      words(at, outcome, status, code, api_request_id),
    ]),
    ...history.map(({ at, attempt, event, reason }): [string, string] => [
      "history",
      words(at, `attempt ${attempt}`, event.replaceAll("_", " "), reason),
    ]),
    ["next", nextStep(submit)],
  ];
  return fields.filter(([, value]) => value).map(([name, value]) => `${name.padEnd(10)} ${value}`);
}

export function describePause({ scope, until, error }: PauseView): string {
  return `paused: ${scope} (${error.code}) until ${until ?? ENDS[scope] ?? "it is lifted"}`;
}

export function describeBatch(
  { name, total, counts, charged_usd, held_usd, refunded_usd, unknown_costs }: BatchView,
): string {
  return `${name}: ${count(total, "submit")}: ${describeCounts(counts)}. ` +
    `Charged $${charged_usd}, held $${held_usd}, refunded $${refunded_usd}.` +
    describeUnknown(unknown_costs);
}

/** What `sends` new jobs should cost, where `usd` is the sum of the prices that are known. */
export function describePrice(sends: number, usd: string, unpriced: number): string {
  if (unpriced === 0) return `That costs about $${usd}.`;
  if (unpriced === sends) return "That costs money, and no price is known.";
  return `That costs about $${usd}, and more for ${count(unpriced, "submit")} with no known price.`;
}

/** A sentence to follow a sum of costs, with the space before it, if the sum lacks any. */
export function describeUnknown(submits: number): string {
  return submits === 0
    ? ""
    : ` That leaves out ${count(submits, "submit")} whose cost is not known.`;
}

function nextStep({ state, next_attempt }: DetailView): string | undefined {
  if (state === "parked") {
    return "look for the job at Sume, then: resolve KEY --job-id|--resend|--abandon";
  }
  if (next_attempt) return `to pay for another try: retry KEY --attempt ${next_attempt}`;
}

function words(...parts: unknown[]): string {
  return parts.filter((part) => part).join("  ");
}
