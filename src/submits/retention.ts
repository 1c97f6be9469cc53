import { Change, type Key } from "../store/change.ts";
import { after } from "../store/keys.ts";
import { KEYS } from "./indexes.ts";
import type { SubmitRepository } from "./repository.ts";
import { isSettled } from "./submit.ts";
import { trim } from "./transitions.ts";

const RECORDS_IN_PASS = 100;
const MAX_REST_MS = 60_000;
const INDEXES = [
  KEYS.bySettling("accepted"),
  KEYS.bySettling("rejected"),
  KEYS.bySettling("withdrawn"),
  KEYS.lateResults,
];

/** Drops the bodies of submits that settled more than `retentionMs` ago, a few at a time. */
export function startRetention(records: SubmitRepository, retentionMs: number): void {
  const { runtime, clock, tasks, log } = records.store.context;
  let trimmed = 0;
  tasks.loop("retention", async () => {
    const startedAt = runtime.now();
    let passed = 0;
    // A clock that is ahead must not drop anything early, so the one that is furthest behind counts.
    for (const index of INDEXES) {
      passed += await trimPass(records, index, clock.earliest() - retentionMs);
    }
    trimmed += passed;
    // Resting as long as the pass took leaves callers at least half of the store's time.
    if (passed > 0) return 2 * runtime.now() - startedAt;
    if (trimmed > 0) log.write("info", "retention", { trimmed });
    trimmed = 0;
    return runtime.now() + Math.min(retentionMs, MAX_REST_MS);
  });
}

/** Carries on along one index from where the last pass stopped. Returns how many it passed. */
async function trimPass(records: SubmitRepository, prefix: Key, before: number): Promise<number> {
  const { store } = records;
  const markKey = KEYS.retentionMark(prefix);
  const mark = (await store.get<Key>(markKey))?.value;
  if (mark && mark[prefix.length] as number >= before) return 0;
  const entries = await store.list({
    prefix,
    start: mark && after(mark),
    end: [...prefix, before],
    limit: RECORDS_IN_PASS,
  });
  const last = entries.at(-1);
  if (!last) return 0;
  await Promise.all(entries.map(({ key }) =>
    records.update(key.at(-1) as string, (current) => {
      const isOld = isSettled(current) && (current.lateResultAt ?? current.settledAt) < before;
      return isOld ? trim(current) : current;
    })
  ));
  await store.commit(new Change().set(markKey, last.key));
  return entries.length;
}
