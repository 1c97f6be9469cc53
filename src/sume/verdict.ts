import type { Failure } from "../base/errors.ts";
import { type JsonObject, objectOf } from "../base/json.ts";
import {
  type Answer,
  errorOf,
  failureInAnswer,
  foreignFailure,
  holdsOnlyAnError,
  idOf,
  isDead,
  isSumeError,
  type JobSighting,
  type Reply,
  statusOf,
} from "./answer.ts";
import { ERROR_CODES, isQueueFull } from "./error_codes.ts";
import { askedWaitMs } from "./waits.ts";

/** What an answer means for the request that got it. */
export type Verdict = { kind: "accepted"; reply: Reply } | Setback;

export interface Setback {
  /** Send again; stop, since Sume refused; or stop and search for a job that may exist. */
  kind: "retry" | "rejected" | "look_up";
  failure: Failure;
  /** Whether this send may have created a job. */
  doubt: boolean;
  /** How long Sume asked to be left alone, if it did. */
  waitMs: number | null;
  /** The pause that the answer begins; "own" is that of the refused request, read or write. */
  pause?: "read" | "write" | "own" | "queue_full" | "account";
  /** The pause does the waiting, so the submit keeps its place in the queue and counts no failure. */
  waitsForPause?: true;
  /** The refusal is not in Sume's envelope, so something on the way to Sume may have made it. */
  foreign?: true;
  /** The key's own failed job. It proves that no live one exists. */
  failedJob?: JobSighting;
}

const SEND_AGAIN = { kind: "retry", doubt: false } as const;
const SEND_AGAIN_IN_DOUBT = { kind: "retry", doubt: true } as const;
const SEND_AFTER_PAUSE = { ...SEND_AGAIN, waitsForPause: true } as const;
const REJECT = { kind: "rejected", doubt: false } as const;
const LOOK_UP = { kind: "look_up", doubt: true } as const;

/** A timeout, and nginx's "client closed request": the work may have gone on behind either. */
const GAVE_UP_STATUSES = [408, 499];
/** The body, the URL or the headers are too large. That stays true, whoever says it. */
const TOO_LARGE_STATUSES = [413, 414, 431];

/** Whether Sume may go on refusing the key after the cause is gone, as it may after a top-up. */
export function spendsKey({ status, error }: Failure): boolean {
  return status === 402 || error.code === "api_key_spend_limit_exceeded";
}

/** Decides what an answer means. The first rule that matches wins. */
export function judge(answer: Answer, now: number): Verdict {
  // No answer came. Only a connection that was never made proves that nothing was created.
  if (typeof answer === "string") {
    const outcome = answer === "lost" ? SEND_AGAIN_IN_DOUBT : SEND_AGAIN;
    return { ...outcome, failure: failureInAnswer(answer), waitMs: null };
  }

  // The status alone proves nothing about a replay, so every whole 2xx is one success.
  const reply = withStatusOfItsError(answer);
  const { status } = reply;
  if (isSuccess(status) && (reply.json !== undefined || status === 204)) {
    return { kind: "accepted", reply };
  }

  const fromSume = isSumeError(reply);
  const error = fromSume ? errorOf(reply) : {};
  const details = objectOf(error.details);
  const meaning = ERROR_CODES.get(error.code);
  const retryable = typeof error.retryable === "boolean" ? error.retryable : meaning?.retryable;
  const failure = failureInAnswer(reply);
  const waitMs = askedWaitMs(reply.headers.get("retry-after"), error.retry_after_seconds, now);
  const facts = { failure, waitMs };

  // Nothing here says what Sume did: a cut 2xx, a redirect, a gateway's error page.
  const isServerError = status >= 500 || GAVE_UP_STATUSES.includes(status);
  if (status < 400 || (isServerError && retryable === undefined)) {
    return { ...facts, ...SEND_AGAIN_IN_DOUBT };
  }

  // A full queue has room again when a job ends, whatever the error's flag says.
  if (fromSume && isQueueFull(failure)) {
    return { ...facts, ...SEND_AFTER_PAUSE, pause: "queue_full" };
  }

  // A rate limit comes before any work and binds every caller, whether it is Sume's or a gateway's.
  if (status === 429) {
    const pause = details.scope === "read" || details.scope === "write" ? details.scope : "own";
    if (retryable === false) return { ...facts, ...REJECT, pause };
    // A pause of reads would not keep a refused write waiting.
    return { ...facts, ...(pause === "read" ? SEND_AGAIN : SEND_AFTER_PAUSE), pause };
  }

  // Only Sume can give Sume's verdict.
  if (!fromSume && !TOO_LARGE_STATUSES.includes(status)) {
    return { ...SEND_AGAIN, failure: foreignFailure(reply), waitMs, foreign: true };
  }

  // A 401 is about the sidecar's key, and says nothing about this request.
  if (status === 401) return { ...facts, ...SEND_AFTER_PAUSE, pause: "account" };

  // An empty balance would spend the key of every other request in the same way.
  if (spendsKey(failure)) return { ...facts, ...REJECT, pause: "account" };

  const job = jobInError(details);
  const createdNothing = meaning?.createsNothing === true && (!job || isDead(job.status));
  if (retryable) return { ...facts, ...(createdNothing ? SEND_AGAIN : SEND_AGAIN_IN_DOUBT) };

  // A final 5xx is a rejection only if no live job can exist.
  if (status >= 500) {
    if (job && isDead(job.status)) return { ...facts, ...REJECT, failedJob: job };
    return { ...facts, ...(createdNothing ? REJECT : LOOK_UP) };
  }

  return { ...facts, ...REJECT };
}

function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}

/** A 2xx that holds only an error is given the error's usual status, or 502 if none is known. */
function withStatusOfItsError(reply: Reply): Reply {
  if (!isSuccess(reply.status) || !holdsOnlyAnError(reply.json)) return reply;
  const meaning = isSumeError(reply) ? ERROR_CODES.get(errorOf(reply).code) : undefined;
  return { ...reply, status: meaning?.status ?? 502 };
}

/** The job that an error names. A status that is not understood counts as a live one. */
export function jobInError(details: JsonObject): JobSighting | null {
  const job = objectOf(details.job);
  const id = idOf(job.id);
  return id === null ? null : { id, status: statusOf(job.status ?? "failed") ?? "queued" };
}
