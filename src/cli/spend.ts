import { stdout } from "node:process";
import type { SpendReport } from "../api/rest/spend_answers.ts";
import { spendColumns, spendCsv } from "../api/rest/spend_table.ts";
import { messageOf } from "../base/errors.ts";
import { type Grouping, readRange } from "../model/spend_report.ts";
import { badInput, EXIT, type ExitCode } from "./exit.ts";
import { NO_TENANT, printTable } from "./money_table.ts";
import { note, print, report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

interface Flags extends RemoteFlags {
  by: Grouping[];
  from?: string;
  to?: string;
  tenant?: string;
  csv?: boolean;
}

export async function spend(flags: Flags): Promise<ExitCode> {
  const { by, from, to, tenant, csv, json } = flags;
  try {
    readRange(flags);
  } catch (error) {
    throw badInput(messageOf(error));
  }
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries({ by: by.join(), from, to, tenant })) {
    if (value) query.set(name, value);
  }
  const { rows } = await new Remote(flags).call<SpendReport>(`/spend?${query}`);
  if (csv) await printCsv(spendCsv(rows, by));
  else if (rows.length === 0) note("Nothing was spent.");
  else if (json) { for (const row of rows) report(json, row); }
  else {
    const hasTenant = by.includes("tenant");
    const columns = spendColumns(by.filter((grouping) => grouping !== "tenant"));
    if (hasTenant) columns.push("tenant");
    printTable(
      columns.map((name) => name.replace("_", " ").toUpperCase()),
      rows.map((row) => columns.map((name) => String(row[name] ?? NO_TENANT))),
      hasTenant,
    );
  }
  return EXIT.done;
}

/** A file gets the exact text. A terminal gets nothing that it would obey. */
async function printCsv(text: string): Promise<void> {
  if (stdout.isTTY) text.trimEnd().split("\r\n").forEach(print);
  else await new Promise((resolve) => stdout.write(text, resolve));
}
