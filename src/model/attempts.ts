// Putting a changed attempt into its submit, which also writes the submit's history.
import type { Failure } from "../base/errors.ts";
import type { Charge } from "./charge.ts";
import {
  type Attempt,
  attemptOf,
  type Common,
  type HistoryEntry,
  isErased,
  isOpen,
  isSettled,
  type Submit,
} from "./submit.ts";

type Event = Pick<HistoryEntry, "event" | "reason">;

const ENTRIES_KEPT = 40;
/** Enough of a fingerprint to tell apart the requests that come under one key. */
const FINGERPRINT_CHARS = 16;
/** An earlier attempt keeps only the code of what refused it. */
export const SUPERSEDED = "A later attempt has begun.";

/**
 * The submit with `next` in place of the attempt that has its number, or added. `event` is for the
 * history, where the two attempts do not show what happened.
 */
export function withAttempt(submit: Submit, next: Attempt, event?: Event): Submit {
  const old = attemptOf(submit, next.number);
  if (next === old) return submit;
  const all = old
    ? submit.attempts.map((attempt) => attempt === old ? next : attempt)
    : [...submit.attempts, next].sort((a, b) => a.number - b.number);
  // What has only now become an earlier attempt, or has changed as one, is cut down.
  const attempts = all.map((attempt, index) =>
    index < all.length - 1 && (attempt === next || !old) ? superseded(attempt) : attempt
  );
  const happened = event ?? (submit.attempts.length > 0 ? eventOf(old, next) : undefined);
  if (!happened) return { ...submit, attempts };
  const entry = { at: next.updatedAt, attempt: next.number, ...happened };
  return { ...submit, attempts, history: [...submit.history.slice(1 - ENTRIES_KEPT), entry] };
}

/** Changes charges in any attempt. Returns `submit` itself if `edit` changes none. */
export function withCharges(submit: Submit, edit: (charge: Charge) => Charge): Submit {
  const attempts = submit.attempts.map((attempt) => {
    const charges = attempt.charges.map(edit);
    return isSame(charges, attempt.charges) ? attempt : { ...attempt, charges };
  });
  return isSame(attempts, submit.attempts) ? submit : { ...submit, attempts };
}

/** The fields that every state has, with none that belongs to the state that is being left. */
export function common(attempt: Common, updatedAt: number): Common {
  return {
    number: attempt.number,
    request: attempt.request,
    sends: attempt.sends,
    charges: attempt.charges,
    deadline: attempt.deadline,
    maxSpendMicros: attempt.maxSpendMicros,
    rulesVersion: attempt.rulesVersion,
    notBefore: attempt.notBefore,
    conflictUnder: attempt.conflictUnder,
    keyIsSpent: attempt.keyIsSpent,
    stopped: attempt.stopped,
    abandoned: attempt.abandoned,
    edited: attempt.edited,
    updatedAt,
  };
}

/** The attempt with `edit` applied to what refused it or held it up. */
export function withFailure<A extends Attempt>(attempt: A, edit: (failure: Failure) => Failure): A {
  if ("held" in attempt && attempt.held) {
    return { ...attempt, held: { ...attempt.held, cause: edit(attempt.held.cause) } };
  }
  return "failure" in attempt && attempt.failure
    ? { ...attempt, failure: edit(attempt.failure) }
    : attempt;
}

/** What is kept of an attempt once a later one has begun: fifty of them must fit in one value. */
export function superseded(attempt: Attempt): Attempt {
  const { request: { fingerprint }, sends, charges, updatedAt } = attempt;
  const kept = {
    ...common(attempt, updatedAt),
    request: {
      path: "",
      fingerprint: fingerprint?.slice(0, FINGERPRINT_CHARS) ?? null,
      headers: {},
      body: null,
    },
    sends: sends.length > 2 ? [sends[0], sends[sends.length - 1]] : sends,
    // The path can be long, and the task that follows the job has it.
    charges: charges.map((charge) =>
      charge.job?.statusPath ? { ...charge, job: { ...charge.job, statusPath: undefined } } : charge
    ),
    notBefore: undefined,
  };
  return withFailure(
    ended(attempt, kept),
    ({ status, source, error }) => ({
      status,
      source,
      error: { code: error.code, message: SUPERSEDED },
    }),
  );
}

/** Only a job that is found for a later attempt can supersede one that is still open. */
function ended(attempt: Attempt, kept: Common): Attempt {
  if (attempt.state === "accepted") return { ...attempt, ...kept, receipt: null };
  if (!isOpen(attempt)) return { ...attempt, ...kept };
  const since = attempt.state === "in_doubt" && (attempt.doubt?.since ?? attempt.sending);
  if (!since) return { ...kept, state: "withdrawn", settledAt: kept.updatedAt };
  const doubt = { since, streak: 0 };
  return { ...kept, state: "parked", doubt, reason: "other_job_found", lookUp: "not_found" };
}

function eventOf(old: Attempt | undefined, next: Attempt): Event | undefined {
  if (!old) return { event: "attempt_started" };
  if (old.stopped && !next.stopped) return { event: "reopened" };
  if (isErased(next) && !isErased(old)) return { event: "erased" };
  if (old.state === next.state) {
    return next.stopped && !old.stopped ? { event: "withdrawal_asked" } : undefined;
  }
  if (next.state === "rejected") return { event: "rejected", reason: next.failure.error.code };
  if (next.state === "parked") return { event: "parked", reason: next.reason };
  if (next.state === "withdrawn") {
    if (old.state === "parked") return { event: "abandoned" };
    return { event: "withdrawn", reason: next.held?.cause.error.code ?? "on_request" };
  }
  if (!isOpen(next) || isOpen(old)) return undefined;
  return isSettled(old) ? { event: "resubmitted" } : { event: "resent", reason: "called_again" };
}

function isSame<T>(a: T[], b: T[]): boolean {
  return a.every((item, index) => item === b[index]);
}
