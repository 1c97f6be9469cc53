import type { Options } from "../options.ts";
import { get, runCall, timeCall } from "../rig/calls.ts";
import { printListing } from "../rig/listing.ts";
import { loadSending } from "../rig/load.ts";
import { withPeakMemory } from "../rig/memory.ts";
import { atMost, figure, printTable, progress } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { FIRST_RELEASE, unpackCommit } from "../servers/earlier_version.ts";
import { startNginx } from "../servers/nginx.ts";
import { launchSidecar, startSidecar, storePath } from "../servers/sidecar.ts";

const TENANTS = 10;
const PACE = { everyMs: 250, seconds: 3600 };

/** Fills a store through release 0.1.0, or the commit given as `against`, and times the first start of this release on it. */
export async function migration(options: Options): Promise<void> {
  await using rig = new Rig(options);
  const release = await unpackCommit(rig.folder, options.against ?? FIRST_RELEASE);
  const upstream = await startNginx(rig);
  const old = await startSidecar(rig, upstream.url, {}, release);
  const count = Math.ceil(options.records / TENANTS);
  for (let tenant = 0; tenant < TENANTS; tenant++) {
    await loadSending(rig, upstream, runCall(old.url, `tenant-${tenant}`), { count });
    progress("filled by the earlier release", { records: count * (tenant + 1) });
  }
  await old.service.stop();
  const megabytes = (): number => Deno.statSync(storePath(rig)).size / 1e6;
  const before = megabytes();

  const start = performance.now();
  const service = launchSidecar(rig, upstream.url);
  const { result: { url }, peakMb } = await withPeakMemory(
    [service],
    () => service.logged("listening", PACE),
  );
  const seconds = (performance.now() - start) / 1000;
  const metrics = (await timeCall(get(new URL("/metrics", url).href))).text();
  if (!metrics.includes(`once_records{state="accepted"} ${count * TENANTS}\n`)) {
    throw new Error("The migration did not keep every record.");
  }
  await printListing(new URL(url).origin, { tenant: "tenant-3" });
  printTable([
    [`${figure(count * TENANTS)} records, ${options.keys} orders`, ""],
    ["seconds until it listens", atMost(seconds, 300, " s")],
    ["peak memory", atMost(peakMb, 250, " MB")],
    ["file before, MB", before],
    ["file after, MB", megabytes()],
  ]);
}
