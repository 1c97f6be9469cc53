// Pure functions from one record to the next, for the start of a send and for each way it can end.
import assert from "node:assert";
import type { Failure } from "../base/errors.ts";
import { objectOf } from "../base/json.ts";
import type { Payload } from "../store/payloads.ts";
import { idOf, isDead } from "../sume/answer.ts";
import { jobInError, type Setback, spendsKey } from "../sume/verdict.ts";
import { type CostedJob, isUnfound, liveCharge, withJob, without } from "./charges.ts";
import { type DecisionContext, doubtFrom, withClockNoted } from "./key_window.ts";
import { hasRoomForCharge } from "./record_size.ts";
import {
  type Accepted,
  type ChargeEntry,
  type Common,
  type InDoubt,
  isErased,
  isHandedOver,
  type Job,
  type Open,
  type Send,
  type Sending,
  type Submit,
} from "./submit.ts";
import { common, reject, withdraw } from "./transitions.ts";

const SENDS_KEPT = 20;
/** A request that is turned away this often before it reaches Sume, while others pass, has ended. */
const MAX_FOREIGN_REFUSALS = 3;

/** What is set aside for a send that may make a job. */
export type Reservation = Pick<ChargeEntry, "micros" | "hour">;

/** Whether the next send may make a job that has no charge entry yet. */
export function needsReservation(submit: Open): boolean {
  return submit.state === "queued" || submit.doubt?.resend === "ordered";
}

export function beginSend(submit: Open, sending: Sending, { micros, hour }: Reservation): InDoubt {
  const doubt = submit.state === "in_doubt" ? submit.doubt : null;
  const begun: InDoubt = { ...submit, state: "in_doubt", sending, doubt, updatedAt: sending.at };
  if (!needsReservation(submit)) return begun;
  // A clock that Sume has not confirmed may be ahead by any amount.
  const since = Math.min(sending.at, sending.sumeAt ?? 0);
  const { attempt } = submit;
  begun.charges = [...submit.charges, {
    attempt,
    jobId: null,
    state: "possible",
    micros,
    hour,
    since,
  }];
  begun.doubt = doubt && { ...doubt, resend: "reserved" };
  return begun;
}

/** The send that was begun never left the process. */
export function cancelSend(submit: InDoubt, now: number): Submit {
  return rest({ ...unreserve(submit), sending: null, updatedAt: now });
}

/** The sidecar itself will not send it for now, because of its price. */
export function refuseToSend(submit: Open, failure: Failure, now: number): Submit {
  const { code, retryable, retry_after_seconds: seconds = 1 } = failure.error;
  const until = now + seconds * 1000;
  if (!retryable) {
    if (submit.state === "queued") return reject(submit, failure, now, null);
    return { ...submit, failure, halt: "refused", updatedAt: now };
  }
  if (code !== "budget_exceeded") return { ...submit, failure, dueAt: until, updatedAt: now };
  if (submit.state === "queued" && !isHandedOver(submit)) {
    return withdraw(submit, now, { cause: failure, until });
  }
  // It keeps its place in line, since a refund or a higher limit can make room at any time.
  return submit.failure?.error.code === code ? submit : { ...submit, failure };
}

export interface SetbackFacts {
  context: DecisionContext;
  /** The back-off, should Sume have named no wait. */
  backOffMs: number;
  sumeIsUp: boolean;
  /** Whether another send has been accepted since this submit was last refused by a gateway. */
  othersPassed: boolean;
  send: Omit<Send, "at" | "outcome">;
}

/** The send under way did not succeed. */
export function setBack(submit: InDoubt, setback: Setback, facts: SetbackFacts): Submit {
  const { now } = facts.context;
  const { failure, failedJob } = setback;
  const noted = noteSetback(submit, setback, facts);
  const turnedAway = (noted.foreignRefusals?.count ?? 0) >= MAX_FOREIGN_REFUSALS;
  const final = setback.kind === "rejected" || turnedAway;

  // The key's own failed job proves that no live one exists.
  if (failedJob) {
    const charges = withJob(noted.charges, liveCharge(noted), failedJob);
    return reject({ ...noted, charges }, failure, now, failedJob);
  }
  if (setback.kind === "rejected" && failure.status === 409) return keyIsTaken(noted, failure, now);
  const next = withFreedJob(setback.doubt ? noted : unreserve(noted), failure, liveCharge(noted));
  // No other refusal clears doubt: Sume may refuse before it looks at the key.
  if (final && !next.doubt) return reject(next, failure, now, null);
  return rest(final || setback.kind === "look_up" ? { ...next, halt: "refused" } : next);
}

/** Writes the send down, with the waits and the doubt that it leaves. */
function noteSetback(submit: InDoubt, setback: Setback, facts: SetbackFacts): InDoubt {
  const { context } = facts;
  const { now } = context;
  const { failure, waitMs, foreign } = setback;
  assert(submit.sending, "Only a send under way can be set back");
  const { at } = submit.sending;
  const outcome = setback.doubt
    ? "doubt"
    : setback.kind === "rejected"
    ? "rejected"
    : "nothing_created";
  // A pause is waited out in line. One that a gateway refused steps back, so that others can try.
  const keepsPlace = setback.waitsForPause && !foreign;

  let { doubt } = submit;
  if (setback.doubt) {
    doubt ??= doubtFrom(submit.sending);
    doubt = { ...doubt, resend: undefined, streak: doubt.streak + (facts.sumeIsUp ? 1 : 0) };
  }
  const refusals = submit.foreignRefusals?.count ?? 0;
  return {
    ...submit,
    sends: withSend(submit, { at, outcome, ...facts.send }),
    notBefore: waitMs === null || keepsPlace ? submit.notBefore : now + waitMs,
    keyIsSpent: submit.keyIsSpent || (!foreign && spendsKey(failure)) || undefined,
    updatedAt: now,
    dueAt: keepsPlace ? submit.dueAt : now + Math.max(waitMs ?? 0, facts.backOffMs),
    failures: submit.failures + (keepsPlace ? 0 : 1),
    failure,
    foreignRefusals: foreign
      ? { count: refusals === 0 || facts.othersPassed ? refusals + 1 : refusals, lastAt: now }
      : undefined,
    sending: null,
    doubt: doubt && withClockNoted(doubt, context),
  };
}

