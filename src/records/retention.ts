import { isSettled, latest } from "../model/submit.ts";
import { trim } from "../model/transitions.ts";
import { Change, type Key } from "../store/change.ts";
import { after } from "../store/keys.ts";
import type { JobReader } from "../sume/job_reader.ts";
import { KEYS } from "./indexes.ts";
import type { SubmitRepository } from "./repository.ts";

const RECORDS_IN_PASS = 100;
const ASK_TIME_MS = 10_000;
const MAX_REST_MS = 60_000;
const INDEXES = [
  KEYS.bySettling("accepted"),
  KEYS.bySettling("rejected"),
  KEYS.bySettling("withdrawn"),
  KEYS.lateResults,
];

/** Drops the bodies of submits that settled more than `retentionMs` ago, a few at a time. */
export function startRetention(
  records: SubmitRepository,
  jobs: JobReader,
  retentionMs: number,
): void {
  const { runtime, clock, tasks, log } = records.store.context;
  let trimmed = 0;
  tasks.loop("retention", async () => {
    const startedAt = runtime.now();
    // A sidecar can start with its clock far ahead, so Sume is asked the time before anything goes.
    if (!clock.hasHeardSume && await isAnyDue(records, clock.earliest() - retentionMs)) {
      await jobs.askTime(startedAt + ASK_TIME_MS);
    }
    let passed = 0;
    // A clock that is ahead must not drop anything early, so the one that is furthest behind counts.
    for (const index of clock.hasHeardSume ? INDEXES : []) {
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

async function isAnyDue(records: SubmitRepository, before: number): Promise<boolean> {
  const pages = await Promise.all(INDEXES.map((index) => nextDue(records, index, before)));
  return pages.some((entries) => entries.length > 0);
}

/** The next rows of one index that are older than `before`, from where the last pass stopped. */
async function nextDue(
  { store }: SubmitRepository,
  prefix: Key,
  before: number,
): Promise<{ key: Key }[]> {
  const mark = (await store.get<Key>(KEYS.retentionMark(prefix)))?.value;
  if (mark && mark[prefix.length] as number >= before) return [];
  return await store.list({
    prefix,
    start: mark && after(mark),
    end: [...prefix, before],
    limit: RECORDS_IN_PASS,
  });
}

/** Trims the next records of one index. Returns how many it passed. */
async function trimPass(records: SubmitRepository, prefix: Key, before: number): Promise<number> {
  const entries = await nextDue(records, prefix, before);
  const last = entries.at(-1);
  if (!last) return 0;
  await Promise.all(entries.map(({ key }) =>
    records.update(key.at(-1) as string, (current) => {
      const attempt = latest(current);
      const isOld = isSettled(attempt) && (attempt.lateResultAt ?? attempt.settledAt) < before;
      return isOld ? trim(current) : current;
    })
  ));
  await records.store.commit(new Change().set(KEYS.retentionMark(prefix), last.key));
  return entries.length;
}
