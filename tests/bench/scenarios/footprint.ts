import { setTimeout as sleep } from "node:timers/promises";
import type { Options } from "../options.ts";
import { type Call, paidCall, submitCall } from "../rig/calls.ts";
import { loadSending } from "../rig/load.ts";
import { residentMb } from "../rig/memory.ts";
import { atMost, medians, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { warmUp } from "../rig/submit_speed.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar } from "../servers/sidecar.ts";

const IDLE_MS = 2000;

/** What the sidecar costs an app that hardly uses it. */
export async function footprint(options: Options): Promise<void> {
  const result = medians(
    await repeat(options.rounds, async (round) => {
      await using rig = new Rig(options);
      const upstream = await startNginx(rig);
      const { service, url, readyMs } = await startSidecar(rig, upstream.url);
      await sleep(IDLE_MS);
      const idleMb = await residentMb(service);
      const latency = async (call: Call): Promise<number> => {
        await warmUp(rig, upstream, call);
        return (await loadSending(rig, upstream, call, { connections: 1 })).medianMs;
      };
      const directMs = await latency(paidCall(upstream.url));
      const submitsMs = await latency(submitCall(url)) - directMs;
      const proxyMs = await latency(paidCall(url)) - directMs;
      const figures = { readyMs, idleMb, directMs, submitsMs, proxyMs };
      progress(`round ${round}`, figures);
      return figures;
    }),
  );
  printTable([
    ["new store, one connection", "median"],
    ["start to ready", atMost(result.readyMs, 300, " ms")],
    ["idle memory", atMost(result.idleMb, 70, " MB")],
    ["the upstream called directly, ms", result.directMs],
    ["added by POST /submits", atMost(result.submitsMs, 1, " ms")],
    ["added by the proxy", atMost(result.proxyMs, 1, " ms")],
  ]);
}
