import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { startSimulator } from "../../../src/simulator/server.ts";
import type { Options } from "../options.ts";
import { handOverCall, paidCall, withKey } from "../rig/calls.ts";
import { load } from "../rig/load.ts";
import { atLeast, atMost, figure, printTable } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { until } from "../rig/until.ts";
import { API_KEY, startSidecar } from "../servers/sidecar.ts";

const WORKERS = 64;
const FIRST_BACK_OFF_MS = 250;
const LONGEST_BACK_OFF_MS = 30_000;

type Sender = "sidecar" | "retry loop";

/** How much of the write limit a backlog uses, and how often it is refused. */
export async function drain(options: Options): Promise<void> {
  const cases = (["fixed", "sliding"] as const).flatMap((kind) =>
    (["sidecar", "retry loop"] as const).map((sender) => measure(sender, kind, options))
  );
  // No case is left running when another fails.
  await Promise.allSettled(cases);
  const { windows, writes, window } = options;
  printTable([
    [`${windows} x ${writes} writes in ${window} s`, "sends", "limit used", "sends refused"],
    ...await Promise.all(cases),
  ]);
}

/**
 * The clock runs from the first charge to the first one beyond the windows' budget, which cannot
 * come before they have ended. Counting charges in each window would hide a late start to each.
 */
async function measure(
  sender: Sender,
  windowKind: "fixed" | "sliding",
  options: Options,
): Promise<(string | number)[]> {
  const { windows, writes: writeBudget } = options;
  const windowMs = options.window * 1000;
  const budget = windows * writeBudget;
  const backlog = budget + writeBudget;
  await using sume = await startSimulator({ writeBudget, windowMs, windowKind });
  await using rig = new Rig(options);
  const spent = (): Promise<boolean> =>
    until(`the ${sender} to spend ${windows} windows`, () => sume.charges().length > budget, {
      everyMs: 100,
      seconds: 3 * windows * options.window + 60,
    });

  if (sender === "sidecar") {
    const { url } = await startSidecar(rig, sume.url);
    await load(rig, handOverCall(url), { count: backlog });
    await spent();
  } else {
    const stop = new AbortController();
    await Promise.all([
      retryLoop(sume.url, backlog, stop.signal),
      spent().finally(() => stop.abort()),
    ]);
  }

  const charges = sume.charges();
  if (new Set(charges.map(({ key }) => key)).size < charges.length) {
    throw new Error(`The ${sender} was charged twice for one key.`);
  }
  const end = charges[budget].at;
  const sends = sume.sends({ paid: true }).filter(({ at }) => at <= end);
  const used = 100 * windows * windowMs / (end - charges[0].at);
  const refused = 100 * sends.filter(({ answer }) => answer?.status === 429).length / sends.length;
  const shares = sender === "sidecar"
    ? [atLeast(used, 95, "%"), atMost(refused, 1, "%")]
    : [`${figure(used)}%`, `${figure(refused)}%`];
  return [`${sender}, ${windowKind}`, sends.length, ...shares];
}

/** What an app does without the sidecar: workers that each back off, with jitter, after a 429. */
async function retryLoop(url: string, backlog: number, signal: AbortSignal): Promise<void> {
  setMaxListeners(0, signal);
  let taken = 0;
  const work = async (): Promise<void> => {
    while (taken < backlog) {
      const call = withKey(paidCall(url), `order-${taken++}`);
      const headers = { ...call.headers, "x-api-key": API_KEY };
      for (let ms = FIRST_BACK_OFF_MS;; ms = Math.min(ms * 2, LONGEST_BACK_OFF_MS)) {
        const answer = await fetch(call.url, { ...call, headers, signal });
        const text = await answer.text();
        if (answer.ok) break;
        if (answer.status !== 429) throw new Error(`The simulator refused the retry loop: ${text}`);
        await sleep(ms * (0.5 + Math.random() / 2), undefined, { signal });
      }
    }
  };
  await Promise.all(Array.from({ length: WORKERS }, work)).catch((error) => {
    if (!signal.aborted) throw error;
  });
}
