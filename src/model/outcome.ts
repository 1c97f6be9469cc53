// How a submit stands, as callers and people are told it.
import type { Failure } from "../base/errors.ts";
import { isDead, isTerminal } from "../sume/answer.ts";
import { spendsKey } from "../sume/verdict.ts";
import { jobOf, jobsOf } from "./charges.ts";
import { shownFor } from "./shown.ts";
import { isOpen, latest, type Submit } from "./submit.ts";

/** The code under which a submit is listed while Sume will not show one of its jobs. */
export const JOB_UNREADABLE = "job_unreadable";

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
  const attempt = latest(submit);
  if (isOpen(attempt)) return "waiting";
  if (attempt.state !== "accepted") return attempt.state;
  const job = jobOf(submit);
  // A receipt that names no job is all that will ever be known.
  if (!job) return "completed";
  return job.result === undefined || !isTerminal(job.status) ? "running" : job.status as Outcome;
}

/** What refused an attempt or last held it up, as the submit's callers may see it. */
export function failureOf(submit: Submit, attempt = latest(submit)): Failure | undefined {
  if (attempt.state === "accepted") return undefined;
  const stored = attempt.state === "withdrawn" ? attempt.held?.cause : attempt.failure;
  return stored && shownFor(submit.tenant, stored);
}

/** The error code that says how the latest attempt went wrong, if it has. */
export function codeOf(submit: Submit): string | undefined {
  const attempt = latest(submit);
  if (jobsOf(submit).some((job) => job.unreadable)) return JOB_UNREADABLE;
  if (isOpen(attempt)) return undefined;
  return attempt.state === "accepted" ? jobOf(submit)?.errorCode : failureOf(submit)?.error.code;
}

/** The attempt to ask for, where the same key can bring nothing but the same end. */
export function nextAttempt(submit: Submit): number | undefined {
  const [attempt, job] = [latest(submit), jobOf(submit)];
  const spent = (job && isDead(job.status)) ||
    (attempt.state === "rejected" && spendsKey(attempt.failure));
  return spent ? attempt.number + 1 : undefined;
}

/** What an attempt to cancel can come to. */
export const CANCEL_OUTCOMES = ["withdrawn", "canceled", "too_late", "in_doubt"] as const;
