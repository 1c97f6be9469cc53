// The stored record. Every field here is part of the stored format.
import type { Failure } from "../base/errors.ts";
import type { Payload } from "../base/payload.ts";
import type { Wait } from "../base/wait.ts";
import type { Charge } from "./charge.ts";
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

export interface Submit {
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
  /** The record that a later call with the same content began. The two are one order. */
  replacedBy?: string;
  /** Oldest first, and never empty. Only the latest can be open. */
  attempts: Attempt[];
  history: HistoryEntry[];
  createdAt: number;
}

export type Attempt = Queued | InDoubt | Accepted | Rejected | Withdrawn | Parked;
export type Open = Queued | InDoubt;
export type Settled = Accepted | Rejected | Withdrawn;

/** What an attempt has in every state. */
export interface Common {
  number: number;
  request: StoredRequest;
  /** The first send and the latest ones. */
  sends: Send[];
  charges: Charge[];
  /** The end of the longest wait of any caller, or null once it has been handed over. */
  deadline: number | null;
  maxSpendMicros?: number;
  /** The version of the rules under which it was asked for. Only a later stop covers it. */
  rulesVersion: number;
  /** How long Sume asked not to see this request again. */
  notBefore?: Wait;
  /** The mark of the Sume key under which Sume has answered that another request's job holds the key. */
  conflictUnder?: string;
  /** Set once Sume has refused this attempt's key for lack of funds, which it may go on doing. */
  keyIsSpent?: true;
  /** Set once a person has withdrawn or abandoned it. Only `reopen` clears it. */
  stopped?: true;
  /** Set once an operator has given it up in doubt, so it may have a job. */
  abandoned?: true;
  /** Set once it has been given another request, so a job under its key may be of the first. */
  edited?: true;
  /** Set once a person has seen how it failed, and needs no reminder. */
  dismissed?: true;
  /** When the attempt itself last changed. News of its job does not count. */
  updatedAt: number;
}

export interface StoredRequest {
  path: string;
  /**
   * Null for a job that was found at Sume, whose `body` is then the job's `input`. An earlier attempt
   * may keep only its beginning.
   */
  fingerprint: string | null;
  /** The body's `model`, if it names one. */
  model?: string;
  headers: Record<string, string>;
  /** Null after retention or erasure, and once a later attempt has begun. */
  body: Payload | null;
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

interface Unsettled extends Common {
  /** No send goes before its end, which is also the place in the queue. */
  due: Wait;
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
  halt?: "refused_after_doubt" | "caller_left";
}

/** When, where and under which Sume key something was done. */
export interface Stamp {
  /** The process, its time, and its monotonic time, which only it can compare with. */
  owner: string;
  at: number;
  monotonic: number;
  /** The same moment by Sume's clock, or null if that was not known. */
  sumeAt: number | null;
  /** A short salted hash of the Sume key. */
  credential: string;
}

export interface Sending extends Stamp {
  /** Its owner's number for this send. */
  serial: number;
  /** Whether the doubt's charge was reserved for this send, and so goes if it creates nothing. */
  reserved: boolean;
}

export interface Doubt {
  /** The start of the key window: the first doubtful send, or an operator's resend since. */
  since: Stamp;
  /** Doubtful sends in a row while Sume was up. */
  streak: number;
}

interface Ended extends Common {
  settledAt: number;
  /** When a job's result was stored after retention had passed, so that retention comes again. */
  lateResultAt?: number;
  /** Set once a person has erased it. Nothing more of a job is stored but the status and cost. */
  erased?: true;
}

export interface Accepted extends Ended {
  state: "accepted";
  /** The job that answers its calls, which is in one of the charges. Null if Sume named none. */
  jobId: string | null;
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
  jobId: string | null;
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
  other_job_found: "the same order turned out to have another job",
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

/** The attempt that the submit is at. Its state is the submit's state. */
export function latest({ attempts }: Submit): Attempt {
  return attempts[attempts.length - 1];
}

export function attemptOf({ attempts }: Submit, number: number): Attempt | undefined {
  return attempts.findLast((attempt) => attempt.number === number);
}

export function isSettled(attempt: Attempt): attempt is Settled {
  return "settledAt" in attempt;
}

/** Whether the sidecar still has work to do on it. Waits end when this turns false. */
export function isOpen(attempt: Attempt): attempt is Open {
  return attempt.state === "queued" || attempt.state === "in_doubt";
}

/** Whether the sidecar is to finish it with no caller waiting. */
export function isHandedOver(attempt: Attempt): boolean {
  return attempt.deadline === null;
}

export function isErased(attempt: Attempt): boolean {
  return isSettled(attempt) && attempt.erased === true;
}

/** Whether Sume may have a job for it that no answer has shown. */
export function isDoubted(attempt: Attempt): attempt is InDoubt | Parked {
  return attempt.state === "in_doubt" || attempt.state === "parked";
}

export function isSending(attempt: Attempt): attempt is InDoubt & { sending: Sending } {
  return attempt.state === "in_doubt" && attempt.sending !== null;
}

/** Whether it has no job and will get none, unless someone calls again. */
export function hasNoJobComing(attempt: Attempt): attempt is Rejected | Withdrawn {
  return attempt.state === "rejected" || attempt.state === "withdrawn";
}

/** Whether Sume did the work at once and answered 200. */
export function wasSync(attempt: Attempt): boolean {
  return attempt.state === "accepted" && attempt.sync === true;
}
