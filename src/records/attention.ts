// The submits that need a person, and putting aside those that a person has seen.
import pMap from "p-map";
import { draining } from "../base/errors.ts";
import { withAttempt } from "../model/attempts.ts";
import { problemOf } from "../model/problem.ts";
import { latest, type Submit } from "../model/submit.ts";
import { KEYS } from "./indexes.ts";
import { eachPage, listSubmits } from "./listing.ts";
import type { SubmitRepository } from "./repository.ts";

/** The submits that have one problem. */
export interface ProblemGroup {
  problem: string;
  count: number;
  newest: Submit;
}

/** Far more causes than Sume has error codes. */
const MOST_CAUSES = 1000;
const DISMISSALS_AT_ONCE = 128;

/** The `limit` commonest problems, and how many causes there are in all. */
export async function problemGroups(
  records: SubmitRepository,
  limit: number,
): Promise<{ groups: ProblemGroup[]; causes: number }> {
  const rows = await records.store.totals.list({ prefix: KEYS.problems, limit: MOST_CAUSES });
  const counted = rows
    .map(({ key, value }) => ({ problem: String(key.at(-1)), count: value.submits ?? 0 }))
    .filter(({ count }) => count > 0)
    .sort((a, b) => b.count - a.count);
  const groups = await pMap(counted.slice(0, limit), async ({ problem, count }) => {
    const { submits } = await listSubmits(records, { problem, limit: 1 });
    return submits.map((newest) => ({ problem, count, newest }));
  });
  return { groups: groups.flat(), causes: counted.length };
}

export async function countProblem({ store }: SubmitRepository, problem: string): Promise<number> {
  return (await store.totals.get([...KEYS.problems, problem])).submits ?? 0;
}

/** Dismisses the problem that `seen` has. A later attempt's, or another problem, is left standing. */
export function dismiss(records: SubmitRepository, seen: Submit): Promise<Submit> {
  if (records.store.context.tasks.stopping) throw draining();
  const problem = problemOf(seen);
  return records.update(seen.id, (current) => {
    const attempt = latest(current);
    const isSame = attempt.number === latest(seen).number && problemOf(current) === problem;
    return problem !== undefined && isSame
      ? withAttempt(current, { ...attempt, dismissed: true })
      : current;
  });
}

/** Dismisses every submit that has the problem, and returns how many. */
export async function dismissAll(records: SubmitRepository, problem: string): Promise<number> {
  let count = 0;
  for await (const page of eachPage(records, { problem })) {
    const after = await pMap(page, (seen) => dismiss(records, seen), {
      concurrency: DISMISSALS_AT_ONCE,
    });
    count += after.filter((submit) => latest(submit).dismissed).length;
  }
  return count;
}
