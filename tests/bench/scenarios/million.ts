import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import type { Options } from "../options.ts";
import { PAID_PATH, post, readJson, runCall, submitCall, timeCall, withKey } from "../rig/calls.ts";
import { printListing } from "../rig/listing.ts";
import { loadNotSending, loadSending, type Upstream } from "../rig/load.ts";
import { withPeakMemory } from "../rig/memory.ts";
import { atLeast, figure, medians, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { warmUp } from "../rig/submit_speed.ts";
import { until } from "../rig/until.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar, storePath } from "../servers/sidecar.ts";

const TENANTS = 10;
const MESSAGE = { id: "message-1", item: 0, purpose: "promo" };
const RETENTION_MS = 1000;
const RETENTION_PACE = { everyMs: 250, seconds: 3600 };

/** Speed, listing and disk with a large store. */
export async function million(options: Options): Promise<void> {
  await using rig = new Rig(options);
  // Jobs are followed late enough not to slow the filling, and a small run need not wait long.
  const upstream = await startNginx(rig, Math.ceil(options.records / 1000));
  const { service, url } = await startSidecar(rig, upstream.url);
  const { result: fill, peakMb } = await withPeakMemory(
    [service],
    () => fillStore(rig, upstream, url),
  );
  progress("filled", { perSecond: fill.perSecond, peakMb });
  await printListing(url, { tenant: "tenant-3", batch: "batch-3", message_id: MESSAGE.id });
  await untilFollowed(url);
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

/** Stores runs for several tenants, each with a batch, and one message. */
async function fillStore(
  rig: Rig,
  upstream: Upstream,
  url: string,
): Promise<{ first: number; perSecond: number }> {
  await timeCall(
    post(`${url}/submits`, JSON.stringify({ path: PAID_PATH, message: MESSAGE, body: {} })),
  );
  const count = Math.ceil(rig.options.records / TENANTS);
  const loads = [];
  for (let n = 0; n < TENANTS; n++) {
    loads.push(
      await loadSending(rig, upstream, runCall(url, `tenant-${n}`, { batch: `batch-${n}` }), {
        count,
      }),
    );
  }
  const seconds = loads.reduce((sum, { perSecond }) => sum + count / perSecond, 0);
  return { first: loads[0].first, perSecond: count * TENANTS / seconds };
}

/** Waits until no job is left to follow, so that the timed rounds have the store to themselves. */
async function untilFollowed(url: string): Promise<void> {
  await until("every job to be followed to its end", async () => {
    const { submits } = await readJson<{ submits: unknown[] }>(
      `${url}/submits?job_status=queued&limit=1`,
    );
    return submits.length === 0;
  }, RETENTION_PACE);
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
  const count = Math.min(Math.ceil(rig.options.records / TENANTS), 1000);
  await loadNotSending(rig, upstream, runCall(url, "tenant-0"), { first, count });
  await service.stop();
  return ms;
}

/** The file never shrinks, so count the pages in use. The sidecar must have stopped. */
function usedBytes(rig: Rig): number {
  using database = new DatabaseSync(storePath(rig));
  const pragma = (name: string): number => Number(database.prepare(`PRAGMA ${name}`).get()![name]);
  return (pragma("page_count") - pragma("freelist_count")) * pragma("page_size");
}
