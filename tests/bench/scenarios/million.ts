import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import type { Options } from "../options.ts";
import { get, readJson, submitCall, timeCall, withKey } from "../rig/calls.ts";
import { loadNotSending, loadSending, type Upstream } from "../rig/load.ts";
import { withPeakMemory } from "../rig/memory.ts";
import {
  atLeast,
  atMost,
  figure,
  median,
  medians,
  printTable,
  progress,
  repeat,
} from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { warmUp } from "../rig/submit_speed.ts";
import { until } from "../rig/until.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar, storePath } from "../servers/sidecar.ts";

const PAGE = 100;
const PAGE_READS = 21;
const RETENTION_MS = 1000;
const RETENTION_PACE = { everyMs: 250, seconds: 3600 };

interface Page {
  submits: { key: string; job: { id: string } }[];
  next_cursor: string;
}

/** Speed, listing and disk with a large store. */
export async function million(options: Options): Promise<void> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig);
  const { service, url } = await startSidecar(rig, upstream.url);
  const { result: fill, peakMb } = await withPeakMemory(
    [service],
    () => loadSending(rig, upstream, submitCall(url), { count: options.records }),
  );
  progress("filled", { perSecond: fill.perSecond, peakMb });
  await printListing(url, options);
  await service.stop();
  const bytesBefore = usedBytes(rig) / options.records;

  const { empty, full, readyMs } = medians(
    await repeat(options.rounds, async (round) => {
      await using emptyRig = new Rig(options);
      const empty = (await throughput(emptyRig, await startNginx(emptyRig))).perSecond;
      const { perSecond: full, readyMs } = await throughput(rig, upstream);
      progress(`round ${round}`, { empty, full });
      return { empty, full, readyMs };
    }),
  );
  const retentionMs = await retain(rig, upstream, fill.first);
  // The timed rounds have added records, each with one send.
  const records = await upstream.sends();
  printTable([
    [`${figure(options.records)} records, ${options.keys} keys`, ""],
    ["fresh/s while filling", fill.perSecond],
    ["peak memory while filling, MB", peakMb],
    ["fresh/s, new store", empty],
    ["fresh/s, full store", full],
    ["full against new", atLeast(100 * full / empty, 80, "%")],
    ["start to ready, ms", readyMs],
    ["bytes for each record", bytesBefore],
    ["bytes for each record after retention", usedBytes(rig) / records],
    ["records through retention each second", records / retentionMs * 1000],
  ]);
}

async function throughput(
  rig: Rig,
  upstream: Upstream,
): Promise<{ perSecond: number; readyMs: number }> {
  const { service, url, readyMs } = await startSidecar(rig, upstream.url);
  await warmUp(rig, upstream, submitCall(url));
  const { perSecond } = await loadSending(rig, upstream, submitCall(url));
  await service.stop();
  return { perSecond, readyMs };
}

async function printListing(origin: string, options: Options): Promise<void> {
  const pageUrl = (query: Record<string, string>): string =>
    `${origin}/submits?${new URLSearchParams({ ...query, limit: String(PAGE) })}`;
  const state = "accepted";
  const { submits: [{ key, job }], next_cursor: cursor } = await readJson<Page>(pageUrl({ state }));
  // All order keys share their first character; a sixteenth of random ones do.
  const wide = key.slice(0, 1);
  const prefix = options.keys === "order" ? key.replace(/\d{3}:.*/, "") : key.slice(0, 2);
  const queries: [string, Record<string, string>, boolean][] = [
    ["no filter", {}, true],
    ["state", { state }, true],
    ["state, second page", { state, cursor }, true],
    ["state that none has", { state: "parked" }, false],
    ["prefix", { prefix }, true],
    ["state and prefix", { state, prefix }, true],
    ["state that none has and a wide prefix", { state: "parked", prefix: wide }, false],
    ["job_id", { job_id: job.id }, true],
  ];
  const rows = [[`pages of ${PAGE}`, "submits", "first ms", "median"] as (string | number)[]];
  for (const [name, query, matches] of queries) {
    const reads = await repeat(PAGE_READS, () => timeCall(get(pageUrl(query))));
    const { length } = (JSON.parse(reads[0].text()) as Page).submits;
    if (length > 0 !== matches) throw new Error(`Listing by ${name} gave ${length} submits.`);
    rows.push([name, length, reads[0].ms, atMost(median(reads.map(({ ms }) => ms)), 20, " ms")]);
  }
  printTable(rows);
}

/** Lets every record pass its retention, and returns how long dropping their bodies took. */
async function retain(rig: Rig, upstream: Upstream, first: number): Promise<number> {
  // The last record both by age and by key, so the last to lose its receipt.
  const lastKey = "zz-last";
  const writer = await startSidecar(rig, upstream.url);
  await timeCall(withKey(submitCall(writer.url), lastKey));
  await writer.service.stop();
  await sleep(RETENTION_MS);

  const settings = { ONCE_RETENTION: `${RETENTION_MS}ms` };
  const { service, url } = await startSidecar(rig, upstream.url, settings);
  const start = performance.now();
  await service.logged("retention", RETENTION_PACE);
  await until("the last record to lose its receipt", async () => {
    return (await readJson<{ receipt: unknown }>(`${url}/submits/${lastKey}`)).receipt === null;
  }, RETENTION_PACE);
  const ms = performance.now() - start;
  const count = Math.min(rig.options.records, 1000);
  await loadNotSending(rig, upstream, submitCall(url), { first, count });
  await service.stop();
  return ms;
}

/** The file never shrinks, so count the pages in use. The sidecar must have stopped. */
function usedBytes(rig: Rig): number {
  using database = new DatabaseSync(storePath(rig));
  const pragma = (name: string): number => Number(database.prepare(`PRAGMA ${name}`).get()![name]);
  return (pragma("page_count") - pragma("freelist_count")) * pragma("page_size");
}
