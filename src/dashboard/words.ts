// What things are called on the pages. The API's own messages speak to programs, and these to people.
import type { Code, Failure } from "../base/errors.ts";
import type { Filter } from "../model/filter.ts";
import type { Outcome } from "../model/outcome.ts";
import { causeOf } from "../model/problem.ts";
import type { State } from "../model/submit.ts";
import type { Scope, WaitReason } from "../model/sume_terms.ts";

export type Tone = "good" | "warn" | "bad" | "busy" | "plain";

export const STATE_WORDS: Record<State, [name: string, Tone]> = {
  queued: ["Queued", "busy"],
  in_doubt: ["In doubt", "busy"],
  accepted: ["Accepted", "good"],
  rejected: ["Rejected", "bad"],
  withdrawn: ["Withdrawn", "plain"],
  parked: ["Parked", "warn"],
};

export const OUTCOME_WORDS: Record<Outcome, [name: string, Tone]> = {
  completed: ["Completed", "good"],
  running: ["Running", "busy"],
  waiting: ["Waiting", "busy"],
  failed: ["Failed", "bad"],
  canceled: ["Canceled", "plain"],
  rejected: STATE_WORDS.rejected,
  withdrawn: STATE_WORDS.withdrawn,
  parked: STATE_WORDS.parked,
};

export const PAUSE_TITLES: Record<Scope, string> = {
  write: "Writes wait for Sume's rate limit",
  read: "Reads wait for Sume's rate limit",
  queue_full: "Paid requests wait for room in Sume's queue",
  account: "Paid requests wait for the Sume account",
  manual: "An operator has paused paid requests",
  restored: "The store was restored, and may hold withdrawn submits and revoked tokens",
  catch_up: "Paid requests wait until the store has caught up with Sume",
  outage: "Sume is not answering",
};

/** Each completes "It waits for …". */
export const WAITS_FOR: Record<WaitReason, string> = {
  turn: "its turn",
  capacity: "room at Sume",
  pause: "a pause to end",
  budget: "room in a budget",
};

export const FILTER_NAMES: Record<keyof Filter, string> = {
  state: "State",
  problem: "Problem",
  tenant: "Tenant",
  batch: "Batch",
  order: "Order",
  messageId: "Message id",
  jobId: "Job id",
  jobStatus: "Job status",
  code: "Error code",
  prefix: "Key begins with",
};

export function problemName(problem: string): string {
  const { outcome, code } = causeOf(problem);
  return `${outcome} with ${code || "no error code"}`;
}

const OWN_ERRORS: Partial<Record<Code, string>> = {
  paused: "Paid requests were paused.",
  account_paused: "Sume was refusing the account, so paid requests were paused.",
  budget_exceeded: "It did not fit in a budget.",
  max_spend_exceeded: "Its price was above the limit that came with it.",
  price_unknown: "A limit on spend applies, and Sume cannot price this request.",
  rate_limited: "Sume's rate limit was used up.",
  sume_unreachable: "Sume could not be reached.",
  outcome_unknown: "A send got no clear answer.",
  store_unavailable: "The sidecar's store is not answering. Try again in a moment.",
  draining: "The sidecar is stopping. Try again in a moment.",
  overloaded: "The sidecar is too busy. Try again in a moment.",
  payload_too_large: "That is too large for the dashboard.",
  submit_not_parked: "This submit is no longer parked.",
  forbidden: "The token that you signed in with does not allow this. Ask whoever holds ONCE_TOKEN.",
};

/** The labels of the forms' fields, by the names that the app give them. */
export const FIELD_LABELS = {
  body: "Request body",
  max_spend_usd: "Price limit",
  job_id: "Job id",
  tenant: "Tenant",
  hour_usd: "Limit for an hour",
  day_usd: "Limit for a day",
  month_usd: "Limit for a month",
  from: "First day",
  to: "Last day",
} as const;
export type FieldName = keyof typeof FIELD_LABELS;

/** The field that a refusal is about, if it is one of a form's. */
export function fieldOf({ error }: Failure): FieldName | undefined {
  const field = String(error.details?.field);
  return Object.hasOwn(FIELD_LABELS, field) ? field as FieldName : undefined;
}

/** A failure for a person to read. What Sume wrote is left as it is. */
export function explain(cause: Failure): string {
  const { code, message } = cause.error;
  if (cause.source === "sume") return message;
  const field = fieldOf(cause);
  if (field) return FIELD_LABELS[field] + message.slice(field.length);
  // Advice on which field or route to use next is for the API's callers.
  return OWN_ERRORS[code as Code] ??
    message.replace(/ (To pay for another job all the same|Use the key or url).*/, "");
}
