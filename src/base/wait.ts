import { CLOCK_SLACK_MS } from "./clock.ts";

/** A stored wait. It keeps its start, so that one which a fast clock wrote can be told apart. */
export interface Wait {
  from: number;
  forMs: number;
}

/** When the wait ends. One that begins in the future was written under a faster clock, and is over. */
export function endOf({ from, forMs }: Wait, now: number): number {
  return from > now + CLOCK_SLACK_MS ? now : from + forMs;
}
