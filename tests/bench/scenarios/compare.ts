import type { Options } from "../options.ts";
import { type Call, paidCall, submitCall, timeCall, withKey } from "../rig/calls.ts";
import { loadSending } from "../rig/load.ts";
import { withPeakMemory } from "../rig/memory.ts";
import { atLeast, atMost, medians, printTable, progress } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import type { Service } from "../rig/service.ts";
import { firstReplayRate, warmUp } from "../rig/submit_speed.ts";
import { unpackCommit } from "../servers/earlier_version.ts";
import { startNginx } from "../servers/nginx.ts";
import { startRestate } from "../servers/restate.ts";
import { startScript } from "../servers/script.ts";
import { startSidecar } from "../servers/sidecar.ts";

type Name = Options["contenders"][number];
type Figures = Record<"fresh" | "medianMs" | "p99Ms" | "replays" | "peakMb", number>;

/** The same durable job on Restate and on the sidecar, with a pass-through as the ceiling. */
export async function compare(options: Options): Promise<void> {
  const { against } = options;
  const entrants = options.contenders.flatMap((name): [string, Name, string?][] =>
    against && isDoor(name)
      ? [[`${name} at ${against}`, name, against], [name, name]]
      : [[name, name]]
  );
  const rounds = new Map(entrants.map(([label]) => [label, [] as Figures[]]));
  for (let round = 1; round <= options.rounds; round++) {
    for (const [label, name, commit] of entrants) {
      const figures = await measure(name, options, commit);
      rounds.get(label)!.push(figures);
      progress(`round ${round}, ${label}`, figures);
    }
  }
  const results = new Map([...rounds].map(([name, results]) => [name, medians(results)]));
  printTable([
    [`${options.keys} keys`, "fresh/s", "median ms", "p99 ms", "first replays/s", "peak MB"],
    ...[...results].map(([name, r]) => [name, r.fresh, r.medianMs, r.p99Ms, r.replays, r.peakMb]),
  ]);

  const doors = [...results].filter(([name]) => isDoor(name));
  if (against) {
    printTable([
      [`against ${against}`, "fresh", "median latency", "replays", "peak memory"],
      ...doors.map(([name, door]) => {
        const earlier = results.get(`${name} at ${against}`)!;
        return [
          name,
          atLeast(door.fresh / earlier.fresh, 1, "x"),
          atMost(door.medianMs / earlier.medianMs, 1, "x"),
          atLeast(door.replays / earlier.replays, 1, "x"),
          atMost(door.peakMb / earlier.peakMb, 1, "x"),
        ];
      }),
    ]);
  }

  const peer = results.get("restate");
  if (!peer || doors.length === 0) return;
  printTable([
    ["against Restate", "fresh", "median latency", "replays", "peak memory"],
    ...doors.map(([name, door]) => [
      name,
      atLeast(door.fresh / peer.fresh, 3, "x"),
      atMost(door.medianMs / peer.medianMs, 0.25, "x"),
      atLeast(door.replays / peer.replays, 1, "x"),
      atMost(door.peakMb / peer.peakMb, 0.25, "x"),
    ]),
  ]);
}

function isDoor(name: string): boolean {
  return name === "submits" || name === "proxy";
}

/** Each turn has new processes and an empty store, so nobody pays for another's compaction. */
async function measure(name: Name, options: Options, commit?: string): Promise<Figures> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig);
  const { services, call } = await start(name, rig, upstream.url, commit);
  const sample = (await timeCall(withKey(call, "sample"))).text();
  if (!sample.includes('"video_generation"')) throw new Error(`${name} gave no receipt: ${sample}`);

  const { result, peakMb } = await withPeakMemory(services, async () => {
    const stored = await warmUp(rig, upstream, call, options.warmup);
    const { medianMs, p99Ms } = await loadSending(rig, upstream, call, { connections: 1 });
    const fresh = (await loadSending(rig, upstream, call)).perSecond;
    const replays = name === "pass-through"
      ? NaN
      : await firstReplayRate(rig, upstream, call, stored);
    return { fresh, medianMs, p99Ms, replays };
  });
  return { ...result, peakMb };
}

async function start(
  name: Name,
  rig: Rig,
  upstreamUrl: string,
  commit?: string,
): Promise<{ services: Service[]; call: Call }> {
  if (name === "restate") return await startRestate(rig, upstreamUrl);
  const { service, url } = name === "pass-through"
    ? await startScript(rig, "pass_through", upstreamUrl)
    : await startSidecar(rig, upstreamUrl, {}, commit && await unpackCommit(rig.folder, commit));
  return { services: [service], call: name === "submits" ? submitCall(url) : paidCall(url) };
}
