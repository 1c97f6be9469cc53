// A record is one value in the store, and Sume's answer to a send must always fit in it. So nothing
// is begun unless its outcome has room, and what only helps a reader gives way when room runs out.
import { Buffer } from "node:buffer";
import { type Failure, type Refusal, refuse } from "../base/errors.ts";
import { isDead } from "../sume/answer.ts";
import { withFailure } from "./attempts.ts";
import { SubmitRefusal } from "./call.ts";
import type { Charge } from "./charge.ts";
import { chargesOf, jobsOf } from "./charges.ts";
import { latest, type Submit } from "./submit.ts";

/** KV's 64 KiB, less what the store wraps a value in. */
const MAX_BYTES = 65_000;
/** Charges that are not a send's own, such as those of jobs that failed at once, stop at this many. */
const MAX_CHARGES = 100;
/** The most that an attempt can add to an abridged record: its charge, job or error, sends and history. */
const ATTEMPT_BYTES = 8400;
/** The most that finding a job adds to an abridged record, and the most that a job's end adds. */
const FINDING_BYTES = 1200;
const ENDING_BYTES = 160;
/** A record within these bounds fits with every other part at its limit, so it is never measured. */
const SMALL = { charges: 3, idChars: 1000 };
const ABRIDGED = { history: 10, messageChars: 300 };

/** Whether a further attempt, or a further job, is sure to fit whatever Sume answers. */
export function hasRoom(submit: Submit): boolean {
  if (isSmall(submit)) return true;
  const unfound = chargesOf(submit).filter(({ job }) => job === null).length;
  const running = jobsOf(submit).filter(({ result }) => result === undefined).length;
  const toCome = ATTEMPT_BYTES + unfound * FINDING_BYTES + running * ENDING_BYTES;
  return bytesIn(abridged(submit)) + toCome <= MAX_BYTES;
}

/** Whether the record can take a charge for a job that none of its own is waiting for. */
export function hasRoomForCharge(submit: Submit): boolean {
  return chargesOf(submit).length < MAX_CHARGES && hasRoom(submit);
}

/** The refusal of a send for which `hasRoom` does not hold. */
export function noRoom(submit: Submit): Refusal {
  const message = "This key's record has no room for another job. Nothing was sent. Use a new key.";
  return new SubmitRefusal(refuse("attempt_not_allowed", message), submit);
}

/** The record as it can be stored. It is `submit` itself unless that is too large. */
export function fitted(submit: Submit): Submit {
  return isSmall(submit) || bytesIn(submit) <= MAX_BYTES ? submit : abridged(submit);
}

/** Whether the record is far from full. Only such a one may hold a body or a receipt inside itself. */
export function isSmall(submit: Submit): boolean {
  const { attempts, tenant = "", batch = "", ids } = submit;
  const { run, message } = ids ?? {};
  const idChars = tenant.length + batch.length + (message?.id.length ?? 0) +
    (run ? run.tenant.length + run.order.length + run.format.length + run.version.length : 0);
  return attempts.length <= 1 && chargesOf(submit).length <= SMALL.charges &&
    idChars <= SMALL.idChars;
}

function bytesIn(submit: Submit): number {
  return Buffer.byteLength(JSON.stringify(submit));
}

/** Drops the middle of the history, Sume's details, and what only tells the story of older sends. */
function abridged(submit: Submit): Submit {
  const last = latest(submit);
  const sends = last.sends.map((send, index, { length }) =>
    index === length - 1 ? send : { at: send.at, outcome: send.outcome, status: send.status }
  );
  const earlier = submit.attempts.slice(0, -1).map((attempt) => (
    { ...attempt, sends: [], deadline: null, charges: attempt.charges.map(bare) }
  ));
  return {
    ...submit,
    history: submit.history.toSpliced(1, Math.max(submit.history.length - ABRIDGED.history, 0)),
    attempts: [...earlier, { ...withFailure(last, brief), sends }],
  };
}

/** An earlier job keeps its result, but not the error with which it failed. */
function bare(charge: Charge): Charge {
  if (!charge.job) return charge;
  const { id, status, result, stale, unreadable } = charge.job;
  const kept = result && isDead(status) ? null : result;
  return { ...charge, job: { id, status, result: kept, stale, unreadable } };
}

function brief(failure: Failure): Failure {
  const { code, retryable, retry_after_seconds } = failure.error;
  const message = failure.error.message.slice(0, ABRIDGED.messageChars);
  // The sidecar's own details are short, apart from a tenant, which the record holds anyway.
  const details = failure.source === "once" && failure.error.details
    ? { ...failure.error.details, tenant: undefined }
    : undefined;
  return { ...failure, error: { code, message, retryable, retry_after_seconds, details } };
}
