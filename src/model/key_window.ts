// Sume remembers a key for a limited time, the key window. A resend after it could be a second job.
import { CLOCK_SLACK_MS } from "../base/clock.ts";
import type { Doubt, ParkReason, Stamp } from "./submit.ts";

/** What the pure decisions need to know of the present. */
export interface Present extends Stamp {
  /** The latest that the time can be on this machine. */
  latest: number;
  /** Whether Sume has answered this process. Until then nothing can show that the clock is wrong. */
  hasHeardSume: boolean;
  keyWindowMs: number;
}

export function stampOf({ owner, at, monotonic, sumeAt, credential }: Stamp): Stamp {
  return { owner, at, monotonic, sumeAt, credential };
}

/** How much of the key window is left. None is, if the doubt's age cannot be told. */
export function keyWindowLeftMs({ since }: Doubt, present: Present): number {
  return present.keyWindowMs - ageOf(since, present);
}

/** Why Sume might not know the key any more, or null if it still does. */
export function whyKeyIsUnsafe(doubt: Doubt, present: Present): ParkReason | null {
  if (keyWindowLeftMs(doubt, present) <= 0) return "key_window_passed";
  return doubt.since.credential === present.credential ? null : "sume_key_changed";
}

/** The age by whichever clock says that most time has passed, or Infinity if none can be trusted. */
function ageOf(then: Stamp, present: Present): number {
  const here = present.latest - then.at;
  const atSume = then.sumeAt !== null && present.sumeAt !== null
    ? present.sumeAt - then.sumeAt
    : null;
  if (then.owner === present.owner) {
    return Math.max(here, atSume ?? 0, present.monotonic - then.monotonic);
  }
  if (atSume !== null) return Math.max(here, atSume);
  // Another process's time can be trusted only if it knew Sume's, and this clock has not gone back.
  return then.sumeAt === null || then.at > present.at + CLOCK_SLACK_MS ? Infinity : here;
}
