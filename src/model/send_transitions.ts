// Pure functions from one record to the next, for the start of a send and for each way it can fail.
// A send that succeeds is news of a job, which is in observe.ts.
import assert from "node:assert";
import type { Failure } from "../base/errors.ts";
import { objectOf } from "../base/json.ts";
import { idOf, isDead } from "../sume/answer.ts";
import { jobInError, type Setback, spendsKey } from "../sume/verdict.ts";
import { common, withAttempt } from "./attempts.ts";
import { type Charge, isUnfound } from "./charge.ts";
import { chargeFor, doubtCharge, named, withCharge } from "./charges.ts";
import { stampOf } from "./key_window.ts";
import { maySend, type SendFacts } from "./may_send.ts";
import { hasRoomForCharge } from "./record_size.ts";
import {
  type Attempt,
  type Common,
  type InDoubt,
  isHandedOver,
  isOpen,
  isSending,
  latest,
  type Open,
  type Send,
  type Sending,
  type Submit,
} from "./submit.ts";
import { OTHER_JOB_FOUND, reject, withdraw } from "./transitions.ts";

const SENDS_KEPT = 20;
const REFUND_WAIT_MS = 1000;
/** A request that is turned away this often before it reaches Sume, while others pass, has ended. */
const MAX_FOREIGN_REFUSALS = 3;

/** A job that Sume shows as failed in its refusal of a send has been refunded already. */
const REFUND = { state: "refunded", micros: null } as const;

/** An attempt whose send is under way. */
export type Begun = InDoubt & { sending: Sending };

/** A send's number in its process, and what is set aside if it may make a job. */
export interface Ticket extends Pick<Charge, "micros" | "hour"> {
  serial: number;
}

/** Announces a paid send, if `maySend` allows it. Nothing else does. */
export function beginSend(
  submit: Submit,
  facts: SendFacts,
  { serial, micros, hour }: Ticket,
  decide = maySend,
): Submit {
  const attempt = latest(submit);
  if (!isOpen(attempt) || isSending(attempt)) return submit;
  const { present } = facts;
  const leave = decide(submit, facts);
  if (leave.kind === "no") {
    // It steps back, so that it holds up nothing behind it in its queue.
    if (leave.why === "awaits_refund") {
      return withAttempt(submit, { ...attempt, due: { from: present.at, forMs: REFUND_WAIT_MS } });
    }
    const isOver = leave.why === "other_charge" && attempt.state === "queued";
    return isOver ? withAttempt(submit, reject(attempt, OTHER_JOB_FOUND, present.at)) : submit;
  }
  // A clock that Sume has not confirmed may be ahead by any amount.
  const since = Math.min(present.at, present.sumeAt ?? 0);
  const charge: Charge = { job: null, state: "possible", micros, hour, since, role: "doubt" };
  return withAttempt(submit, {
    ...attempt,
    state: "in_doubt",
    charges: leave.reserves ? [...attempt.charges, charge] : attempt.charges,
    sending: { ...stampOf(present), serial, reserved: leave.reserves },
    doubt: attempt.state === "in_doubt" ? attempt.doubt : null,
    updatedAt: present.at,
  });
}

/** The send that was begun never left the process. */
export function cancelSend(attempt: Begun, now: number): Attempt {
  return rest({ ...unreserve(attempt), sending: null, updatedAt: now });
}

/** The sidecar itself will not send it for now, because of its price. */
export function refuseToSend(attempt: Open, failure: Failure, now: number): Attempt {
  const { code, retryable, retry_after_seconds: seconds = 1 } = failure.error;
  const forMs = seconds * 1000;
  if (!retryable) {
    if (attempt.state === "queued") return reject(attempt, failure, now);
    return { ...attempt, failure, halt: "refused_after_doubt", updatedAt: now };
  }
  if (code !== "budget_exceeded") {
    return { ...attempt, failure, due: { from: now, forMs }, updatedAt: now };
  }
  if (attempt.state === "queued" && !isHandedOver(attempt)) {
    return withdraw(attempt, now, { cause: failure, until: now + forMs });
  }
  // It keeps its place, since a refund or a higher limit can make room at any time.
  return attempt.failure?.error.code === code ? attempt : { ...attempt, failure };
}

export interface SetbackFacts {
  now: number;
  /** The back-off, should Sume have named no wait. */
  backOffMs: number;
  sumeIsUp: boolean;
  /** Whether another send has been accepted since this submit was last refused by a gateway. */
  othersPassed: boolean;
  send: Omit<Send, "at" | "outcome">;
}

