import assert from "node:assert";
import { pMapIterable } from "p-map";
import type { LinesAnswer, LineView } from "../api/rest/bulk_answers.ts";
import { LIMITS } from "../base/limits.ts";
import { concat, toBytes } from "../base/text.ts";
import { interrupted } from "./exit.ts";
import type { CheckedFile, Entry } from "./input/checked_file.ts";
import type { Remote } from "./remote.ts";
import { listenForInterrupt } from "./until_signal.ts";

const CALLS_AT_ONCE = 4;
const MOST_LINES = 250;
const CALL_BYTES = 1024 * 1024;
/** A small file is still sent in this many steps, so that progress shows and Ctrl-C can stop it. */
const STEPS = 50;
const NEWLINE = toBytes("\n");

/**
 * Gives the file's entries to `POST /bulk/submit`, and yields each with its outcome, in order.
 * After a failure or Ctrl-C, the calls under way are left to finish, so that the counts are true.
 */
export async function* handOver(
  remote: Remote,
  file: CheckedFile,
  query: () => URLSearchParams,
): AsyncGenerator<[Entry, LineView]> {
  const signal = listenForInterrupt();
  let failure: unknown;
  const untilStopped = function* (): Generator<Entry[]> {
    for (const entries of inCalls(file)) {
      if (signal.aborted) failure ??= interrupted();
      if (failure) return;
      yield entries;
    }
  };
  const send = async (entries: Entry[]): Promise<[Entry, LineView][]> => {
    try {
      const body = concat(entries.flatMap(({ bytes }) => [bytes, NEWLINE]));
      const { lines } = await remote.call<LinesAnswer>(`/bulk/submit?${query()}`, {
        body,
        outlastsInterrupt: true,
      });
      assert.equal(lines.length, entries.length, "Each entry is one line");
      return entries.map((entry, index) => [entry, lines[index]]);
    } catch (error) {
      failure ??= error;
      return [];
    }
  };
  // Long lines go one at a time, to stay within the sidecar's memory for bodies.
  const concurrency = Math.min(CALLS_AT_ONCE, Math.ceil(LIMITS.bodyBytes / 2 / file.longestBytes));
  for await (const results of pMapIterable(untilStopped(), send, { concurrency })) yield* results;
  if (failure) throw failure;
}

function* inCalls(file: CheckedFile): Generator<Entry[]> {
  const most = Math.min(MOST_LINES, Math.ceil(file.size / STEPS));
  let [entries, bytes]: [Entry[], number] = [[], 0];
  for (const entry of file.entries()) {
    if (entries.length === most || (bytes > 0 && bytes + entry.bytes.length > CALL_BYTES)) {
      yield entries;
      [entries, bytes] = [[], 0];
    }
    entries.push(entry);
    bytes += entry.bytes.length;
  }
  yield entries;
}
