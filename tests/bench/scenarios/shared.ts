import type { Options } from "../options.ts";
import { submitCall } from "../rig/calls.ts";
import { loadNotSending, loadSending } from "../rig/load.ts";
import { findProgram } from "../rig/programs.ts";
import { medians, printTable, progress, repeat } from "../rig/report.ts";
import { freeAddress, Rig } from "../rig/rig.ts";
import { storeKeys, warmUp } from "../rig/submit_speed.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar } from "../servers/sidecar.ts";

const CONNECTIONS = 64;
const TOKEN = "bench-access-token";

type Figures = Record<"fresh" | "medianMs" | "p99Ms" | "replays", number>;

/** One sidecar and three on a denokv server. */
export async function shared(options: Options): Promise<void> {
  const rows: (string | number)[][] = [["sidecars", "fresh/s", "median ms", "p99 ms", "replays/s"]];
  for (const sidecars of [1, 3]) {
    const { fresh, medianMs, p99Ms, replays } = medians(
      await repeat(options.rounds, async (round) => {
        const figures = await measure(sidecars, options);
        progress(`round ${round}, ${sidecars} on denokv`, figures);
        return figures;
      }),
    );
    rows.push([sidecars, fresh, medianMs, p99Ms, replays]);
  }
  printTable(rows);
}

async function measure(sidecars: number, options: Options): Promise<Figures> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig);
  const settings = await startDenokv(rig);
  const started = await repeat(sidecars, () => startSidecar(rig, upstream.url, settings));
  const calls = started.map(({ url }) => submitCall(url));
  const connections = Math.round(CONNECTIONS / sidecars);

  await warmUp(rig, upstream, calls, options.warmup);
  const { medianMs, p99Ms } = await loadSending(rig, upstream, calls[0], { connections: 1 });
  const fresh = (await loadSending(rig, upstream, calls, { connections })).perSecond;
  // Every sidecar replays what the first one stored.
  const keys = await storeKeys(rig, upstream, calls[0]);
  const replayed = await Promise.all(
    calls.map((call) => loadNotSending(rig, upstream, call, { ...keys, connections })),
  );
  return { fresh, medianMs, p99Ms, replays: replayed.reduce((sum, r) => sum + r.perSecond, 0) };
}

/** Gives the settings with which a sidecar uses it. */
export async function startDenokv(rig: Rig): Promise<Record<string, string>> {
  const address = freeAddress();
  const url = `http://${address}`;
  const service = rig.start("denokv", [
    findProgram("denokv", rig.options.denokv),
    ...["--sqlite-path", "shared.db", "serve", "--addr", address, "--access-token", TOKEN],
  ]);
  await service.answers(url, {
    method: "POST",
    headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify({ supportedVersions: [1, 2, 3] }),
  });
  return { ONCE_KV: url, DENO_KV_ACCESS_TOKEN: TOKEN };
}
