import type { Common, HistoryEntry } from "./submit.ts";

const ENTRIES_KEPT = 40;

/** The submit's history with one more entry, for its live attempt. The oldest ones give way. */
export function withHistory(
  { history, attempt }: Pick<Common, "history" | "attempt">,
  event: HistoryEntry["event"],
  at: number,
  reason?: string,
): HistoryEntry[] {
  return [...history.slice(1 - ENTRIES_KEPT), { at, attempt, event, reason }];
}
