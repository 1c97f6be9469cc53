import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import iconv from "iconv-lite";
import { startSimulator } from "../../../src/simulator/server.ts";
import type { Options } from "../options.ts";
import { PAID_PATH, readJson } from "../rig/calls.ts";
import { PROJECT, runProgram } from "../rig/programs.ts";
import { atLeast, atMost, figure, printTable, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { until } from "../rig/until.ts";
import { startSidecar } from "../servers/sidecar.ts";
import { startDenokv } from "./shared.ts";

const TEMPLATE = {
  path: PAID_PATH,
  run: { tenant: "{{Customer}}", order: "{{Order}}", format: "promo", version: "v1" },
  body: { model: "video-1.0", prompt: "{{Prompt}}", duration_seconds: "{{Seconds:number}}" },
};
/** Jobs end so fast that the backlog is sending all the time. */
const SUME = { runningPlaces: 10, jobMs: 100, pollSeconds: 0.1 };
const WATCH_MS = 3000;

/** A large sheet is handed over, withdrawn while it drains, and written out as results. */
export async function sheet(options: Options): Promise<void> {
  for (const sidecars of [1, 2]) {
    const store = sidecars === 1 ? "a file" : `${sidecars} sidecars on denokv`;
    const figures = await measure(options, sidecars);
    printTable([[`${figure(options.queued)} rows`, store], ...Object.entries(figures)]);
  }
}

async function measure(options: Options, sidecars: number): Promise<Record<string, string>> {
  const rows = options.queued;
  const isShared = sidecars > 1;
  await using sume = await startSimulator(SUME);
  await using rig = new Rig(options);
  const settings = isShared ? await startDenokv(rig) : {};
  const [{ url }] = await repeat(sidecars, () => startSidecar(rig, sume.url, settings));
  writeSheet(rig.folder, rows);
  const submit = [
    "submit",
    "orders.csv",
    "--template",
    "promo.json",
    "--batch",
    "big",
    "--url",
    url,
  ];

  const handOver = await runCommand(rig, submit);
  const sentBefore = sume.charges().length;
  await until("the backlog to send", () => sume.charges().length > sentBefore);

  const askedAt = Date.now();
  const answer = await fetch(`${url}/bulk/withdraw`, { method: "POST", body: '{"batch": "big"}' });
  const { counts } = await answer.json();
  const answeredMs = Date.now() - askedAt;
  await sleep(WATCH_MS);
  const sends = sume.sends({ paid: true });
  const batch = await readJson<{ counts: Record<string, number> }>(`${url}/batches/big`);
  if (counts.withdrawn === 0) throw new Error("The backlog must outlast the run. Raise --queued.");
  if (batch.counts.withdrawn + sume.charges().length !== rows) {
    throw new Error(`${sume.charges().length} charges, but ${JSON.stringify(batch.counts)}.`);
  }

  const results = await runCommand(rig, [...submit, "--out", "results.csv"], 1);
  const written = Deno.readTextFileSync(join(rig.folder, "results.csv")).split("\r\n").length - 2;
  if (written !== rows) throw new Error(`The results have ${written} rows.`);
  const lastSendMs = Math.max(0, sends[sends.length - 1].at - askedAt);
  return {
    "rows a second, with their check": isShared
      ? figure(rows / handOver.seconds)
      : atLeast(rows / handOver.seconds, 2000),
    "the command's peak memory": atMost(handOver.peakMb, 200, " MB"),
    "last send after the withdrawal began": atMost(lastSendMs, isShared ? 1000 : 100, " ms"),
    "every row marked withdrawn, s": figure(answeredMs / 1000),
    "a second run with --out, s": figure(results.seconds),
    "its peak memory": atMost(results.peakMb, 200, " MB"),
  };
}

/** In Windows-1252, whose detection takes the most memory. */
function writeSheet(folder: string, rows: number): void {
  const lines = Array.from(
    { length: rows },
    (_, row) =>
      `${crypto.randomUUID()};Café ${
        row % 50
      };A slow pan across product ${row} on a marble table, morning light;8`,
  );
  const text = ["Order;Customer;Prompt;Seconds", ...lines].join("\r\n");
  Deno.writeFileSync(join(folder, "orders.csv"), iconv.encode(text, "windows-1252"));
  Deno.writeTextFileSync(join(folder, "promo.json"), JSON.stringify(TEMPLATE));
}

/** Runs the command as it is installed, and reads the kernel's figure for its peak memory. */
async function runCommand(
  rig: Rig,
  args: string[],
  expectedCode = 0,
): Promise<{ seconds: number; peakMb: number }> {
  const start = performance.now();
  const child = new Deno.Command(join(PROJECT, "bin/sume-once"), {
    args,
    cwd: rig.folder,
    env: { PATH: `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}`, ONCE_TOKEN: "" },
    stdin: "null",
    stderr: "piped",
    stdout: "piped",
    signal: rig.closed,
  }).spawn();
  let [seconds, peakMb] = [0, 0];
  const ended = child.output().finally(() => seconds = (performance.now() - start) / 1000);
  while (seconds === 0) {
    const status = await runProgram("cat", { args: [`/proc/${child.pid}/status`] }).catch(() => "");
    peakMb = Math.max(peakMb, Number(/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? 0) * 1024 / 1e6);
    await sleep(200);
  }
  const { code, stderr } = await ended;
  if (code !== expectedCode) {
    throw new Error(`submit exited with ${code}: ${new TextDecoder().decode(stderr)}`);
  }
  return { seconds, peakMb };
}
