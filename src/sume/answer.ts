import { type ErrorBody, type Failure, failure } from "../base/errors.ts";
import type { ReplyHeaders } from "../base/http.ts";
import { excessIn, isObject, type JsonObject, objectOf } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { type Bytes, toBytes } from "../base/text.ts";
import { MAX_WAIT_MS, secondsToMs } from "./waits.ts";

/** An HTTP answer from Sume. `json` is undefined if the body was cut off or is not JSON. */
export interface Reply {
  status: number;
  headers: ReplyHeaders;
  bytes: Bytes;
  text: string | null;
  json: unknown;
}

/** How one call to Sume ended: "unsent" is proof that nothing left, and "lost" is not. */
export type Answer = Reply | "unsent" | "lost";

export const JOB_STATUSES = ["queued", "processing", "completed", "failed", "canceled"] as const;
export type JobStatus = typeof JOB_STATUSES[number];

/** A job as one of Sume's answers shows it. */
export interface JobSighting {
  id: string;
  status: JobStatus;
}

/** What a job costs so far, in millionths of a dollar. Only `held` can still change. */
export interface Cost {
  state: "held" | "charged" | "refunded";
  /** Null if Sume gives no figure. */
  micros: number | null;
}

/** The other words that Sume's routes and clients use for a status. */
const STATUS_SYNONYMS = new Map<string, JobStatus>([
  ["in_queue", "queued"],
  ["in_progress", "processing"],
  ["cancelled", "canceled"],
  ["expired", "failed"],
]);

/** A stored error shares one 64 KiB value with the rest of its record. */
const MAX_ERROR_BYTES = 4096;
const MAX_MESSAGE_CHARS = 1000;
const MAX_NAME_CHARS = 255;
/** Printable ASCII that JSON need not escape, and not one or two dots, which no URL could hold. */
export const ID_PATTERN = /^(?!\.\.?$)[!#-\x5b\x5d-~]+$/;

export function isTerminal(status: JobStatus): boolean {
  return status !== "queued" && status !== "processing";
}

export function isDead(status: JobStatus): boolean {
  return status === "failed" || status === "canceled";
}

/**
 * The cost of a job of which Sume has shown all that it will, and no amount. A completed one costs
 * what its receipt held, and Sume refunds one that has failed or been canceled.
 */
export function usualCost(status: JobStatus): Cost | undefined {
  if (!isTerminal(status)) return undefined;
  return { state: isDead(status) ? "refunded" : "charged", micros: null };
}

/** A job or request id, or null if the value cannot be one. Ids become keys and URL segments. */
export function idOf(value: unknown): string | null {
  const id = Number.isSafeInteger(value) ? String(value) : value;
  return typeof id === "string" && id.length <= MAX_NAME_CHARS && ID_PATTERN.test(id) ? id : null;
}

export function statusOf(value: unknown): JobStatus | null {
  const name = typeof value === "string" ? value.toLowerCase() : "";
  return JOB_STATUSES.find((status) => status === name) ?? STATUS_SYNONYMS.get(name) ?? null;
}

/** The `data` member of a success, or the whole body where a route has no such member. */
export function dataOf(json: unknown): JsonObject {
  const body = objectOf(json);
  return isObject(body.data) ? body.data : body;
}

/** The job that a receipt names. Format runs and bulk queues may put its id in other places. */
export function jobInReceipt(json: unknown): JobSighting | null {
  const data = dataOf(json);
  const job = objectOf(data.job);
  // At the top level, `request_id` would name the HTTP call.
  const id = idOf(job.id) ?? idOf(data.id) ?? (data === json ? null : idOf(data.request_id));
  return id === null ? null : { id, status: statusOf(job.status ?? data.status) ?? "queued" };
}

export function isHit(json: unknown): boolean {
  return dataOf(json).idempotency_hit === true || objectOf(json).idempotency_hit === true;
}

export function errorOf(answer: Answer): JsonObject {
  return typeof answer === "string" ? {} : objectOf(objectOf(answer.json).error);
}

/** Whether the answer is an error in Sume's envelope, which always has a code and a message. */
export function isSumeError(answer: Answer): boolean {
  const { code, message } = errorOf(answer);
  return typeof code === "string" && typeof message === "string";
}

/** Whether a body holds an error and no job. A failed job has an `error` member too. */
export function holdsOnlyAnError(json: unknown): boolean {
  const { error, data, job, id, job_id } = objectOf(json);
  return Boolean(error) && !data && !job && !id && !job_id;
}

export function requestIdOf(answer: Answer): string | null {
  if (typeof answer === "string") return null;
  return idOf(answer.headers.get("x-sume-request-id")) ?? idOf(errorOf(answer).request_id);
}

/** A refusal that is not in Sume's envelope, as an error for the caller. */
export function foreignFailure({ status }: Reply): Failure {
  return unreachable(
    `A ${status} came back that is not one of Sume's errors, so a gateway or proxy may have ` +
      "answered in Sume's place. If this lasts, check ONCE_UPSTREAM_URL and the path.",
    { upstream_status: status },
  );
}

/** An answer that is not a success, as an error of bounded size. */
export function failureInAnswer(answer: Answer): Failure {
  if (answer === "unsent") return unreachable("Sume could not be reached.");
  if (answer === "lost") return unreachable("Sume's answer did not arrive.");
  const { status } = answer;
  if (status < 300) return unreachable(`Sume's ${status} was cut off or was not JSON.`);
  if (status < 400 || status > 599) {
    return failure("sume_redirected", `Sume answered ${status}. Check ONCE_UPSTREAM_URL.`);
  }
  const given = errorOf(answer);
  const { code, message, retryable } = given;
  const seconds = secondsToMs(given.retry_after_seconds) / 1000;
  const error: ErrorBody = {
    ...given,
    code: typeof code === "string" && /^[ !#-[\]-~]{1,64}$/.test(code) ? code : `http_${status}`,
    message: typeof message === "string" && message !== ""
      ? message.slice(0, MAX_MESSAGE_CHARS)
      : `Sume answered ${status} and gave no reason.`,
    retryable: typeof retryable === "boolean" ? retryable : undefined,
    retry_after_seconds: seconds >= 0 ? Math.min(seconds, MAX_WAIT_MS / 1000) : undefined,
    details: isObject(given.details) ? given.details : undefined,
    request_id: requestIdOf(answer) ?? undefined,
  };
  return { status, source: "sume", error: fits(error) ? error : abridged(error) };
}

function unreachable(what: string, details?: JsonObject): Failure {
  return failure("sume_unreachable", `${what} Repeat the same call later.`, details);
}

/** Whether a value from Sume is short and shallow enough to be stored and written out again. */
export function fits(value: unknown, maxBytes = MAX_ERROR_BYTES): boolean {
  try {
    const json = JSON.stringify(value ?? null);
    return toBytes(json).length <= maxBytes && !excessIn(json, LIMITS.jsonDepth);
  } catch {
    return false; // Nested too deep to write out.
  }
}

/** An error can hold the failed job, and so the whole request. Its short members are kept. */
function abridged({ code, message, request_id, details, ...rest }: ErrorBody): ErrorBody {
  const short = (object: unknown): JsonObject =>
    Object.fromEntries(
      Object.entries(objectOf(object)).filter((member) => fits(member, 300)).slice(0, 8),
    );
  const job = details?.job ? { job: short(details.job) } : {};
  return { ...short(rest), code, message, request_id, details: { ...short(details), ...job } };
}
