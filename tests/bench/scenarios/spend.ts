import type { Options } from "../options.ts";
import { type Call, post, PRICED_BODY, PRICED_PATH, readJson } from "../rig/calls.ts";
import { load } from "../rig/load.ts";
import { atLeast, median, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar } from "../servers/sidecar.ts";

const WARM_UP_SECONDS = 3;
/** Short, so that jobs are followed and settled while the submits are timed. */
const POLL_SECONDS = 2;

interface Report {
  rows: { jobs: number }[];
}

/** The speed of submits under one budget. */
export async function spend(options: Options): Promise<void> {
  const rows: (string | number)[][] = [["one tenant's submits", "each second"]];
  for (const hasBudget of [false, true]) {
    const rate = median(await repeat(options.rounds, () => submitRate(options, hasBudget)));
    rows.push(hasBudget ? ["a budget, an estimate each", atLeast(rate, 500)] : ["no budget", rate]);
  }
  printTable(rows);
}

/** Every prompt differs, so under a budget no estimate can be used twice. */
function submitFor(origin: string, tenant: string): Call {
  return post(
    `${origin}/submits`,
    `{"path":"${PRICED_PATH}","key":"{key}","tenant":"${tenant}","body":${PRICED_BODY}}`,
  );
}

async function submitRate(options: Options, hasBudget: boolean): Promise<number> {
  await using rig = new Rig(options);
  const { url } = await startSidecar(rig, (await startNginx(rig, POLL_SECONDS)).url);
  if (hasBudget) {
    const body = JSON.stringify({ hour_usd: 1e8, day_usd: 1e8, month_usd: 1e8 });
    const answer = await fetch(`${url}/budgets/tenants/acme`, { method: "PUT", body });
    if (!answer.ok) throw new Error(await answer.text());
  }
  const warmUp = await load(rig, submitFor(url, "acme"), { seconds: WARM_UP_SECONDS });
  const timed = await load(rig, submitFor(url, "acme"));
  const [{ jobs }] = (await readJson<Report>(`${url}/spend`)).rows;
  if (jobs < warmUp.answered + timed.answered || jobs > warmUp.issued + timed.issued) {
    throw new Error(
      `The books hold ${jobs} jobs after ${warmUp.answered + timed.answered} answers.`,
    );
  }
  progress(hasBudget ? "budget" : "no budget", { perSecond: timed.perSecond });
  return timed.perSecond;
}
