import { accountOf, WORKSPACE } from "../../../src/model/account.ts";
import { Ledger } from "../../../src/spend/ledger.ts";
import { noSums } from "../../../src/model/sums.ts";
import { Change } from "../../../src/store/change.ts";
import { openStore } from "../../store/test_store.ts";
import { startSidecar, storePath } from "../servers/sidecar.ts";
import { get, timeCall } from "./calls.ts";
import type { Upstream } from "./load.ts";
import { atMost, figure, median, printTable, repeat } from "./report.ts";
import type { Rig } from "./rig.ts";

export const TENANTS = 1000;
const READS = 11;

/** Times a month's spend reports on the rig's store, which no sidecar may be serving. */
export async function printSpendReports(rig: Rig, upstream: Upstream): Promise<void> {
  const { options } = rig;
  const month = await fillLastMonth(rig, upstream.url);

  const { url } = await startSidecar(rig, upstream.url);
  const range = `from=${month.toPlainDate({ day: 1 })}&to=${month.toPlainDate({ day: 31 })}`;
  const queries = ["by=tenant", "by=tenant,day", "by=day", `by=day&tenant=${tenantName(7)}`];
  const rows: (string | number)[][] = [
    [`a month, ${figure(TENANTS)} tenants, ${figure(options.records)} records`, "rows", "median"],
  ];
  for (const query of [...queries, "by=tenant&format=csv"]) {
    const reads = await repeat(READS, () => timeCall(get(`${url}/spend?${query}&${range}`)));
    const text = reads[0].text();
    const length = query.endsWith("csv")
      ? text.split("\n").length - 2
      : JSON.parse(text).rows.length;
    if (length === 0) throw new Error(`${query} gave no rows.`);
    rows.push([query, length, atMost(median(reads.map(({ ms }) => ms)), 200, " ms")]);
  }
  printTable(rows);
}

/**
 * Submits can only be made today, so the totals of a month in which every tenant spent on every day
 * are written through the ledger itself. The sidecar must have stopped.
 */
async function fillLastMonth(rig: Rig, upstream: string): Promise<Temporal.PlainYearMonth> {
  using kv = await Deno.openKv(storePath(rig));
  await using store = await openStore(kv, { upstream });
  const ledger = new Ledger(store);
  const month = Temporal.Now.plainDateISO("UTC").subtract({ months: 1 }).toPlainYearMonth();
  const sums = { ...noSums(), jobs: 33, used: 12_400_000, held: 400_000, refunded: 800_000 };
  await Promise.all(Array.from({ length: TENANTS }, (_, index) => {
    const change = new Change();
    for (let day = 1; day <= month.daysInMonth; day++) {
      const hour = `${month.toPlainDate({ day })}T12+00:00`;
      ledger.add(change, accountOf(tenantName(index)), hour, sums);
      ledger.add(change, WORKSPACE, hour, sums);
    }
    return store.commit(change);
  }));
  await store.totals.fold();
  return month;
}

export function tenantName(index: number): string {
  return `shop-${index}`;
}
