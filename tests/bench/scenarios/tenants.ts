import { join } from "node:path";
import { chooseNext, type Queue, Turns } from "../../../src/send/turns.ts";
import { startSimulator } from "../../../src/simulator/server.ts";
import type { Options } from "../options.ts";
import { BODY, PAID_PATH, post, timeCall } from "../rig/calls.ts";
import { load } from "../rig/load.ts";
import { withPeakMemory } from "../rig/memory.ts";
import { atMost, figure, median, printTable } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { until } from "../rig/until.ts";
import { startSidecar } from "../servers/sidecar.ts";

const CHOICES = 200_000;

/** Memory, fairness and the cost of choosing, with a long backlog spread over many tenants. */
export async function tenants(options: Options): Promise<void> {
  const { queued, tenants } = options;
  await using sume = await startSimulator({ jobMs: 1, detailedLedger: false });
  await using rig = new Rig(options);
  const lines = join(rig.folder, "tenants.txt");
  // Each tenant's submits arrive together, which is the worst order for first in, first out.
  const names = Array.from({ length: queued }, (_, n) => `t${Math.floor(n * tenants / queued)}`);
  await Deno.writeTextFile(lines, names.join("\n"));

  let sidecar = await startSidecar(rig, sume.url);
  const manualPause = (method: string) => fetch(`${sidecar.url}/pauses/manual`, { method });
  await (await manualPause("PUT")).text();
  const envelope = `{"path":"${PAID_PATH}","key":"{line}:{n}","tenant":"{line}","body":${BODY}}`;
  const handOver = post(`${sidecar.url}/submits`, envelope, { prefer: "respond-async" });
  const fill = await withPeakMemory(
    [sidecar.service],
    () => load(rig, handOver, { count: queued, lines }),
  );

  await sidecar.service.stop("SIGTERM");
  sidecar = await startSidecar(rig, sume.url);
  await timeCall({ method: "GET", url: `${sidecar.url}/readyz`, headers: {} });
  const sends = Math.min(2 * tenants, queued);
  const drain = await withPeakMemory([sidecar.service], async () => {
    await (await manualPause("DELETE")).text();
    await until(`${sends} sends`, () => sume.charges().length >= sends, { seconds: 600 });
  });
  const charges = sume.charges().slice(0, sends);
  if (new Set(charges.map(({ key }) => key)).size < sends) {
    throw new Error("A key was charged twice.");
  }
  const served = new Set(charges.map(({ key }) => key!.split(":")[0]));

  printTable([
    [`${figure(queued)} queued for ${figure(tenants)} tenants`, ""],
    ["peak memory while handing over", atMost(fill.peakMb, 200, " MB")],
    ["start to ready", atMost(sidecar.readyMs, 1000, " ms")],
    ["peak memory while draining", atMost(drain.peakMb, 200, " MB")],
    [`tenants served in the first ${figure(sends)} sends`, served.size],
    ["sends each second", 1000 * sends / (charges[sends - 1].at - charges[0].at)],
    ...[10, tenants, 10 * tenants].map((count) => [
      `one choice among ${figure(count)} tenants, ns`,
      median(Array.from({ length: options.rounds }, () => choiceNs(count))),
    ]),
  ]);
}

/** The time to choose a line and send it to the back. A line's length plays no part in that. */
function choiceNs(tenants: number): number {
  const turns = new Turns<Queue>();
  for (let n = 0; n < tenants; n++) turns.add({ tenant: `t${n}`, batch: "", model: "", place: 0 });
  const startedAt = performance.now();
  for (let n = 0; n < CHOICES; n++) {
    const choice = chooseNext(turns, () => null, 0);
    if (choice.kind !== "send") throw new Error("No line was chosen.");
    turns.served(choice.queue);
  }
  return (performance.now() - startedAt) * 1e6 / CHOICES;
}
