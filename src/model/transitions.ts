// Pure functions from one record to the next, for what callers and people do to a submit.
// What a send does is in send_transitions.ts, and what news of a job does in observe.ts.
import { type Failure, failure } from "../base/errors.ts";
import { endOf, type Wait } from "../base/wait.ts";
import { common, withAttempt, withCharges, withFailure } from "./attempts.ts";
import { type Charge, stands } from "./charge.ts";
import { type Present, stampOf, whyKeyIsUnsafe } from "./key_window.ts";
import { failureOf } from "./outcome.ts";
import {
  type Attempt,
  attemptOf,
  type Held,
  type InDoubt,
  isHandedOver,
  isSettled,
  latest,
  type Open,
  type Parked,
  type ParkReason,
  type Queued,
  type Rejected,
  type Settled,
  type StoredRequest,
  type Submit,
  type Withdrawn,
} from "./submit.ts";

/** How a call wants a submit: it waits until `deadline` in the sidecar `owner`, or hands it over. */
export interface Interest {
  deadline: number | null;
  owner: string;
  rulesVersion: number;
  maxSpendMicros?: number;
}

/** All that a call gives to the attempt that it opens. */
export interface Opening extends Interest {
  number: number;
  request: StoredRequest;
  /** The time, with a fraction that keeps the submits of one millisecond in order. */
  place: number;
}

export const OR_FORCE = "To pay for another job all the same, add force: true.";
/** Rejects a queued attempt that was asked for in the belief that the order had no job. */
export const OTHER_JOB_FOUND = failure(
  "attempt_not_allowed",
  `The same order turned out to have a job, so its latest attempt was not sent. ${OR_FORCE}`,
);

/** The start of an attempt, or a new start after its refusal or its withdrawal. */
export function open(submit: Submit, opening: Opening): Submit {
  const { number, request, place, deadline } = opening;
  const now = Math.floor(place);
  const [last, same] = [submit.attempts.at(-1), attemptOf(submit, number)];
  const due = dueAfter(last?.notBefore, place);
  const queued: Queued = {
    state: "queued",
    number,
    request,
    sends: same?.sends ?? [],
    charges: same?.charges ?? [],
    deadline,
    maxSpendMicros: opening.maxSpendMicros,
    rulesVersion: opening.rulesVersion,
    notBefore: last?.notBefore,
    conflictUnder: same?.conflictUnder,
    keyIsSpent: same?.keyIsSpent,
    abandoned: same?.abandoned,
    edited: same && (same.edited || same.request.fingerprint !== request.fingerprint) || undefined,
    updatedAt: now,
    due,
    failures: 0,
    failure: due.forMs > 0 ? failureOf(submit) : undefined,
    waiters: deadline === null ? [] : [opening.owner],
  };
  return withAttempt(submit, queued);
}

/** What `force` does: the charges that stand in the way of an attempt now never will again. */
export function waive(submit: Submit, number: number): Submit {
  const own = attemptOf(submit, number)?.charges ?? [];
  return withCharges(submit, (charge) => {
    if (!stands(charge) || (own.includes(charge) && charge.role === "doubt")) return charge;
    // A job that turns up under the key that is about to be sent may be that send's own.
    const waived = own.includes(charge) && charge.job === null ? "while_unfound" : "always";
    return charge.waived === waived ? charge : { ...charge, waived };
  });
}

/** Another caller wants the same request. Returns `attempt` itself if that changes nothing. */
export function extend(
  attempt: Open,
  { deadline, owner, rulesVersion }: Interest,
  now: number,
): Open {
  let next = attempt;
  if (next.stopped) next = { ...next, stopped: undefined, rulesVersion, updatedAt: now };
  if (next.state === "in_doubt" && next.halt === "caller_left") next = { ...next, halt: undefined };
  if (next.deadline === null) return next;
  if (deadline === null) return { ...next, deadline, waiters: [] };
  if (!next.waiters.includes(owner)) next = { ...next, waiters: [...next.waiters, owner] };
  return deadline > (next.deadline ?? Infinity) ? { ...next, deadline } : next;
}

/** No caller waits in these sidecars any more. */
export function withoutWaiters<A extends Open>(attempt: A, gone: string[]): A {
  const waiters = attempt.waiters.filter((owner) => !gone.includes(owner));
  return waiters.length === attempt.waiters.length ? attempt : { ...attempt, waiters };
}

/** A caller has hung up on an attempt that is in doubt, and none is left in the sidecars `gone`. */
export function hangUp(attempt: InDoubt, gone: string[]): InDoubt {
  const next = withoutWaiters(attempt, gone);
  if (isHandedOver(next) || next.waiters.length > 0 || next.halt) return next;
  return { ...next, halt: "caller_left" };
}

/** With `held`, its callers have gone. Without, a person has asked for it. */
export function withdraw(attempt: Attempt, now: number, held?: Held): Withdrawn {
  const stopped = held ? undefined : true;
  return { ...common(attempt, now), state: "withdrawn", settledAt: now, held, stopped };
}

