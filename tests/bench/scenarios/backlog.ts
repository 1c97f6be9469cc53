import { setTimeout as sleep } from "node:timers/promises";
import { type SimulatorServer, startSimulator } from "../../../src/simulator/server.ts";
import type { Options } from "../options.ts";
import { handOverCall, readJson, submitCall, timeCall, withKey } from "../rig/calls.ts";
import { load } from "../rig/load.ts";
import { residentMb, withPeakMemory } from "../rig/memory.ts";
import { atMost, figure, median, printTable } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { startSidecar } from "../servers/sidecar.ts";

/** They arrive evenly over one window, since the wait depends on where in it they land. */
const WAITING_CALLERS = 7;
const SETTLE_MS = 2000;

/** Memory, waiting callers and restarts with a long queue behind a rate limit. */
export async function backlog(options: Options): Promise<void> {
  const windowMs = options.window * 1000;
  await using sume = await startSimulator({ writeBudget: options.writes, windowMs });
  await using rig = new Rig(options);
  let sidecar = await startSidecar(rig, sume.url);
  const { url, service } = sidecar;

  const fill = await withPeakMemory(
    [service],
    () => load(rig, handOverCall(url), { count: options.queued }),
  );
  await timeCall(withKey(handOverCall(url), "last"));
  const waits = await withPeakMemory(
    [service],
    () =>
      Promise.all(Array.from({ length: WAITING_CALLERS }, async (_, index) => {
        await sleep(index * windowMs / WAITING_CALLERS);
        return await waitInLine(sume, url, `waiting-${index}`);
      })),
  );
  const spread = (values: number[]): string =>
    `median ${figure(median(values))}, most ${figure(Math.max(...values))}`;
  const rows = [
    [`${figure(options.queued)} queued, ${options.writes} writes in ${options.window} s`, ""],
    ["handed over each second", fill.result.perSecond],
    ["peak memory while handing over", atMost(fill.peakMb, 200, " MB")],
    ["peak memory while draining", atMost(waits.peakMb, 200, " MB")],
    ["a waiting caller's time, ms", spread(waits.result.map(({ ms }) => ms))],
    ["backlog sends that passed it", spread(waits.result.map(({ passed }) => passed))],
  ];

  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    await sidecar.service.stop(signal);
    sidecar = await startSidecar(rig, sume.url);
    await sleep(SETTLE_MS);
    rows.push(
      [`start to ready after ${signal}`, atMost(sidecar.readyMs, 1000, " ms")],
      [`memory after ${signal}`, atMost(await residentMb(sidecar.service), 200, " MB")],
    );
  }
  const { state } = await readJson<{ state: string }>(`${sidecar.url}/submits/last`);
  if (state !== "queued") {
    throw new Error(
      `The last submit is ${state}: the backlog must outlast the run. Raise --queued.`,
    );
  }
  printTable(rows);
}

async function waitInLine(
  sume: SimulatorServer,
  url: string,
  key: string,
): Promise<{ ms: number; passed: number }> {
  const before = sume.charges().length;
  const { ms } = await timeCall(withKey(submitCall(url, { prefer: "wait=120" }), key));
  const since = sume.charges().slice(before).map((charge) => charge.key!);
  const own = since.filter((other) => other === key).length;
  if (own !== 1) throw new Error(`A waiting caller was charged ${own} times.`);
  const ahead = since.slice(0, since.indexOf(key));
  return { ms, passed: ahead.filter((other) => !other.startsWith("waiting-")).length };
}
