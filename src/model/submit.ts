// The stored record. Every field here is part of the stored format.
import { CLOCK_SLACK_MS } from "../base/clock.ts";
import type { Failure } from "../base/errors.ts";
import type { Charge } from "./charge.ts";
import { shownFor } from "../spend/standing.ts";
import type { Payload } from "../store/payloads.ts";
import { isDead, type JobSighting } from "../sume/answer.ts";
import { spendsKey } from "../sume/verdict.ts";
import type { GivenIds } from "./keys.ts";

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
export type Open = Queued | InDoubt;
export type Settled = Accepted | Rejected | Withdrawn;

/** What a submit keeps through all of its attempts. */
export interface Lasting {
  /** The record's name in the store. Ids rise with time. */
  id: string;
  key: string;
  tenant?: string;
  batch?: string;
  ids?: GivenIds;
  /** Which deliberate job for the same content it is, if its call said. The default is 1. */
  take?: number;
  /** Set if a sidecar with an events URL took it. Whoever sees it end then stores its event. */
  owesEvents?: true;
  earlier: EarlierAttempt[];
  /** While the submit is in doubt or parked, the last entry stands for that doubt. */
  charges: ChargeEntry[];
  history: HistoryEntry[];
  createdAt: number;
}

/** What every state has. Apart from what is lasting, it describes the live attempt. */
export interface Common extends Lasting {
  attempt: number;
  request: StoredRequest;
  /** The end of the longest wait of any caller, or null once it has been handed over. */
  deadline: number | null;
  maxSpendMicros?: number;
  /** The first send and the latest ones. */
  sends: Send[];
  /** The time before which Sume asked not to see this request again. */
  notBefore?: number;
  /** Set once Sume has said that another job holds the key; `jobId` if it said which. */
  keyOwner?: { jobId: string | null };
  /** Set once Sume has refused this attempt's key for lack of funds, which it may go on doing. */
  keyIsSpent?: true;
  /** Set once a person has withdrawn or abandoned it. Only `reopen` or a new attempt clears it. */
  stopped?: true;
  /** The bulk withdrawals that were in force before it was opened, and so do not cover it. */
  exemptFrom?: string[];
  /** Set once an operator has given this attempt up in doubt, so it may have a job. */
  abandoned?: true;
  /** Set once a person has seen how this attempt failed, and needs no reminder. */
  dismissed?: true;
  /** When the submit itself last changed. News of its job does not count. */
  updatedAt: number;
}

export interface StoredRequest {
  path: string;
  /** Empty for a job that was found at Sume, whose `body` is then the job's `input`. */
  fingerprint: string;
  /** The body's `model`, if it names one. */
  model?: string;
  headers: Record<string, string>;
  /** Null after retention or erasure. */
  body: Payload | null;
}

export interface ChargeEntry extends Charge {
  /** While its job is unknown: the earliest time at which it can have been made, or 0 for any. */
  since?: number;
}

export const HISTORY_EVENTS = [
  "attempt_started",
  "resubmitted",
  "reopened",
  "rejected",
  "withdrawal_asked",
  "withdrawn",
  "parked",
  "resent",
  "abandoned",
  "adopted",
  "erased",
] as const;

export interface HistoryEntry {
  at: number;
  attempt: number;
  event: typeof HISTORY_EVENTS[number];
  /** A park reason, an error code, who asked, or how a job was found. */
  reason?: string;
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
  job: Job | null;
  code?: string;
  abandoned?: true;
  endedAt: number;
}

interface Unsettled extends Common {
  /** No send goes before this time, which is also the place in line. */
  dueAt: number;
  /** Sends that failed, other than by being told to wait. */
  failures: number;
  /** What last held it up. */
  failure?: Failure;
  /** The sidecars in which a caller waits for it. */
  waiters: string[];
  /** Refusals that did not come from Sume itself, counted only if other sends passed in between. */
  foreignRefusals?: { count: number; lastAt: number };
}

export interface Queued extends Unsettled {
  state: "queued";
}

export interface InDoubt extends Unsettled {
  state: "in_doubt";
  /** The send under way. This and `doubt` are never both null. */
  sending: Sending | null;
  doubt: Doubt | null;
  /** Why there are to be no more sends, unless it is that a person has `stopped` it. */
  halt?: "refused" | "caller_left";
}

