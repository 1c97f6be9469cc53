// Sume remembers a key for a limited time, the key window. A resend after it could be a second job.
import { CLOCK_SLACK_MS } from "../base/clock.ts";
import type { Context } from "../base/context.ts";
import type { Doubt, ParkReason, Sending } from "./submit.ts";

/** What the pure decisions need to know of the present. */
export interface DecisionContext {
  now: number;
  /** The latest that the time can be on this machine. */
  latest: number;
  /** The time at Sume, if one of its answers has shown it. */
  sumeNow: number | null;
  /** This process, and how far its clock was ahead before it knew Sume's time. */
  owner: string;
  firstAheadMs: number;
  keyWindowMs: number;
  /** A short salted hash of the Sume key in use. */
  credential: string;
}

export type Decide = () => DecisionContext;

export function decisionContexts(
  { clock }: Context,
  keyWindowMs: number,
  { owner, credential }: Pick<DecisionContext, "owner" | "credential">,
): Decide {
  return () => ({
    now: clock.now(),
    latest: clock.latest(),
    sumeNow: clock.sumeNow(),
    owner,
    firstAheadMs: clock.firstAheadMs,
    keyWindowMs,
    credential,
  });
}

/** The doubt whose key window begins with this send. */
export function doubtFrom(
  { owner, at, sumeAt, fromFormat1, credential }: Omit<Sending, "serial">,
): Doubt {
  const datedBy = sumeAt === undefined && !fromFormat1 ? owner : undefined;
  return { since: at, sumeSince: sumeAt, datedBy, credential, streak: 0 };
}

/** How much of the key window is left, by whichever clock says that most of it has gone. */
export function keyWindowLeftMs(doubt: Doubt, context: DecisionContext): number {
  if (isAgeUnknown(doubt, context)) return 0;
  const { latest, sumeNow, keyWindowMs } = context;
  const ageAtSume = sumeNow === null ? 0 : sumeNow - (sumeSinceOf(doubt, context) ?? doubt.since);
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
  const sumeSince = sumeSinceOf(doubt, context) ?? doubt.since + Math.min(sumeNow - now, 0);
  return { ...doubt, sumeSince: Math.floor(sumeSince), datedBy: undefined };
}

/** The doubt's start by Sume's clock, if that was noted or this process can work it out. */
function sumeSinceOf(doubt: Doubt, context: DecisionContext): number | undefined {
  const canTell = doubt.datedBy === context.owner && context.sumeNow !== null;
  return doubt.sumeSince ?? (canTell ? doubt.since - context.firstAheadMs : undefined);
}

/**
 * Whether the doubt was dated by another process's clock that may have been fast, or this clock has
 * gone back past its start with no word from Sume's to go by.
 */
function isAgeUnknown(doubt: Doubt, context: DecisionContext): boolean {
  const { now, sumeNow, owner } = context;
  if (doubt.ageUnknown || (doubt.datedBy ?? owner) !== owner) return true;
  const sumeCanTell = sumeSinceOf(doubt, context) !== undefined && sumeNow !== null;
  return doubt.since > now + CLOCK_SLACK_MS && !sumeCanTell;
}
