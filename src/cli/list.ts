import type { SubmitPage } from "../api/answers.ts";
import { NO_MATCH } from "./bulk.ts";
import { shortTime } from "./describe.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { filtersOf } from "./filters.ts";
import { note, print, report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

export interface ListFlags extends RemoteFlags {
  limit: number;
  all?: boolean;
}

interface Layout<T> {
  heading: string[];
  /** The last column has none. It holds the name, which may be long. */
  widths: number[];
  cells(item: T): (string | number)[];
  none: string;
}

export function list(flags: ListFlags): Promise<ExitCode> {
  const submits = new Remote(flags)
    .pages("/submits", (page: SubmitPage) => page.submits, filtersOf(flags));
  return printList(submits, flags, {
    heading: ["STATE", "ATTEMPT", "UPDATED", "JOB OR CAUSE", "KEY"],
    widths: [9, 7, 20, 30],
    cells: ({ state, attempt, updated_at, job, reason, error, key }) => [
      state,
      attempt,
      shortTime(updated_at),
      job ? `${job.id} ${job.status}` : reason ?? error?.code ?? "-",
      key,
    ],
    none: NO_MATCH,
  });
}

/** Prints items as they come, up to the limit. */
export async function printList<T>(
  items: AsyncIterable<T>,
  { limit, all, json }: ListFlags,
  { heading, widths, cells, none }: Layout<T>,
): Promise<ExitCode> {
  const line = (row: (string | number)[]): string =>
    row.map((cell, index) => String(cell).padEnd(widths[index] ?? 0)).join("  ");
  let shown = 0;
  for await (const item of items) {
    if (shown === limit && !all) {
      note(`There are more than ${limit}. Raise --limit, or add --all.`);
      break;
    }
    if (shown++ === 0 && !json) print(line(heading));
    report(json, item, line(cells(item)));
  }
  if (shown === 0) note(none);
  return EXIT.done;
}
