// The stored record. Every field here is part of the stored format.
import type { Failure } from "../base/errors.ts";
import type { Payload } from "../store/payloads.ts";
import { isDead, type JobSighting } from "../sume/answer.ts";
import { spendsKey } from "../sume/verdict.ts";

export const STATES = [
  "queued",
  "in_doubt",
  "accepted",
  "rejected",
  "withdrawn",
  "parked",
] as const;
export type State = typeof STATES[number];

export type Submit = Queued | InDoubt | Accepted | Rejected | Withdrawn | Parked;
export type Settled = Accepted | Rejected | Withdrawn;

/** What every state has. It describes the live attempt, apart from `earlier`. */
export interface Common {
  key: string;
  attempt: number;
  request: StoredRequest;
  /** The end of the longest wait of any caller, or null once it has been handed over. */
  deadline: number | null;
  /** The first send and the latest ones. */
  sends: Send[];
  earlier: EarlierAttempt[];
  /** The time before which Sume asked not to see this request again. */
  notBefore?: number;
  /** Set once Sume has said that another job holds the key; `jobId` if it said which. */
  keyOwner?: { jobId: string | null };
  /** Set once an operator has given this attempt up in doubt, so it may have a job. */
  abandoned?: true;
  createdAt: number;
  updatedAt: number;
}

export interface StoredRequest {
  path: string;
  fingerprint: string;
  headers: Record<string, string>;
  /** Null after retention. */
  body: Payload | null;
}

export interface Send {
  at: number;
  outcome: "accepted" | "nothing_created" | "doubt" | "rejected";
  status?: number;
  code?: string;
  apiRequestId?: string;
}

export interface EarlierAttempt {
  attempt: number;
  state: State;
  fingerprint: string;
  job: JobSighting | null;
  code?: string;
  abandoned?: true;
  endedAt: number;
}

interface Unsettled extends Common {
  /** No send goes before this time, which is also the place in line. */
  dueAt: number;
  /** Sends that failed, other than by being told to wait. */
  failures: number;
  /** The last of them, or the last 429. */
  failure?: Failure;
}

export interface Queued extends Unsettled {
  state: "queued";
}

export interface InDoubt extends Unsettled {
  state: "in_doubt";
  /** The send under way. This and `doubt` are never both null. */
  sending: Sending | null;
  doubt: Doubt | null;
  /** Why there are to be no more sends. */
  stop?: "withdrawal" | "refusal";
}

export interface Sending {
  /** The process that holds the lease, and its number for this send. */
  owner: string;
  serial: number;
  at: number;
  credential: string;
}

export interface Doubt {
  /** When the first doubtful send began. */
  firstAt: number;
  /** The start of the key window: `firstAt`, unless an operator has ordered a resend since. */
  since: number;
  /** A short salted hash of the Sume key that was used then. */
  credential: string;
  /** Doubtful sends in a row while Sume was up. */
  streak: number;
}

export interface Job extends JobSighting {
  /** Where to poll, if the receipt gave another place than the usual one. */
  statusPath?: string;
  /** Set once the job's end has been read: its artifacts and error, or null after retention. */
  result?: Payload | null;
}

export interface Accepted extends Common {
  state: "accepted";
  settledAt: number;
  job: Job | null;
  /** Null for an adopted job, for a 204, and after retention. */
  receipt: Payload | null;
  /** Whether Sume did the work at once and answered 200. */
  sync?: true;
  /** Whether the last send made the job, an earlier one did, or it was there before any. */
  origin: "created" | "recovered" | "found";
  /** The hold on the receipt, in millionths of a dollar. */
  microUsd?: number;
}

export interface Rejected extends Common {
  state: "rejected";
  settledAt: number;
  failure: Failure;
  /** The key's own failed job, if the refusal held one. */
  job: Job | null;
}

export interface Withdrawn extends Common {
  state: "withdrawn";
  settledAt: number;
  /** What held it up until its deadline, and until when. Absent if someone withdrew it. */
  held?: { cause: Failure; until: number };
}

/** Why sending stops while in doubt, each with its words for a person. */
export const PARK_REASONS = {
  key_window_passed: "Sume may have forgotten the key by now",
  sume_key_changed: "the Sume key has changed since the doubtful send",
  deadline_passed: "its callers stopped waiting more than five minutes ago",
  refused_after_doubt: "Sume refused a send that may not have been the first to reach it",
  too_many_doubts: "ten sends in a row ended in doubt",
  withdrawal_asked: "it was withdrawn while in doubt",
} as const;
export type ParkReason = keyof typeof PARK_REASONS;

export interface Parked extends Common {
  state: "parked";
  doubt: Doubt;
  reason: ParkReason;
  /** What the look-up came to. */
  lookUp: "not_found" | "unreadable";
  failure?: Failure;
}

export function isSettled(submit: Submit): submit is Settled {
  return "settledAt" in submit;
}

/** Whether the sidecar still has work to do on it. Waits end when this turns false. */
export function isOpen(submit: Submit): submit is Queued | InDoubt {
  return submit.state === "queued" || submit.state === "in_doubt";
}

export function jobOf(submit: Submit | null): Job | null {
  return submit && "job" in submit ? submit.job : null;
}

export function failureOf(submit: Submit): Failure | undefined {
  if (submit.state === "withdrawn") return submit.held?.cause;
  return submit.state === "accepted" ? undefined : submit.failure;
}

/** The attempt to ask for, where the same key can bring nothing but the same end. */
export function nextAttempt(submit: Submit): number | undefined {
  const job = jobOf(submit);
  const spent = (job && isDead(job.status)) ||
    (submit.state === "rejected" && spendsKey(submit.failure));
  return spent ? submit.attempt + 1 : undefined;
}

export function payloadsOf(submit: Submit | null): Payload[] {
  if (!submit) return [];
  const receipt = submit.state === "accepted" ? submit.receipt : null;
  return [submit.request.body, receipt, jobOf(submit)?.result].filter((payload) => !!payload);
}
