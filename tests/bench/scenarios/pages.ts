import { join } from "node:path";
import type { Options } from "../options.ts";
import { get, post, readJson, runCall, timeCall } from "../rig/calls.ts";
import { printListing } from "../rig/listing.ts";
import { loadSending } from "../rig/load.ts";
import { atMost, figure, median, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { printSpendReports, tenantName, TENANTS } from "../rig/spend_reports.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar } from "../servers/sidecar.ts";

const READS = 21;
const TARGET_MS = 100;

interface Page {
  submits: { key: string; run: { order: string }; job: { id: string } }[];
}

/** How long the dashboard's and the API's pages and spend reports take with a large store. */
export async function pages(options: Options): Promise<void> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig);
  const { url, service } = await startSidecar(rig, upstream.url);
  // One tenant has half of the records, and each tenant has one batch.
  const lines = join(rig.folder, "tenants.txt");
  const tenantAt = (_: unknown, n: number): string =>
    n % 2 === 0 ? "acme" : tenantName((n >> 1) % TENANTS);
  await Deno.writeTextFile(lines, Array.from({ length: options.records }, tenantAt).join("\n"));
  const call = runCall(url, "{line}", { batch: "spring-{line}" });
  const fill = await loadSending(rig, upstream, call, { count: options.records, lines });
  progress("filled", { perSecond: fill.perSecond });
  for (const name of ["workspace", "default"]) {
    const budget = post(`${url}/budgets/${name}`, '{"day_usd": 1000000, "month_usd": 9000000}');
    await timeCall({ ...budget, method: "PUT" });
  }

  const { submits: [{ key, run, job }] } = await readJson<Page>(`${url}/submits?limit=1`);
  const at = (page: string, query: Record<string, string> = {}): string =>
    `/dashboard/${page}?${new URLSearchParams(query)}`;
  const cases: [name: string, path: string, mustShow: string][] = [
    ["overview", "/", figure(options.records)],
    ["search for an order", at("search", { q: run.order }), "Order matches exactly"],
    ["search for a job id", at("search", { q: job.id }), key],
    ["search for the largest tenant", at("search", { q: "acme" }), "Tenant matches exactly"],
    ["search for the start of many ids", at("search", { q: "s" }), "Batch begins with it"],
    ["search that finds nothing", at("search", { q: "no such thing" }), "No submit matches"],
    ["all submits", at("submits"), "Next page"],
    ["the largest tenant's submits", at("submits", { tenant: "acme" }), "Next page"],
    ["two filters that none passes", at("submits", { tenant: "acme", state: "rejected" }), "None"],
    ["a submit", at("submit", { key }), job.id],
    ["spend", at("spend"), "shop-"],
    ["budgets", at("budgets"), "used today"],
    ["batches", at("batches"), "spring-acme"],
    ["the largest batch", at("batch", { name: "spring-acme" }), "Download the results"],
    [
      "confirm its withdrawal",
      at("act", { action: "withdraw_list", batch: "spring-acme" }),
      "Stops",
    ],
    ["events", at("events"), "0 events"],
  ];
  const rows: (string | number)[][] = [[
    `${figure(options.records)} records`,
    "first ms",
    "median",
  ]];
  for (const [name, path, mustShow] of cases) {
    const reads = await repeat(READS, () => timeCall(get(url + path)));
    if (!reads[0].text().includes(mustShow)) throw new Error(`${path} does not show ${mustShow}.`);
    rows.push([name, reads[0].ms, atMost(median(reads.map(({ ms }) => ms)), TARGET_MS, " ms")]);
  }
  printTable(rows);
  await printListing(url, { tenant: "acme", batch: "spring-acme" });
  await service.stop();
  await printSpendReports(rig, upstream);
}
