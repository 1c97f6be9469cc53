// The results of a file's rows. They are read by key, because a row that was submitted before
// belongs to the batch that made it.
import { pMapIterable } from "p-map";
import type { DetailView, SubmitPage } from "../api/answers.ts";
import { RESULT_COLUMNS, resultRow } from "../api/result_row.ts";
import { csvHeader, csvRows } from "../base/csv.ts";
import { LIMITS } from "../base/limits.ts";
import { readUsd, toUsd } from "../base/money.ts";
import type { Outcome } from "../model/outcome.ts";
import { describeUnknown } from "./describe.ts";
import type { CheckedFile, Entry } from "./input/checked_file.ts";
import { columnId } from "./input/read_sheet.ts";
import { describeCounts } from "./output.ts";
import { startProgress } from "./progress.ts";
import { type Remote, WAIT } from "./remote.ts";
import { patiently } from "./wait_for_batch.ts";

type Keyed = Pick<Entry, "row" | "key">;

const CALLS_AT_ONCE = 2;
/** Proxies refuse a URL that is much longer. */
const QUERY_CHARS = 6000;

/** Reads the result of each entry that has none yet into `file`. */
export async function collectResults(
  remote: Remote,
  file: CheckedFile,
  wait: boolean | undefined,
): Promise<{ summary: string; completed: number }> {
  const read = async (entries: Keyed[]): Promise<[Keyed, DetailView][]> => {
    const query = new URLSearchParams(entries.map(({ key }) => ["key", key]));
    if (wait) query.set("until", "finished");
    const options = { prefer: wait ? WAIT : undefined };
    while (true) {
      const { submits } = await patiently(() =>
        remote.call<SubmitPage>(`/submits?${query}`, options)
      );
      if (!wait || submits.every(hasEnded)) return entries.map((entry, i) => [entry, submits[i]]);
    }
  };
  const counts: Record<string, number> = { completed: 0 };
  let [done, micros, unknown] = [0, 0, 0];
  using bar = startProgress("Collecting", file.size);
  for await (const found of pMapIterable(inCalls(file), read, { concurrency: CALLS_AT_ONCE })) {
    for (const [{ row }, submit] of found) {
      const result = resultRow(submit);
      file.setResult(row, result);
      counts[outcomeOf(submit)] = (counts[outcomeOf(submit)] ?? 0) + 1;
      const cost = readUsd(result.cost_usd);
      if (cost === null) unknown++;
      else micros += cost;
    }
    bar.update(done += found.length, { detail: `${done} of ${file.size}, $${toUsd(micros)}` });
  }
  const all = describeCounts({ ...counts, not_taken: file.size - done }, "completed");
  const summary = `${all}. They cost $${toUsd(micros)}.${describeUnknown(unknown)}`;
  return { summary, completed: counts.completed };
}

/** The input's rows, in order, each with its result. */
export function* resultsFile(file: CheckedFile, format: "csv" | "jsonl"): Generator<string> {
  const { names = ["line", "key"], delimiter } = file.header ?? {};
  const added = RESULT_COLUMNS.map(columnId);
  const header = [
    ...names.map((name) => added.includes(columnId(name)) ? `${name} (input)` : name),
    ...RESULT_COLUMNS,
  ];
  if (format === "csv") yield csvHeader(header, delimiter);
  for (const { row, key, cells, result } of file.rows()) {
    const all = [
      ...file.header ? names.map((_, index) => cells[index] ?? "") : [row, key],
      ...RESULT_COLUMNS.map((name) => result[name] ?? null),
    ];
    yield format === "csv"
      ? csvRows([all], delimiter)
      : `${JSON.stringify(Object.fromEntries(header.map((name, i) => [name, all[i]])))}\n`;
  }
}

/** The count of a batch that the submit falls under. */
function outcomeOf({ state, job }: DetailView): Outcome {
  if (state === "queued" || state === "in_doubt") return "waiting";
  if (state !== "accepted") return state;
  return job?.status === "queued" || job?.status === "processing"
    ? "running"
    : job?.status ?? "completed";
}

function hasEnded(submit: DetailView): boolean {
  return !["waiting", "running"].includes(outcomeOf(submit));
}

function* inCalls(file: CheckedFile): Generator<Keyed[]> {
  let [entries, chars]: [Keyed[], number] = [[], 0];
  for (const entry of file.entriesWithoutResult()) {
    entries.push(entry);
    chars += encodeURIComponent(entry.key).length;
    if (entries.length < LIMITS.keysInOneWait && chars < QUERY_CHARS) continue;
    yield entries;
    [entries, chars] = [[], 0];
  }
  if (entries.length > 0) yield entries;
}
