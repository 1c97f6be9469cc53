import type { Failure } from "../base/errors.ts";
import { objectOf } from "../base/json.ts";
import {
  type Answer,
  errorOf,
  failureInAnswer,
  idOf,
  isDead,
  type JobSighting,
  type Reply,
  statusOf,
} from "./answer.ts";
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
  /** The key's own failed job. It proves that no live one exists. */
  failedJob?: JobSighting;
}

/** What Sume's codes mean where an answer does not say: [retryable, creates nothing]. */
const KNOWN_CODES = new Map<unknown, [boolean, boolean]>([
  ["invalid_request", [false, true]],
  ["model_not_found", [false, true]],
  ["payload_too_large", [false, true]],
  ["unauthorized", [false, true]],
  ["insufficient_scope", [false, true]],
  ["insufficient_funds", [false, true]],
  ["api_key_spend_limit_exceeded", [false, true]],
  ["idempotency_conflict", [false, true]],
  ["rate_limited", [true, true]],
  ["queue_full", [true, true]],
  ["provider_capacity_exceeded", [true, true]],
  ["provider_not_configured", [false, true]],
  ["job_not_completed", [true, false]],
  ["internal_error", [true, false]],
  ["database_busy", [true, false]],
  ["deploy_draining", [true, false]],
  ["overloaded", [true, false]],
]);

/** Whether Sume may go on refusing the key after the cause is gone, as it may after a top-up. */
export function spendsKey({ status, error }: Failure): boolean {
  return status === 402 || error.code === "api_key_spend_limit_exceeded";
}

/** Decides what an answer means. The first rule that matches wins. */
export function judge(answer: Answer, now: number): Verdict {
  const reply = typeof answer === "string" ? null : answer;
  const status = reply?.status ?? 0;

  // The status alone proves nothing about a replay, so every whole 2xx is one success.
  if (reply && status >= 200 && status < 300 && (reply.json !== undefined || status === 204)) {
    return { kind: "accepted", reply };
  }

  const error = errorOf(answer);
  const details = objectOf(error.details);
  const failure = failureInAnswer(answer);
  const waitMs = reply &&
    askedWaitMs(reply.headers.get("retry-after"), error.retry_after_seconds, now);
  const [usuallyRetryable, createsNothing = false] = KNOWN_CODES.get(error.code) ?? [];
  const retryable = typeof error.retryable === "boolean" ? error.retryable : usuallyRetryable;
  const setback = (kind: Setback["kind"], doubt: boolean): Setback => (
    { kind, failure, doubt, waitMs }
  );

  // The connection was never made.
  if (answer === "unsent") return setback("retry", false);

  // Nothing here says what Sume did: a reset, a cut 2xx, a redirect, a gateway's error page.
  if (status < 400 || (retryable === undefined && (status === 408 || status >= 500))) {
    return setback("retry", true);
  }

  // Sume limits before it works, and the limit binds every caller.
  if (status === 429) {
    const scope = details.scope === "read" || details.scope === "write" ? details.scope : "own";
    const pause = error.code === "queue_full" ? "queue_full" : scope;
    return { ...setback(retryable === false ? "rejected" : "retry", false), pause };
  }

  if (retryable) return setback("retry", !createsNothing);

  if (status >= 500) {
    const job = objectOf(details.job);
    const [id, jobStatus] = [idOf(job.id), statusOf(job.status ?? "failed")];
    if (id !== null && jobStatus !== null && isDead(jobStatus)) {
      return { ...setback("rejected", false), failedJob: { id, status: jobStatus } };
    }
    return createsNothing ? setback("rejected", false) : setback("look_up", true);
  }

  // A bad key or an empty balance would refuse the whole backlog the same way.
  const aboutAccount = status === 401 || spendsKey(failure);
  return { ...setback("rejected", false), pause: aboutAccount ? "account" : undefined };
}
