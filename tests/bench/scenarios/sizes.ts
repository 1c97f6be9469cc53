import { randomBytes } from "node:crypto";
import type { Options } from "../options.ts";
import { BODY, type Call, DOORS, readJson, submitCall, timeCall, withKey } from "../rig/calls.ts";
import { expectSends, type Upstream } from "../rig/load.ts";
import { residentMb, withPeakMemory } from "../rig/memory.ts";
import { findProgram, runProgram } from "../rig/programs.ts";
import { atMost, figure, median, printTable, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { warmUp } from "../rig/submit_speed.ts";
import { countBytes } from "../rig/zeros.ts";
import { startScript } from "../servers/script.ts";
import { type Sidecar, startSidecar } from "../servers/sidecar.ts";

const SIZES = { "1 KB": 1e3, "100 KB": 1e5, "1 MB": 1e6, "10 MB": 1e7 };
const CALLS_FOR_EACH_ROUND = 5;
const TRANSFER_TIMEOUT_MS = 600_000;

/** Large bodies: stored, with a receipt as large, and relayed. */
export async function sizes(options: Options): Promise<void> {
  await printStored(options);
  printTable([
    [`${figure(options.transfer)} MiB relayed`, "MiB/s", "rise in memory"],
    ["upload", ...await relay(options, upload)],
    ["download", ...await relay(options, download)],
  ]);
}

async function start(rig: Rig): Promise<Sidecar & { upstream: Upstream }> {
  const { url } = await startScript(rig, "echo_upstream");
  const upstream = { url, sends: () => readJson<number>(`${url}/count`) };
  return { ...await startSidecar(rig, url), upstream };
}

async function printStored(options: Options): Promise<void> {
  await using rig = new Rig(options);
  const { url, service, upstream } = await start(rig);
  const count = options.rounds * CALLS_FOR_EACH_ROUND;
  const rows: (string | number)[][] = [
    ["body", "fresh ms", "replay ms", "slowest small submit meanwhile", "peak MB"],
  ];
  for (const [door, makeCall] of Object.entries(DOORS)) {
    await warmUp(rig, upstream, makeCall(url));
    for (const [size, bytes] of Object.entries(SIZES)) {
      const ask = withImage(makeCall(url), bytes);
      const freshThenReplay = (batch: string): Promise<{ fresh: number; replay: number }[]> =>
        repeat(count, async (n) => {
          const key = `${door}-${bytes}-${batch}-${n}`;
          return { fresh: await ask(key), replay: await ask(key) };
        });
      const before = await upstream.sends();
      const times = await freshThenReplay("alone");
      const { result: small, peakMb } = await withPeakMemory(
        [service],
        () => smallSubmitsDuring(url, freshThenReplay("watched")),
      );
      await expectSends(upstream, before, 2 * count + small.length);
      rows.push([
        `${size}, ${door}`,
        median(times.map(({ fresh }) => fresh)),
        median(times.map(({ replay }) => replay)),
        atMost(small.reduce((a, b) => Math.max(a, b)), 100, " ms"),
        peakMb,
      ]);
    }
  }
  printTable(rows);
}

/** Times the call with a `data:` URI in its body. The key goes in the header, for either door. */
function withImage(call: Call, bytes: number): (key: string) => Promise<number> {
  const image = randomBytes(Math.round((bytes - BODY.length) * 3 / 4)).toString("base64");
  const text = call.body!.replace('"key":"{key}",', "")
    .replace('"prompt"', `"image_url":"data:image/png;base64,${image}","prompt"`);
  // Encoded once, so that this process is not what stalls the small submits.
  const body = new TextEncoder().encode(text);
  return async (key) => {
    const headers = { ...call.headers, "idempotency-key": key };
    const answer = await timeCall({ ...call, headers, body });
    if (answer.bytes < image.length) throw new Error(`The answer for ${key} lacks its input.`);
    return answer.ms;
  };
}

/** The times of another caller's submits, made one after another until the work ends. */
async function smallSubmitsDuring(url: string, work: Promise<unknown>): Promise<number[]> {
  let working = true;
  const times: number[] = [];
  const submit = async (): Promise<void> => {
    while (working) times.push((await timeCall(withKey(submitCall(url), crypto.randomUUID()))).ms);
  };
  await Promise.all([work.finally(() => working = false), submit()]);
  return times;
}

/** Each transfer has a new sidecar, as memory that has risen once would hide the next rise. */
async function relay(
  options: Options,
  transfer: (url: string, mebibytes: number) => Promise<number>,
): Promise<(string | number)[]> {
  await using rig = new Rig(options);
  const { url, service } = await start(rig);
  await transfer(url, 1);
  const beforeMb = await residentMb(service);
  const { result: ms, peakMb } = await withPeakMemory([service], async () => {
    const start = performance.now();
    const bytes = await transfer(url, options.transfer);
    if (bytes !== options.transfer * 2 ** 20) throw new Error(`Only ${bytes} bytes were relayed.`);
    return performance.now() - start;
  }, 50);
  return [options.transfer / ms * 1000, atMost(peakMb - beforeMb, 50, " MB")];
}

async function upload(url: string, mebibytes: number): Promise<number> {
  const path = await Deno.makeTempFile();
  try {
    await Deno.truncate(path, mebibytes * 2 ** 20);
    const args = ["-sS", "-X", "POST", "-T", path, `${url}/v1/files/upload`];
    return JSON.parse(await runProgram(findProgram("curl"), { args })).bytes;
  } finally {
    await Deno.remove(path);
  }
}

async function download(url: string, mebibytes: number): Promise<number> {
  const signal = AbortSignal.timeout(TRANSFER_TIMEOUT_MS);
  const answer = await fetch(`${url}/v1/files/${mebibytes}`, { signal });
  if (!answer.ok) throw new Error(`The download failed: ${await answer.text()}`);
  return await countBytes(answer.body!);
}
