import assert from "node:assert";
import { failure } from "../base/errors.ts";
import { type DecisionContext, keyWindowLeftMs, whyKeyIsUnsafe } from "./key_window.ts";
import { type Held, type InDoubt, isDue, type Open, type ParkReason } from "./submit.ts";

export type Step =
  | { kind: "withdraw"; held: Held }
  | { kind: "look_up"; reason: ParkReason }
  /** Send once `dueAt` has come and the rate limiter allows, but only before `before`. */
  | { kind: "send"; before: number };

/** A caller that was told to repeat its call may still be doing so. After this long it has gone. */
const GRACE_MS = 5 * 60_000;
const MAX_DOUBT_STREAK = 10;

const NO_TURN = failure(
  "sume_unreachable",
  "The wait ended before the request could be sent. Nothing was created; repeat the same call.",
);

/**
 * What to do with a submit that has no send under way. The stored record alone decides, so
 * recovery after a crash is this same path. `blocker` is what holds all such sends back just now.
 */
export function nextStep(submit: Open, context: DecisionContext, blocker: Held | null): Step {
  const { now } = context;
  const deadline = submit.deadline ?? Infinity;

  if (submit.state === "queued") {
    const cause = submit.failure ?? blocker?.cause ?? NO_TURN;
    const own = { until: isDue(submit, now) ? Math.min(submit.dueAt, now) : submit.dueAt, cause };
    const held = blocker && blocker.until > own.until ? blocker : own;
    const isUnwanted = deadline < Infinity && submit.waiters.length === 0;
    // An app that gave up, or went to another provider, must not be charged later.
    if (isUnwanted || now >= deadline || held.until > deadline) {
      return { kind: "withdraw", held: withKnownEnd(held, now) };
    }
    return { kind: "send", before: deadline };
  }

  const { doubt } = submit;
  assert(doubt, "A submit in doubt with no send under way knows its doubt");
  const reason = reasonToStop(submit, deadline, now) ?? whyKeyIsUnsafe(doubt, context);
  if (reason) return { kind: "look_up", reason };
  return {
    kind: "send",
    before: Math.min(now + keyWindowLeftMs(doubt, context), deadline + GRACE_MS),
  };
}

function reasonToStop(submit: InDoubt, deadline: number, now: number): ParkReason | null {
  if (submit.stopped) return "withdrawal_asked";
  if (submit.halt) return submit.halt === "refused" ? "refused_after_doubt" : "caller_left";
  if ((submit.doubt?.streak ?? 0) >= MAX_DOUBT_STREAK) return "too_many_doubts";
  return now >= deadline + GRACE_MS ? "deadline_passed" : null;
}

/** A pause with no known end says in its error when to try again. */
function withKnownEnd({ cause, until }: Held, now: number): Held {
  const retryAt = now + (cause.error.retry_after_seconds ?? 1) * 1000;
  return { cause, until: until === Infinity ? retryAt : until };
}
