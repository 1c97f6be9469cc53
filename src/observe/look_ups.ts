import type { Context } from "../base/context.ts";
import { withAttempt } from "../model/attempts.ts";
import { attemptsToSeek } from "../model/charges.ts";
import { latest } from "../model/submit.ts";
import { FIRST_SEARCH_MS, LONGEST_DELAY_MS } from "../records/follow_ups.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Scan } from "./scan.ts";

/** A job that the list has not shown after this many looks, which take over an hour, is not coming. */
const TRIES_THAT_SETTLE = 10;
/** While the list cannot be read, it is tried this often. */
const UNREADABLE_RETRY_MS = 60_000;

/** Keeps looking up the jobs that parked and abandoned attempts may have. */
export function keepLookingUp({ runtime }: Context, records: SubmitRepository, scan: Scan): void {
  records.followUps.searches.start(async (id, { tries }) => {
    const sought = await records.get(id);
    if (attemptsToSeek(sought).length === 0) return null;
    const lookUp = await scan.lookUp(sought, "poll");
    const submit = await records.update(id, (current) => {
      const attempt = latest(current);
      const isNews = attempt.state === "parked" && attempt.lookUp !== lookUp;
      return isNews ? withAttempt(current, { ...attempt, lookUp }) : current;
    });
    const backOffMs = FIRST_SEARCH_MS * 2 ** (tries + 1);
    if (lookUp === "unreadable") {
      const at = runtime.now() + Math.min(backOffMs, UNREADABLE_RETRY_MS);
      return { at, value: { tries: Math.max(tries, 1) } };
    }
    if (attemptsToSeek(submit).length === 0 || tries + 1 >= TRIES_THAT_SETTLE) return null;
    return {
      at: runtime.now() + Math.min(backOffMs, LONGEST_DELAY_MS),
      value: { tries: tries + 1 },
    };
  });
}
