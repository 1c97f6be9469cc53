// A record is one value in the store, and Sume's answer to a send must always fit in it. So nothing
// is begun unless its outcome has room, and what only helps a reader gives way when room runs out.
import { Buffer } from "node:buffer";
import { type Failure, type Refusal, refuse } from "../base/errors.ts";
import type { Bytes } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import type { Payload, Payloads } from "../store/payloads.ts";
import { SubmitRefusal } from "./call.ts";
import { type Common, jobOf, type Submit } from "./submit.ts";

/** KV's 64 KiB, less what the store wraps a value in. */
const MAX_BYTES = 65_000;
/** Entries that are not a send's own, such as those of jobs that failed at once, stop at this many. */
const MAX_CHARGES = 100;
/** The most that an attempt can add to an abridged record: its charge, job or error, sends and history. */
const ATTEMPT_BYTES = 9500;
/** The most that finding a job adds to an abridged record, and the most that a job's end adds. */
const FINDING_BYTES = 1200;
const ENDING_BYTES = 160;
/** A record within these bounds fits with every other part at its limit, so it is never measured. */
const SMALL = { charges: 3, idChars: 1000 };
const ABRIDGED = { history: 10, messageChars: 300 };

type Parts = Pick<Common, "earlier" | "charges" | "tenant" | "batch" | "ids">;

/** Whether a further attempt, or a further job, is sure to fit whatever Sume answers. */
export function hasRoom(submit: Submit): boolean {
  if (isSmall(submit)) return true;
  const unfound = submit.charges.filter(({ jobId }) => jobId === null).length;
  const jobs = [...submit.earlier.map(({ job }) => job), jobOf(submit)];
  const running = jobs.filter((job) => job && job.result === undefined).length;
  const toCome = ATTEMPT_BYTES + unfound * FINDING_BYTES + running * ENDING_BYTES;
  return bytesIn(abridged(submit)) + toCome <= MAX_BYTES;
}

/** Whether the record can take an entry for a job that no entry of its own is waiting for. */
export function hasRoomForCharge(submit: Submit): boolean {
  return submit.charges.length < MAX_CHARGES && hasRoom(submit);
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

/** Stores a body or a receipt. Only a small record may hold it inside itself. */
export function putFor(
  owner: Parts,
  payloads: Payloads,
  change: Change,
  bytes: Bytes,
): Payload | Promise<Payload> {
  return isSmall(owner) ? payloads.putInline(change, bytes) : payloads.put(change, bytes);
}

function isSmall({ earlier, charges, tenant = "", batch = "", ids }: Parts): boolean {
  const { run, message } = ids ?? {};
  const idChars = tenant.length + batch.length + (message?.id.length ?? 0) +
    (run ? run.tenant.length + run.order.length + run.format.length + run.version.length : 0);
  return earlier.length === 0 && charges.length <= SMALL.charges && idChars <= SMALL.idChars;
}

function bytesIn(submit: Submit): number {
  return Buffer.byteLength(JSON.stringify(submit));
}

/** Drops the middle of the history, older sends' request ids, older jobs' codes and Sume's details. */
function abridged(submit: Submit): Submit {
  const next = {
    ...submit,
    history: submit.history.toSpliced(1, Math.max(submit.history.length - ABRIDGED.history, 0)),
    earlier: submit.earlier.map((old) => (
      { ...old, job: old.job && { ...old.job, errorCode: undefined } }
    )),
    sends: submit.sends.map((send, index, { length }) =>
      index === length - 1 ? send : { at: send.at, outcome: send.outcome, status: send.status }
    ),
  };
  if (next.state === "accepted") return next;
  if (next.state !== "withdrawn") {
    return next.failure ? { ...next, failure: brief(next.failure) } : next;
  }
  return { ...next, held: next.held && { ...next.held, cause: brief(next.held.cause) } };
}

function brief(failure: Failure): Failure {
  const { code, retryable, retry_after_seconds } = failure.error;
  const message = failure.error.message.slice(0, ABRIDGED.messageChars);
  // The sidecar's own details are short, apart from a tenant, which the record holds anyway.
  const details = failure.source === "once"
    ? { ...failure.error.details, tenant: undefined }
    : undefined;
  return { ...failure, error: { code, message, retryable, retry_after_seconds, details } };
}
