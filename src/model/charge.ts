// A job and what it costs. Every field here is part of the stored format.
import type { Payload } from "../base/payload.ts";
import { isDead, type JobSighting } from "../sume/answer.ts";

export const CHARGE_STATES = ["possible", "held", "charged", "refunded"] as const;
export type ChargeState = typeof CHARGE_STATES[number];

/** One job that exists or may exist. A submit's charges are the one answer to "was it charged?". */
export interface Charge {
  /** Null while the job is unfound, and for good if Sume accepted a request and named no job. */
  job: Job | null;
  state: ChargeState;
  /** Millionths of a dollar, or null if unknown. For a refund, the amount that came back. */
  micros: number | null;
  /** The hour of its first send in the operator's time zone, which also names its day and month. */
  hour: string;
  /**
   * While its job is unfound: the earliest time at which it can have been made, or 0 for any. For the
   * owner of a key: when it was made, or else first met.
   */
  since?: number;
  /**
   * "doubt" stands for what the attempt's present sends may make. "key_owner" is a job that holds
   * the attempt's key, and is not known to have been made from its request.
   */
  role?: "doubt" | "key_owner";
  /** Set once a person has accepted the risk of paying for another job beside this one. */
  waived?: "while_unfound" | "always";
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

/** Whether it stands for a job that may exist and has not been found. */
export function isUnfound({ state, job }: Charge): boolean {
  return state === "possible" && job === null;
}

export function isFinal({ state }: Charge): boolean {
  return state === "charged" || state === "refunded";
}

/** Whether its job is live or possible. A failed job is live if Sume charged for it, or may yet. */
export function stands({ state, job }: Charge): boolean {
  return state !== "refunded" || job?.status === "completed";
}

/** Whether its job has failed, and Sume has yet to say that it is refunded. That takes a moment. */
export function awaitsRefund({ state, job }: Charge): boolean {
  return state === "held" && job !== null && isDead(job.status);
}

export function isWaived({ waived, job }: Charge): boolean {
  return waived === "always" || (waived === "while_unfound" && job === null);
}
