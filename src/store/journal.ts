import { addAmounts, type Amounts, Change, type Key } from "./change.ts";

/** Additions to totals that have not reached the totals' own rows yet. */
export const JOURNAL: Key = ["journal"];

export type JournalRow = [key: Key, amounts: Amounts][];

/** With keys of the greatest length, one row still fits a value, and its totals fit one commit. */
const MAX_ROW_CHARS = 6000;
const MAX_ROW_ENTRIES = 60;
/** One addition can have a field for each sum on each day of a month. */
const MAX_ROW_FIELDS = 600;

/**
 * The journal rows for a group's additions that have no limits, or null if it has none. `commitId`
 * must be new, so that no row is ever overwritten.
 */
export function journalFor(changes: Change[], commitId: Key): Change | null {
  const sums = new Map<string, JournalRow[number]>();
  for (const change of changes) {
    for (const [name, { key, amounts, limits }] of change.additions) {
      if (limits) continue;
      const sum = sums.get(name);
      if (sum) addAmounts(sum[1], amounts);
      else sums.set(name, [key, { ...amounts }]);
    }
  }
  if (sums.size === 0) return null;

  const journal = new Change();
  let row: JournalRow = [];
  let [chars, fields] = [0, 0];
  const endRow = (): void => {
    journal.set([...JOURNAL, ...commitId, journal.writes.length], row);
    [row, chars, fields] = [[], 0, 0];
  };
  for (const [name, sum] of sums) {
    if (chars > MAX_ROW_CHARS || fields > MAX_ROW_FIELDS || row.length === MAX_ROW_ENTRIES) {
      endRow();
    }
    row.push(sum);
    chars += name.length;
    fields += Object.keys(sum[1]).length;
  }
  endRow();
  return journal;
}
