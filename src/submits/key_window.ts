// Sume remembers a key for a limited time, the key window. A resend after it could be a second job.
import { CLOCK_SLACK_MS } from "../base/clock.ts";
import type { Context } from "../base/context.ts";
import type { Doubt, ParkReason } from "./submit.ts";

/** What the pure decisions need to know of the present. */
export interface DecisionContext {
  now: number;
  /** The latest that the time can be on this machine. */
  latest: number;
  /** The time at Sume, if one of its answers has shown it. */
  sumeNow: number | null;
  keyWindowMs: number;
  /** A short salted hash of the Sume key in use. */
  credential: string;
}

export type Decide = () => DecisionContext;

export function decisionContexts(
  { clock }: Context,
  keyWindowMs: number,
  credential: string,
): Decide {
  return () => ({
    now: clock.now(),
    latest: clock.latest(),
    sumeNow: clock.sumeNow(),
    keyWindowMs,
    credential,
  });
}

/** How much of the key window is left, by whichever clock says that most of it has gone. */
export function keyWindowLeftMs(doubt: Doubt, context: DecisionContext): number {
  if (isAgeUnknown(doubt, context)) return 0;
  const { latest, sumeNow, keyWindowMs } = context;
  const ageAtSume = sumeNow === null ? 0 : sumeNow - (doubt.sumeSince ?? doubt.since);
  return keyWindowMs - Math.max(latest - doubt.since, ageAtSume);
}

/** Why Sume might not know the key any more, or null if it still does. */
export function whyKeyIsUnsafe(doubt: Doubt, context: DecisionContext): ParkReason | null {
  if (keyWindowLeftMs(doubt, context) <= 0) return "key_window_passed";
  return doubt.credential === context.credential ? null : "sume_key_changed";
}

/** Keeps what the clocks show now, so that no later step of this machine's can widen the window. */
export function withClockNoted(doubt: Doubt, context: DecisionContext): Doubt {
  if (doubt.ageUnknown || doubt.sumeSince !== undefined) return doubt;
  if (isAgeUnknown(doubt, context)) return { ...doubt, ageUnknown: true };
  const { now, sumeNow } = context;
  if (sumeNow === null) return doubt;
  // A clock that is slow now may have been right then, so it never makes the doubt younger.
  return { ...doubt, sumeSince: Math.floor(doubt.since + Math.min(sumeNow - now, 0)) };
}

/** Whether the clock has gone back past the doubt's start, with no word from Sume's to go by. */
function isAgeUnknown(doubt: Doubt, { now, sumeNow }: DecisionContext): boolean {
  const sumeCanTell = doubt.sumeSince !== undefined && sumeNow !== null;
  return doubt.ageUnknown ?? (doubt.since > now + CLOCK_SLACK_MS && !sumeCanTell);
}
