import { failure } from "../base/errors.ts";
import type { Blocker } from "../scheduler/rate_limiter.ts";
import type { Doubt, InDoubt, ParkReason, Queued } from "./submit.ts";

export interface DecisionContext {
  now: number;
  keyWindowMs: number;
  credential: string;
}

export type Step =
  | { kind: "withdraw"; held: Blocker }
  | { kind: "look_up"; reason: ParkReason }
  /** Send once `dueAt` has come and the limiter allows, but only before `before`. */
  | { kind: "send"; before: number };

/** A caller that has just timed out may still be retrying; after this long it has gone. */
const GRACE_MS = 5 * 60_000;
const MAX_DOUBT_STREAK = 10;

const NO_TURN = failure(
  "sume_unreachable",
  "The wait ended before the request could be sent. Nothing was created; repeat the same call.",
);

/**
 * What to do with a submit that has no send under way. The stored record alone decides, so
 * recovery after a crash is this same path.
 */
export function nextStep(
  submit: Queued | InDoubt,
  world: DecisionContext,
  hold: Blocker | null,
): Step {
  const { now } = world;
  const deadline = submit.deadline ?? Infinity;

  if (submit.state === "queued") {
    const own = { until: submit.dueAt, cause: submit.failure ?? hold?.cause ?? NO_TURN };
    const held = hold && hold.until > own.until ? hold : own;
    // An app that gave up, or went to another provider, must not be charged later.
    if (now >= deadline || held.until > deadline) return { kind: "withdraw", held };
    return { kind: "send", before: deadline };
  }

  const doubt = submit.doubt!;
  const reason = reasonToStop(submit, deadline, now) ?? whyKeyIsUnsafe(doubt, world);
  if (reason) return { kind: "look_up", reason };
  return { kind: "send", before: Math.min(doubt.since + world.keyWindowMs, deadline + GRACE_MS) };
}

/** Why Sume might not know the key any more, so that a resend could be a second job. */
export function whyKeyIsUnsafe(doubt: Doubt, world: DecisionContext): ParkReason | null {
  if (world.now >= doubt.since + world.keyWindowMs) return "key_window_passed";
  return doubt.credential === world.credential ? null : "sume_key_changed";
}

function reasonToStop(submit: InDoubt, deadline: number, now: number): ParkReason | null {
  if (submit.stop) return submit.stop === "refusal" ? "refused_after_doubt" : "withdrawal_asked";
  if (submit.doubt!.streak >= MAX_DOUBT_STREAK) return "too_many_doubts";
  return now >= deadline + GRACE_MS ? "deadline_passed" : null;
}
