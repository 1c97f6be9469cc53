import type { Options } from "../options.ts";
import {
  type Call,
  paidCall,
  post,
  PRICED_BODY,
  PRICED_PATH,
  timeCall,
  withKey,
} from "../rig/calls.ts";
import { loadSending } from "../rig/load.ts";
import { medians, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { firstReplayRate, warmUp } from "../rig/submit_speed.ts";
import { startNginx } from "../servers/nginx.ts";
import { startSidecar } from "../servers/sidecar.ts";

type Figures = Record<"fresh" | "medianMs" | "replays", number>;

const CALLS: Record<string, (origin: string) => Call> = {
  "/by-content, with a random key": (origin) => paidCall(`${origin}/by-content`),
  "MCP generate, with a cap and no key": generateCall,
};

/** The doors that know a repeat by its content. */
export async function agents(options: Options): Promise<void> {
  const rows: (string | number)[][] = [["through", "fresh/s", "median ms", "first replays/s"]];
  for (const [name, makeCall] of Object.entries(CALLS)) {
    const figures = medians(await repeat(options.rounds, () => measure(options, makeCall)));
    progress(name, figures);
    rows.push([name, figures.fresh, figures.medianMs, figures.replays]);
  }
  printTable(rows);
}

/** The cap means that each new order is priced before it is sent. */
function generateCall(origin: string): Call {
  const order = `{"path":"${PRICED_PATH}","max_spend_usd":5,"body":${PRICED_BODY}}`;
  const params = `{"name":"generate","arguments":${order}}`;
  return post(
    `${origin}/mcp`,
    `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`,
    {
      accept: "application/json, text/event-stream",
    },
  );
}

async function measure(options: Options, makeCall: (origin: string) => Call): Promise<Figures> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig);
  const call = makeCall((await startSidecar(rig, upstream.url)).url);
  const sample = (await timeCall(withKey(call, "sample"))).text();
  if (!sample.includes("job_")) throw new Error(`${call.url} gave no job: ${sample}`);
  const stored = await warmUp(rig, upstream, call, options.warmup);
  const { medianMs } = await loadSending(rig, upstream, call, { connections: 1 });
  const fresh = (await loadSending(rig, upstream, call)).perSecond;
  return { fresh, medianMs, replays: await firstReplayRate(rig, upstream, call, stored) };
}
