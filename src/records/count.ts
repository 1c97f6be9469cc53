import { FACET_NAMES, type Filter } from "../model/filter.ts";
import { OUTCOMES } from "../model/outcome.ts";
import { STATES } from "../model/submit.ts";
import type { Range } from "../store/reader.ts";
import { countProblem } from "./attention.ts";
import { KEYS } from "./indexes.ts";
import { batchKey, type SubmitRepository } from "./repository.ts";

/** If it is not exact, there are more than `count`. */
export interface Count {
  count: number;
  isExact: boolean;
}

/** Where no total is kept, the rows of an index are counted up to this many. */
const MOST_COUNTED = 1000;

/** How many submits match, or null if only reading all of them could tell. */
export async function countSubmits(
  records: SubmitRepository,
  filter: Filter,
): Promise<Count | null> {
  const { store } = records;
  const { state, problem, batch } = filter;
  const exactly = (...counts: number[]): Count => ({
    count: counts.reduce((sum, count) => sum + count),
    isExact: true,
  });
  const given = Object.values(filter).filter((value) => value !== undefined).length;
  if (given === 0) return exactly(...STATES.map((each) => store.count(each)));
  if (given > 1) return null;
  if (state !== undefined) return exactly(store.count(state));
  if (problem !== undefined) return exactly(await countProblem(records, problem));
  if (batch !== undefined) {
    const total = await store.totals.get(batchKey(batch));
    return exactly(...OUTCOMES.map((outcome) => total[outcome] ?? 0));
  }
  for (const facet of FACET_NAMES) {
    const value = filter[facet];
    if (value !== undefined) {
      return await countRows(records, { prefix: KEYS.byFacet(facet, value) });
    }
  }
  return null;
}

async function countRows({ store }: SubmitRepository, range: Omit<Range, "limit">): Promise<Count> {
  const { length } = await store.list({ ...range, limit: MOST_COUNTED + 1 });
  return { count: Math.min(length, MOST_COUNTED), isExact: length <= MOST_COUNTED };
}
