// Submits and pauses in words.
import { objectOf } from "../base/json.ts";
import { PARK_REASONS, type ParkReason } from "../submits/submit.ts";
import type { DetailView, PauseView } from "../api/answers.ts";

export const ACCOUNT_PAUSE_NOTE =
  "The account pause holds every handed-over submit. Mend the balance or the Sume key, then " +
  "retry a rejected submit or lift the pause with DELETE /pauses/account.";

export const LIST_HEADING = row("STATE", "ATTEMPT", "UPDATED", "JOB OR CAUSE", "KEY");

export function listRow(
  { state, attempt, updated_at, job, reason, error, key }: DetailView,
): string {
  const detail = job ? `${job.id} ${job.status}` : reason ?? error?.code ?? "-";
  return row(state, String(attempt), updated_at.replace(/\.\d+/, ""), detail, key);
}

/** The key stands last, since it may be 255 characters long. */
function row(state: string, attempt: string, time: string, detail: string, key: string): string {
  return [state.padEnd(9), attempt.padEnd(7), time.padEnd(20), detail.padEnd(30), key].join("  ");
}

export function describeSubmit(submit: DetailView): string[] {
  const { job, error, reason } = submit;
  const artifacts = Array.isArray(job?.artifacts) ? job.artifacts : [];
  const fields: [string, unknown][] = [
    ["key", submit.key],
    ["state", submit.state],
    ["because", reason && (PARK_REASONS[reason as ParkReason] ?? reason)],
    ["attempt", submit.attempt],
    ["path", submit.path],
    ["job", job && `${job.id} ${job.status}`],
    ...artifacts.map((artifact): [string, unknown] => ["artifact", objectOf(artifact).url]),
    ["job error", job?.error && JSON.stringify(job.error)],
    ["error", error && `${error.code}: ${error.message}`],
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
    ["next", nextStep(submit)],
  ];
  return fields.filter(([, value]) => value).map(([name, value]) => `${name.padEnd(10)} ${value}`);
}

export function describePause({ scope, until, error }: PauseView): string {
  return `paused: ${scope} (${error.code}) until ${until ?? "it is lifted"}`;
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
