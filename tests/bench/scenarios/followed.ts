import type { Options } from "../options.ts";
import { readJson, submitCall } from "../rig/calls.ts";
import { load } from "../rig/load.ts";
import { medians, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { until } from "../rig/until.ts";
import { startNginx } from "../servers/nginx.ts";
import { USUAL_POLL_SECONDS } from "../servers/receipt.ts";
import { startSidecar } from "../servers/sidecar.ts";

interface Spent {
  rows: { jobs: number; held_usd: string }[];
}

/** The rate of submits when each job is also read to its end and its cost is settled. */
export async function followed(options: Options): Promise<void> {
  const rates = medians(
    await repeat(options.rounds, async (round) => {
      const rates = await measure(options);
      progress(`round ${round}`, rates);
      return rates;
    }),
  );
  printTable([["64 connections", "each second"], ...Object.entries(rates)]);
}

async function measure(options: Options): Promise<Record<string, number>> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig, USUAL_POLL_SECONDS);
  const { url } = await startSidecar(rig, upstream.url);
  const start = performance.now();
  const { answered, perSecond } = await load(rig, submitCall(url), {
    seconds: 2 * options.seconds,
  });
  await until("every job's cost to be final", async () => {
    const { rows: [row] } = await readJson<Spent>(`${url}/spend`);
    return row.jobs >= answered && row.held_usd === "0.00";
  }, { everyMs: 100, seconds: 600 });
  const seconds = (performance.now() - start) / 1000 - USUAL_POLL_SECONDS;
  return {
    "submits, while their jobs are followed": perSecond,
    "submits, each followed to its final cost": answered / seconds,
  };
}
