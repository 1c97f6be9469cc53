import { failure } from "../base/errors.ts";
import { endOf } from "../base/wait.ts";
import type { Held, Queued } from "./submit.ts";

const NO_TURN = failure(
  "sume_unreachable",
  "The wait ended before the request could be sent. Nothing was created; repeat the same call.",
);

/**
 * What has kept a queued attempt from being sent while its callers waited, or null if it may still
 * go in time. An app that gave up, or went to another provider, must not be charged later. `hold`
 * is what holds all such sends back just now.
 */
export function whyLapsed(attempt: Queued, now: number, hold: Held | null): Held | null {
  const { deadline, waiters, due } = attempt;
  if (deadline === null) return null;
  const own = {
    until: Math.floor(endOf(due, now)),
    cause: attempt.failure ?? hold?.cause ?? NO_TURN,
  };
  const { cause, until } = hold && hold.until > own.until ? hold : own;
  if (waiters.length > 0 && now < deadline && until <= deadline) return null;
  // A pause with no known end says in its error when to try again.
  const retryAt = now + (cause.error.retry_after_seconds ?? 1) * 1000;
  return { cause, until: until === Infinity ? retryAt : until };
}