/**
 * Whatever a 409 is called, another job holds the key, and that job gets an entry. A conflict also
 * ends doubt: every send had the same bytes, so a job made by one of them would have been replayed.
 */
function keyIsTaken(submit: InDoubt, failure: Failure, now: number): Submit {
  const jobId = idOf(objectOf(failure.error.details).job_id);
  const noted = { ...submit, keyOwner: { jobId } };
  if (submit.doubt && failure.error.code !== "idempotency_conflict") {
    return { ...unreserve(noted), halt: "refused" };
  }
  const live = liveCharge(submit);
  const others = without(submit.charges, live);
  // The owner may be a job that is known already, or the one that an abandoned send may have made.
  const isListed = others.some((entry) =>
    (jobId !== null && entry.jobId === jobId) ||
    (entry.attempt === live.attempt && (jobId === null || isUnfound(entry)))
  );
  const charges = isListed ? others : [...others, { ...live, jobId, micros: null }];
  return reject({ ...noted, charges }, failure, now, null);
}

/** Gives back what was reserved for a send that created nothing. Earlier doubt keeps its entry. */
function unreserve(submit: InDoubt): InDoubt {
  const { doubt } = submit;
  if (doubt && doubt.resend !== "reserved") return submit;
  const charges = without(submit.charges, liveCharge(submit));
  return { ...submit, charges, doubt: doubt && { ...doubt, resend: "ordered" } };
}

/** Notes a job that failed at once, was refunded, and left its key free for another. */
function withFreedJob(submit: InDoubt, { error }: Failure, { hour }: ChargeEntry): InDoubt {
  const job = jobInError(objectOf(error.details));
  const { charges, attempt } = submit;
  if (
    error.code !== "provider_submission_failed" || !job || !isDead(job.status) ||
    charges.some((entry) => entry.jobId === job.id) || !hasRoomForCharge(submit)
  ) return submit;
  const entry: ChargeEntry = { attempt, jobId: job.id, state: "refunded", micros: null, hour };
  return { ...submit, charges: charges.toSpliced(submit.doubt ? -1 : charges.length, 0, entry) };
}

/** Where a submit rests between sends. */
function rest(submit: InDoubt): Submit {
  if (submit.doubt) return submit;
  if (submit.stopped) return withdraw(submit, submit.updatedAt);
  const { dueAt, failures, failure, waiters, foreignRefusals } = submit;
  const shared = common(submit, submit.updatedAt);
  return { ...shared, state: "queued", dueAt, failures, failure, waiters, foreignRefusals };
}

export interface Acceptance {
  job: Job | null;
  receipt: Payload | null;
  /** Whether Sume had the job before this send. */
  hit: boolean;
  sync?: true;
  /** The hold on the receipt. */
  heldMicros?: number;
  send?: Send;
}

/** Sume has the job. `entry` is the charge to use if the submit has none that stands for it. */
export function accept(
  submit: Submit,
  acceptance: Acceptance,
  entry: ChargeEntry,
  now: number,
): Accepted {
  const { job, receipt, hit, sync, send } = acceptance;
  const sends = send ? withSend(submit, send) : submit.sends;
  if (submit.state === "accepted" && submit.job?.id === job?.id) {
    // A late 2xx brings the receipt that an adoption lacked.
    const completes = !submit.receipt && submit.request.body;
    return { ...submit, sends, ...(completes ? { receipt, sync } : {}) };
  }
  const charges = chargesWithJob(submit, entry, acceptance);
  if (submit.state === "accepted") return { ...submit, sends, charges };
  const doubted = submit.state !== "in_doubt" || submit.doubt !== null;
  return {
    ...common(submit, now),
    sends,
    charges,
    keyOwner: undefined,
    keyIsSpent: undefined,
    exemptFrom: undefined,
    state: "accepted",
    settledAt: now,
    erased: isErased(submit) || undefined,
    job,
    receipt,
    sync,
    origin: !hit ? "created" : doubted ? "recovered" : "found",
  };
}

/** The submit's charges, with the job in the entry that was waiting for it, or else in `spare`. */
export function chargesWithJob(
  submit: Submit,
  spare: ChargeEntry,
  { job, hit, heldMicros }: { job: CostedJob | null; hit: boolean; heldMicros?: number },
): ChargeEntry[] {
  const { attempt } = spare;
  // A replay to a send that followed no doubt of its own is the job of an older, unfound entry.
  const isOlderJob = hit && submit.state === "in_doubt" && submit.attempt === attempt &&
    submit.charges.filter((entry) => entry.attempt === attempt && isUnfound(entry)).length > 1;
  const charges = isOlderJob ? unreserve(submit).charges : submit.charges;
  const waiting = charges.findLast((entry) => entry.attempt === attempt && isUnfound(entry));
  if (waiting) return withJob(charges, waiting, job, heldMicros);
  // It goes first, because the last entry may stand for a later attempt's doubt.
  return withJob([spare, ...charges], spare, job, heldMicros)
    .sort((a, b) => a.attempt - b.attempt);
}

function withSend({ sends }: Common, send: Send): Send[] {
  return sends.length < SENDS_KEPT ? [...sends, send] : [sends[0], ...sends.slice(2), send];
}