export interface Sending {
  /** The process that holds the lease, and its number for this send. */
  owner: string;
  serial: number;
  at: number;
  /** The same moment by Sume's clock, if that was known. */
  sumeAt?: number;
  /** Format 1 never noted Sume's time, so its `at` is believed, as those of its doubts are. */
  fromFormat1?: true;
  credential: string;
}

export interface Doubt {
  /** The start of the key window: the first doubtful send, or an operator's resend since. */
  since: number;
  /** The same moment by Sume's clock, once that is known. */
  sumeSince?: number;
  /** The process that dated it before it knew Sume's time. No other can tell how wrong it was. */
  datedBy?: string;
  /** Set once it is clear that no clock can tell the age of `since`. */
  ageUnknown?: true;
  /** A short salted hash of the Sume key that was used then. */
  credential: string;
  /** Doubtful sends in a row while Sume was up. */
  streak: number;
  /**
   * An operator has ordered a resend that may make a second job, and none has been doubtful yet.
   * It is "reserved" while such a send is under way, with a charge entry of its own.
   */
  resend?: "ordered" | "reserved";
}

export interface Job extends JobSighting {
  /** Where to poll, if the receipt gave another place than the usual one. */
  statusPath?: string;
  /** How soon to poll first, if the receipt said. */
  pollAfterMs?: number;
  /** When Sume showed it in this status, if that was after the receipt. */
  seenAt?: number;
  /** Set once the job's end has been read: its result or error, or null after retention. */
  result?: Payload | null;
  /** The code of the error with which it failed. */
  errorCode?: string;
  /** Set until the first news of a job that nobody has followed. It has probably ended long ago. */
  stale?: true;
  /** Set while Sume keeps refusing to show it. */
  unreadable?: { since: number; status: number };
}

interface Ended extends Common {
  settledAt: number;
  /** When a job's result was stored after retention had passed, so that retention comes again. */
  lateResultAt?: number;
  /** Set once a person has erased it. Nothing more of its job is stored but the status and cost. */
  erased?: true;
}

export interface Accepted extends Ended {
  state: "accepted";
  job: Job | null;
  /** Null for an adopted job, for a 204, and after retention. */
  receipt: Payload | null;
  /** Whether Sume did the work at once and answered 200. */
  sync?: true;
  /** Whether the last send made the job, an earlier one did, or it was there before any. */
  origin: "created" | "recovered" | "found";
}

export interface Rejected extends Ended {
  state: "rejected";
  failure: Failure;
  /** The key's own failed job, if the refusal held one. */
  job: Job | null;
}

export interface Withdrawn extends Ended {
  state: "withdrawn";
  /** What held it up until its callers left, and until when. Absent if a person withdrew it. */
  held?: Held;
}

export interface Held {
  cause: Failure;
  until: number;
}

/** Why sending stops while in doubt, each with its words for a person. */
export const PARK_REASONS = {
  key_window_passed: "Sume may have forgotten the key by now",
  sume_key_changed: "the Sume key has changed since the doubtful send",
  deadline_passed: "its callers stopped waiting more than five minutes ago",
  caller_left: "its last caller hung up",
  refused_after_doubt: "Sume refused a send that may not have been the first to reach it",
  too_many_doubts: "ten sends in a row ended in doubt",
  withdrawal_asked: "it was withdrawn while in doubt",
} as const;
export type ParkReason = keyof typeof PARK_REASONS;

export interface Parked extends Common {
  state: "parked";
  doubt: Doubt;
  reason: ParkReason;
  /** What the last look-up came to. */
  lookUp: "not_found" | "unreadable";
  failure?: Failure;
}

/** The code under which a submit is listed while Sume will not show one of its jobs. */
export const JOB_UNREADABLE = "job_unreadable";

export function isSettled(submit: Submit): submit is Settled {
  return "settledAt" in submit;
}

/** Whether the sidecar still has work to do on it. Waits end when this turns false. */
export function isOpen(submit: Submit): submit is Open {
  return submit.state === "queued" || submit.state === "in_doubt";
}

/** Whether the sidecar is to finish it with no caller waiting. */
export function isHandedOver(submit: Common): boolean {
  return submit.deadline === null;
}

export function isErased(submit: Submit): boolean {
  return isSettled(submit) && submit.erased === true;
}