/** The send under way did not succeed. */
export function setBack(
  submit: Submit,
  attempt: Begun,
  setback: Setback,
  facts: SetbackFacts,
): Attempt {
  const { now } = facts;
  const { failure, failedJob } = setback;
  const charge = doubtCharge(attempt);
  assert(charge, "Every send has a charge");
  const noted = (from: InDoubt): InDoubt => noteSetback(from, attempt.sending, setback, facts);

  // The key's own failed job proves that no live one exists.
  if (failedJob) {
    const entry = chargeFor(submit, failedJob.id)
      ? undefined
      : named(charge, { ...failedJob, cost: REFUND });
    return {
      ...reject(noted(withCharge(attempt, charge, entry)), failure, now),
      jobId: failedJob.id,
    };
  }

  // Whatever a 409 is called, another job holds the key. A conflict also ends doubt: every send had
  // the same bytes, so a job that one of them had made would have been replayed.
  const isTaken = setback.kind === "rejected" && failure.status === 409;
  if (isTaken && (!attempt.doubt || failure.error.code === "idempotency_conflict")) {
    return reject(noted(withKeyOwner(submit, attempt, charge, failure)), failure, now);
  }

  const next = withFreedJob(
    submit,
    noted(setback.doubt ? attempt : unreserve(attempt)),
    failure,
    charge,
  );
  const turnedAway = (next.foreignRefusals?.count ?? 0) >= MAX_FOREIGN_REFUSALS;
  const final = setback.kind === "rejected" || turnedAway;
  // No other refusal clears doubt: Sume may refuse before it looks at the key.
  if (final && !next.doubt) return reject(next, failure, now);
  return rest(
    final || setback.kind === "look_up" ? { ...next, halt: "refused_after_doubt" } : next,
  );
}

/** Gives back what was reserved for a send that created nothing. Earlier doubt keeps its charge. */
export function unreserve(attempt: Begun): Begun {
  const charge = attempt.sending.reserved && doubtCharge(attempt);
  return charge ? withCharge(attempt, charge) : attempt;
}

export function withSend({ sends }: Common, send: Send): Send[] {
  return sends.length < SENDS_KEPT ? [...sends, send] : [sends[0], ...sends.slice(2), send];
}

/** Writes the send down, with the waits and the doubt that it leaves. */
function noteSetback(
  attempt: InDoubt,
  sending: Sending,
  setback: Setback,
  facts: SetbackFacts,
): InDoubt {
  const { now } = facts;
  const { failure, waitMs, foreign } = setback;
  const outcome = setback.doubt
    ? "doubt"
    : setback.kind === "rejected"
    ? "rejected"
    : "nothing_created";
  // A pause is waited out in the queue. One that a gateway refused steps back, so that others can try.
  const keepsPlace = setback.waitsForPause && !foreign;
  const streak = (attempt.doubt?.streak ?? 0) + (facts.sumeIsUp ? 1 : 0);
  const refusals = attempt.foreignRefusals?.count ?? 0;
  return {
    ...attempt,
    sends: withSend(attempt, { at: sending.at, outcome, ...facts.send }),
    notBefore: waitMs === null || keepsPlace ? attempt.notBefore : { from: now, forMs: waitMs },
    keyIsSpent: attempt.keyIsSpent || (!foreign && spendsKey(failure)) || undefined,
    updatedAt: now,
    due: keepsPlace ? attempt.due : { from: now, forMs: Math.max(waitMs ?? 0, facts.backOffMs) },
    failures: attempt.failures + (keepsPlace ? 0 : 1),
    failure,
    foreignRefusals: foreign
      ? { count: refusals === 0 || facts.othersPassed ? refusals + 1 : refusals, lastAt: now }
      : undefined,
    sending: null,
    doubt: setback.doubt
      ? { since: attempt.doubt?.since ?? stampOf(sending), streak }
      : attempt.doubt,
  };
}

/** The send made nothing, and the job that holds its key gets a charge, unless it has one. */
function withKeyOwner(submit: Submit, attempt: Begun, own: Charge, { error }: Failure): InDoubt {
  const jobId = idOf(objectOf(error.details).job_id);
  const next = { ...withCharge(attempt, own), conflictUnder: attempt.sending.credential };
  if (jobId === null ? next.charges.length > 0 : chargeFor(submit, jobId)) return next;
  // Only Sume's own word on the job can say what it costs, and a job is at least queued.
  const job = jobId === null ? null : { id: jobId, status: "queued" as const };
  // The owner may be the job that an abandoned send made.
  const abandoned = next.charges.find(isUnfound);
  if (abandoned) return withCharge(next, abandoned, { ...abandoned, job });
  const since = job ? attempt.sending.sumeAt ?? attempt.sending.at : own.since;
  return {
    ...next,
    charges: [...next.charges, { ...own, job, micros: null, since, role: "key_owner" }],
  };
}

/** Notes a job that failed at once, was refunded, and left its key free for another. */
function withFreedJob(submit: Submit, attempt: InDoubt, { error }: Failure, own: Charge): InDoubt {
  const job = jobInError(objectOf(error.details));
  if (
    error.code !== "provider_submission_failed" || !job || !isDead(job.status) ||
    chargeFor(submit, job.id) || !hasRoomForCharge(submit)
  ) return attempt;
  const freed = named({ job: null, state: "possible", micros: null, hour: own.hour }, {
    ...job,
    cost: REFUND,
  });
  return {
    ...attempt,
    charges: attempt.charges.toSpliced(attempt.doubt ? -1 : Infinity, 0, freed),
  };
}

/** Where an attempt rests between sends. */
function rest(attempt: InDoubt): Attempt {
  if (attempt.doubt) return attempt;
  if (attempt.stopped) return withdraw(attempt, attempt.updatedAt);
  const { due, failures, failure, waiters, foreignRefusals } = attempt;
  const shared = common(attempt, attempt.updatedAt);
  return { ...shared, state: "queued", due, failures, failure, waiters, foreignRefusals };
}
