import type { Options } from "../options.ts";
import { type Call, paidCall, submitCall, timeCall, withKey } from "../rig/calls.ts";
import { loadSending } from "../rig/load.ts";
import { withPeakMemory } from "../rig/memory.ts";
import { atLeast, atMost, medians, printTable, progress } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import type { Service } from "../rig/service.ts";
import { replayRate, warmUp } from "../rig/submit_speed.ts";
import { startNginx } from "../servers/nginx.ts";
import { startRestate } from "../servers/restate.ts";
import { startScript } from "../servers/script.ts";
import { startSidecar } from "../servers/sidecar.ts";

type Name = Options["contenders"][number];
type Figures = Record<"fresh" | "medianMs" | "p99Ms" | "replays" | "peakMb", number>;

/** The same durable job on Restate and on the sidecar, with a pass-through as the ceiling. */
export async function compare(options: Options): Promise<void> {
  const rounds = new Map(options.contenders.map((name) => [name, [] as Figures[]]));
  for (let round = 1; round <= options.rounds; round++) {
    for (const [name, results] of rounds) {
      results.push(await measure(name, options));
      progress(`round ${round}, ${name}`, results.at(-1)!);
    }
  }
  const results = new Map([...rounds].map(([name, results]) => [name, medians(results)]));
  printTable([
    [`${options.keys} keys`, "fresh/s", "median ms", "p99 ms", "replays/s", "peak MB"],
    ...[...results].map(([name, r]) => [name, r.fresh, r.medianMs, r.p99Ms, r.replays, r.peakMb]),
  ]);

  const peer = results.get("restate");
  const doors = [...results].filter(([name]) => name === "submits" || name === "proxy");
  if (!peer || doors.length === 0) return;
  printTable([
    ["against Restate", "fresh", "median latency", "replays", "peak memory"],
    ...doors.map(([name, door]) => [
      name,
      atLeast(door.fresh / peer.fresh, 3, "x"),
      atMost(door.medianMs / peer.medianMs, 0.25, "x"),
      atLeast(door.replays / peer.replays, 2, "x"),
      atMost(door.peakMb / peer.peakMb, 0.25, "x"),
    ]),
  ]);
}

/** Each turn has new processes and an empty store, so nobody pays for another's compaction. */
async function measure(name: Name, options: Options): Promise<Figures> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig, options.keys === "order");
  const { services, call } = await start(name, rig, upstream.url);
  const sample = (await timeCall(withKey(call, "sample"))).text();
  if (!sample.includes('"video_generation"')) throw new Error(`${name} gave no receipt: ${sample}`);

  const { result, peakMb } = await withPeakMemory(services, async () => {
    await warmUp(rig, upstream, call, options.warmup);
    const { medianMs, p99Ms } = await loadSending(rig, upstream, call, { connections: 1 });
    const fresh = (await loadSending(rig, upstream, call)).perSecond;
    const replays = name === "pass-through" ? NaN : await replayRate(rig, upstream, call);
    return { fresh, medianMs, p99Ms, replays };
  });
  return { ...result, peakMb };
}

async function start(
  name: Name,
  rig: Rig,
  upstreamUrl: string,
): Promise<{ services: Service[]; call: Call }> {
  if (name === "restate") return await startRestate(rig, upstreamUrl);
  const { service, url } = name === "pass-through"
    ? await startScript(rig, "pass_through", upstreamUrl)
    : await startSidecar(rig, upstreamUrl);
  return { services: [service], call: name === "submits" ? submitCall(url) : paidCall(url) };
}
