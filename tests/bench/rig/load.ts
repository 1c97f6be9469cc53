import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Call } from "./calls.ts";
import { findProgram, runProgram } from "./programs.ts";
import type { Rig } from "./rig.ts";
import { until } from "./until.ts";

export interface Load {
  connections?: number;
  /** How long to run; by default `--seconds`. */
  seconds?: number;
  /** Make exactly this many requests, however long they take. */
  count?: number;
  /** The first request's `{n}`; by default one that no load has used. */
  first?: number;
  /** Go round this many keys, in place of a new key for each request. */
  cycle?: number;
  /** A file whose lines are the requests' `{line}`. */
  lines?: string;
}

export interface LoadResult {
  first: number;
  issued: number;
  answered: number;
  perSecond: number;
  /** Latencies are taken only in a timed load with one connection. */
  medianMs: number;
  p99Ms: number;
}

export interface Upstream {
  url: string;
  /** How many requests it has received. */
  sends(): Promise<number>;
}

const NUMBERS_FOR_EACH_LOAD = 10_000_000;
const LONGEST_COUNTED_SECONDS = 3600;

/** Ten digits throughout, so that order keys rise in byte order too. */
let unused = 1_000_000_000;

export function reserveNumbers(): number {
  return unused += NUMBERS_FOR_EACH_LOAD;
}

/** Runs wrk, and fails unless every answer was a success. */
export async function load(rig: Rig, call: Call, shape: Load = {}): Promise<LoadResult> {
  const { count, cycle, lines, first = reserveNumbers() } = shape;
  const connections = shape.connections ?? 64;
  const seconds = count ? LONGEST_COUNTED_SECONDS : shape.seconds ?? rig.options.seconds;
  const { origin, host } = new URL(call.url);
  const head = [
    `${call.method} ${call.url.slice(origin.length)} HTTP/1.1`,
    ...Object.entries({ host, ...call.headers }).map(([name, value]) => `${name}: ${value}`),
  ].map((line) => `${line}\r\n`).join("");
  const { keys } = rig.options;
  const settings = { head, body: call.body ?? "", keys, first, count, cycle, lines, connections };
  const output = await runProgram(findProgram("wrk"), {
    signal: rig.closed,
    args: [
      ...["-t1", `-c${connections}`, `-d${seconds}s`, "--timeout", "60s"],
      ...["-s", join(import.meta.dirname!, "load.lua"), origin, "--"],
      ...Object.entries(settings).filter(([, value]) => value !== undefined).map((s) =>
        s.join("=")
      ),
    ],
  });
  const { refused, broken, ms, ...result } = JSON.parse(output.trim().split("\n").at(-1)!);
  if (refused > 0 || broken > 0 || result.answered < (count ?? 1)) {
    throw new Error(
      `${call.method} ${call.url}: ${result.answered} answers, of which ${refused} were errors; ` +
        `${broken} socket errors. Run with --keep to read the logs.`,
    );
  }
  return { ...result, first, perSecond: result.answered / ms * 1000 };
}

/** A load that must cost the upstream one send for each request. */
export async function loadSending(
  rig: Rig,
  upstream: Upstream,
  calls: Call | Call[],
  shape: Load = {},
): Promise<LoadResult> {
  const before = await upstream.sends();
  const results = await Promise.all([calls].flat().map((call) => load(rig, call, shape)));
  const total = (name: keyof LoadResult): number => results.reduce((sum, r) => sum + r[name], 0);
  const [answered, issued] = [total("answered"), total("issued")];
  // wrk hangs up on its last requests, each of which may or may not be sent.
  const sends = await settledSends(upstream, before + issued) - before;
  if (sends < answered || sends > issued) {
    throw new Error(`${answered} answers to ${issued} requests made ${sends} sends, not one each.`);
  }
  return { ...results[0], answered, issued, perSecond: total("perSecond") };
}

/** A load that must cost the upstream nothing. */
export async function loadNotSending(
  rig: Rig,
  upstream: Upstream,
  call: Call,
  shape: Load = {},
): Promise<LoadResult> {
  const before = await upstream.sends();
  const result = await load(rig, call, shape);
  const sends = await upstream.sends() - before;
  if (sends > 0) throw new Error(`${call.method} ${call.url} made ${sends} sends, not none.`);
  return result;
}

/** Waits for `count` sends more than `before`, and fails if there are any beyond those. */
export async function expectSends(
  upstream: Upstream,
  before: number,
  count: number,
): Promise<void> {
  let sends = 0;
  await until(`${count} requests to reach ${upstream.url}`, async () => {
    sends = await upstream.sends() - before;
    return sends >= count;
  }, { seconds: 600 });
  if (sends > count) throw new Error(`${upstream.url} received ${sends} requests, not ${count}.`);
}

/** The count of sends once it has reached `expected` or stood still for a second. */
async function settledSends(upstream: Upstream, expected: number): Promise<number> {
  let sends = await upstream.sends();
  for (let still = 0; sends < expected && still < 20; still++) {
    await sleep(50);
    const now = await upstream.sends();
    if (now > sends) still = 0;
    sends = now;
  }
  return sends;
}