export function reject(attempt: Attempt, failure: Failure, now: number): Rejected {
  return { ...common(attempt, now), state: "rejected", settledAt: now, failure, jobId: null };
}

/**
 * A person asks for sending to stop. Only what Sume surely lacks can be withdrawn outright, but the
 * stop is noted on anything that a repeated call would otherwise send.
 */
export function stopSending(submit: Submit, now: number): Submit {
  const attempt = latest(submit);
  if (attempt.state === "accepted" || attempt.stopped) return submit;
  if (attempt.state === "queued") return withAttempt(submit, withdraw(attempt, now));
  const stopped = { ...attempt, stopped: true as const, updatedAt: now };
  return withAttempt(
    submit,
    stopped.state === "withdrawn" ? { ...stopped, held: undefined } : stopped,
  );
}

/** An operator gives a parked attempt up. Its charge stays `possible` until more is known. */
export function abandon(attempt: Parked, now: number): Withdrawn {
  return { ...withdraw(attempt, now), abandoned: true, charges: attempt.charges.map(disowned) };
}

export function park(
  attempt: InDoubt & Pick<Parked, "doubt">,
  reason: ParkReason,
  lookUp: Parked["lookUp"],
  now: number,
): Parked {
  const { doubt, failure } = attempt;
  return { ...common(attempt, now), state: "parked", doubt, reason, lookUp, failure };
}

/** A caller has come for a parked attempt, so sending starts again, still in doubt. */
export function unpark(attempt: Parked, interest: Interest, now: number): InDoubt {
  const deadline = attempt.deadline === null ? null : interest.deadline;
  return {
    ...common(attempt, now),
    state: "in_doubt",
    stopped: undefined,
    rulesVersion: attempt.stopped ? interest.rulesVersion : attempt.rulesVersion,
    deadline,
    waiters: deadline === null ? [] : [interest.owner],
    due: dueAfter(attempt.notBefore, now),
    failures: 0,
    failure: attempt.failure,
    sending: null,
    doubt: { ...attempt.doubt, streak: 0 },
  };
}

/**
 * An operator orders a resend, which is handed over. If Sume may have lost the key, it may make a
 * second job. So the first is waived until it is found, and a new key window begins.
 */
export function resend(
  submit: Submit,
  attempt: Parked,
  rulesVersion: number,
  present: Present,
): Submit {
  const interest = { deadline: null, owner: present.owner, rulesVersion };
  const unparked = { ...unpark(attempt, interest, present.at), rulesVersion };
  const anew = whyKeyIsUnsafe(attempt.doubt, present) &&
    { doubt: { since: stampOf(present), streak: 0 }, charges: attempt.charges.map(disowned) };
  return withAttempt(submit, { ...unparked, ...anew }, { event: "resent", reason: "on_request" });
}

/** Retention: what is left is enough to recognise the request and name its job. */
export function trim(submit: Submit): Submit {
  const attempt = latest(submit);
  return isSettled(attempt) ? withoutStory(withAttempt(submit, trimmed(attempt))) : submit;
}

/** Erasure: as retention, and the given ids go too, and any message that might quote the request. */
export function erase(submit: Submit, now: number): Submit {
  const attempt = latest(submit);
  if (!isSettled(attempt) || attempt.erased) return submit;
  const message = "The error's message was erased.";
  const erased = withFailure(
    { ...trimmed(attempt), erased: true, updatedAt: now },
    ({ error: { code, retryable }, ...rest }) => ({ ...rest, error: { code, retryable, message } }),
  );
  return { ...withoutStory(withAttempt(submit, erased)), ids: undefined };
}

/** When a send may go, if Sume has asked for `notBefore`. */
function dueAfter(notBefore: Wait | undefined, place: number): Wait {
  return { from: place, forMs: notBefore ? Math.max(endOf(notBefore, place) - place, 0) : 0 };
}

/** A person takes the risk that the doubt's job exists, for as long as it has not been found. */
function disowned(charge: Charge): Charge {
  return charge.role
    ? { ...charge, role: undefined, waived: charge.waived ?? "while_unfound" }
    : charge;
}

function trimmed(attempt: Settled): Settled {
  const request = { ...attempt.request, headers: {}, body: null };
  const next = { ...attempt, request, lateResultAt: undefined };
  if (next.state === "accepted") return { ...next, receipt: null };
  // An error's details can quote the request.
  return withFailure(
    next,
    (cause) => ({ ...cause, error: { ...cause.error, details: undefined } }),
  );
}

/** Drops the sends and the results of every attempt. */
function withoutStory(submit: Submit): Submit {
  const attempts = submit.attempts.map((attempt) => ({ ...attempt, sends: [] }));
  return withCharges(
    { ...submit, attempts },
    (charge) => charge.job?.result ? { ...charge, job: { ...charge.job, result: null } } : charge,
  );
}