/** Whether Sume may have a job for the live attempt that no answer has shown. */
export function isDoubted(submit: Submit): submit is InDoubt | Parked {
  return submit.state === "in_doubt" || submit.state === "parked";
}

export function isSending(submit: Submit): submit is InDoubt & { sending: Sending } {
  return submit.state === "in_doubt" && submit.sending !== null;
}

/** Whether the live attempt has no job and will get none, unless someone calls again. */
export function hasNoJobComing(submit: Submit): submit is Rejected | Withdrawn {
  return submit.state === "rejected" || submit.state === "withdrawn";
}

/** Whether it was last written under a clock that was ahead, so that its waits mean nothing. */
export function isFromFuture({ updatedAt }: { updatedAt: number }, now: number): boolean {
  return updatedAt > now + CLOCK_SLACK_MS;
}

/**
 * Times that were written under a faster clock must not pass for waits once a change has dated the
 * record anew. Returns `after` itself if it has none.
 */
export function withoutFutureWaits(before: Submit, after: Submit): Submit {
  const { updatedAt, notBefore } = after;
  if (!isFromFuture(before, updatedAt)) return after;
  const keepsNotBefore = notBefore !== undefined && notBefore === before.notBefore;
  const next = keepsNotBefore ? { ...after, notBefore: undefined } : after;
  if (!isOpen(next) || Math.floor(next.dueAt) <= updatedAt) return next;
  // A submit that has just been opened or unparked takes its `dueAt` from its old `notBefore`.
  const oldDueAt = isOpen(before) ? before.dueAt : before.notBefore;
  return next.dueAt === oldDueAt ? { ...next, dueAt: updatedAt } : next;
}

export function isDue(submit: { dueAt: number; updatedAt: number }, now: number): boolean {
  return Math.floor(submit.dueAt) <= now || isFromFuture(submit, now);
}

export function jobOf(submit: Submit | null): Job | null {
  return submit && "job" in submit ? submit.job : null;
}

/** The jobs of all attempts, oldest first. */
export function jobsOf(submit: Submit): Job[] {
  const jobs: Job[] = [];
  for (const { job } of submit.earlier) if (job) jobs.push(job);
  const live = jobOf(submit);
  return live ? jobs.concat(live) : jobs;
}

/** What refused the submit or last held it up, as its callers may see it. */
export function failureOf(submit: Submit): Failure | undefined {
  if (submit.state === "accepted") return undefined;
  const stored = submit.state === "withdrawn" ? submit.held?.cause : submit.failure;
  return stored && shownFor(submit.tenant, stored);
}

/** The error code that says how the live attempt went wrong, if it has. */
export function codeOf(submit: Submit): string | undefined {
  if (jobsOf(submit).some((job) => job.unreadable)) return JOB_UNREADABLE;
  if (isOpen(submit)) return undefined;
  return submit.state === "accepted" ? submit.job?.errorCode : failureOf(submit)?.error.code;
}

/** The attempt to ask for, where the same key can bring nothing but the same end. */
export function nextAttempt(submit: Submit): number | undefined {
  const job = jobOf(submit);
  const spent = (job && isDead(job.status)) ||
    (submit.state === "rejected" && spendsKey(submit.failure));
  return spent ? submit.attempt + 1 : undefined;
}

export const OUTCOMES = [
  "waiting",
  "running",
  "completed",
  "failed",
  "canceled",
  "rejected",
  "withdrawn",
  "parked",
] as const;
export type Outcome = typeof OUTCOMES[number];

/** Where a submit stands, with its job counted in. A job is running until its result is known. */
export function outcomeOf(submit: Submit): Outcome {
  if (isOpen(submit)) return "waiting";
  if (submit.state !== "accepted") return submit.state;
  const { job } = submit;
  // A receipt that names no job is all that will ever be known.
  if (!job) return "completed";
  if (job.result === undefined || job.status === "queued" || job.status === "processing") {
    return "running";
  }
  return job.status;
}

export function payloadsOf(submit: Submit | null): Payload[] {
  if (!submit) return [];
  const receipt = submit.state === "accepted" ? submit.receipt : null;
  return [submit.request.body, receipt, ...jobsOf(submit).map(({ result }) => result)]
    .filter((payload) => !!payload);
}
