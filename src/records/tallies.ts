// The counts and sums that change in the same commit as a record.
import { chargesOf, costOf, jobsOf } from "../model/charges.ts";
import { codeOf, JOB_UNREADABLE, outcomeOf } from "../model/outcome.ts";
import { problemOf } from "../model/problem.ts";
import { latest, type Submit } from "../model/submit.ts";
import type { Amounts, Change, Key } from "../store/change.ts";
import { isTerminal } from "../sume/answer.ts";
import { KEYS } from "./indexes.ts";

/** `Store.count` has each state's name, and these. */
export const RUNNING_JOBS = "running";
/** Those of the running jobs that were last seen past Sume's queue. */
export const PROCESSING_JOBS = "processing";

export function addToCounts(change: Change, before: Submit | null, after: Submit): void {
  const [old, state] = [before && latest(before).state, latest(after).state];
  if (old !== state) {
    change.count(state, 1);
    if (old) change.count(old, -1);
  }
  const running = runningJobs(after) - (before ? runningJobs(before) : 0);
  if (running !== 0) change.count(RUNNING_JOBS, running);
  const processing = processingJobs(after) - (before ? processingJobs(before) : 0);
  if (processing !== 0) change.count(PROCESSING_JOBS, processing);
  const [was, is] = [before !== null && hasUnreadableJob(before), hasUnreadableJob(after)];
  if (was !== is) change.count(JOB_UNREADABLE, is ? 1 : -1);
  const [had, has] = [before ? problemOf(before) : undefined, problemOf(after)];
  if (had !== has) {
    if (had) change.addTo([...KEYS.problems, had], { submits: -1 });
    if (has) change.addTo([...KEYS.problems, has], { submits: 1 });
  }
}

/**
 * A batch's total has a count for each outcome, `held`, `charged` and `refunded` in micros, and a
 * count of the submits whose cost is `unknown`.
 */
export function addToBatch(change: Change, key: Key, before: Submit | null, after: Submit): void {
  const amounts: Amounts = {};
  const add = (submit: Submit, sign: number): void => {
    const outcome = outcomeOf(submit);
    amounts[outcome] = (amounts[outcome] ?? 0) + sign;
    if (!costOf(submit).isKnown) amounts.unknown = (amounts.unknown ?? 0) + sign;
    for (const { state, micros } of chargesOf(submit)) {
      const field = state === "possible" ? "held" : state;
      amounts[field] = (amounts[field] ?? 0) + sign * (micros ?? 0);
    }
  };
  if (before?.batch !== undefined) add(before, -1);
  add(after, 1);
  if (Object.values(amounts).some((amount) => amount !== 0)) change.addTo(key, amounts);
}

/** Jobs that take up room at Sume, as far as the sidecar can tell. */
export function runningJobs(submit: Submit): number {
  return jobsOf(submit).filter((job) => !isTerminal(job.status) && !job.unreadable && !job.stale)
    .length;
}

function processingJobs(submit: Submit): number {
  return jobsOf(submit).filter((job) =>
    job.status === "processing" && !job.unreadable && !job.stale
  ).length;
}

function hasUnreadableJob(submit: Submit): boolean {
  return codeOf(submit) === JOB_UNREADABLE;
}
