import { accountOf, WORKSPACE } from "../../../src/spend/account.ts";
import { Ledger, noSums } from "../../../src/spend/ledger.ts";
import { Change } from "../../../src/store/change.ts";
import { openStore } from "../../store/test_store.ts";
import type { Options } from "../options.ts";
import { BODY, type Call, get, post, readJson, timeCall } from "../rig/calls.ts";
import { load } from "../rig/load.ts";
import { atLeast, atMost, figure, median, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar, storePath } from "../servers/sidecar.ts";

const TENANTS = 1000;
const READS = 11;
const WARM_UP_SECONDS = 3;
/** Short, so that jobs are followed and settled while the submits are timed. */
const POLL_SECONDS = 2;

interface Report {
  rows: { jobs: number }[];
}

/** The speed of submits under one budget, and of a month's report in a large store. */
export async function spend(options: Options): Promise<void> {
  const rows: (string | number)[][] = [["one tenant's submits", "each second"]];
  for (const hasBudget of [false, true]) {
    const rate = median(await repeat(options.rounds, () => submitRate(options, hasBudget)));
    rows.push(hasBudget ? ["a budget, an estimate each", atLeast(rate, 500)] : ["no budget", rate]);
  }
  printTable(rows);
  await printReports(options);
}

/** Every prompt differs, so under a budget no estimate can be used twice. */
function submitFor(origin: string, tenant: string): Call {
  const body = BODY.replace("{", '{"model":"clip",');
  return post(
    `${origin}/submits`,
    `{"path":"/v1/video-router/generate","key":"{key}","tenant":"${tenant}","body":${body}}`,
  );
}

async function submitRate(options: Options, hasBudget: boolean): Promise<number> {
  await using rig = new Rig(options);
  const { url } = await startSidecar(rig, (await startNginx(rig, POLL_SECONDS)).url);
  if (hasBudget) {
    const body = JSON.stringify({ hour_usd: 1e8, day_usd: 1e8, month_usd: 1e8 });
    const answer = await fetch(`${url}/budgets/tenants/acme`, { method: "PUT", body });
    if (!answer.ok) throw new Error(await answer.text());
  }
  const warmUp = await load(rig, submitFor(url, "acme"), { seconds: WARM_UP_SECONDS });
  const timed = await load(rig, submitFor(url, "acme"));
  const [{ jobs }] = (await readJson<Report>(`${url}/spend`)).rows;
  if (jobs < warmUp.answered + timed.answered || jobs > warmUp.issued + timed.issued) {
    throw new Error(
      `The books hold ${jobs} jobs after ${warmUp.answered + timed.answered} answers.`,
    );
  }
  progress(hasBudget ? "budget" : "no budget", { perSecond: timed.perSecond });
  return timed.perSecond;
}

async function printReports(options: Options): Promise<void> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig);
  const lines = `${rig.folder}/tenants.txt`;
  const names = Array.from({ length: options.records }, (_, index) => tenantName(index % TENANTS));
  await Deno.writeTextFile(lines, names.join("\n"));
  const filler = await startSidecar(rig, upstream.url);
  const fill = await load(rig, submitFor(filler.url, "{line}"), { count: options.records, lines });
  progress("filled", { perSecond: fill.perSecond });
  await filler.service.stop();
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

function tenantName(index: number): string {
  return `tenant-${index}`;
}
