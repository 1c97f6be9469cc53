import { setTimeout as sleep } from "node:timers/promises";
import { findProgram, runProgram } from "./programs.ts";
import type { Service } from "./service.ts";

/** The resident memory of these processes together, in MB. */
export async function residentMb(...services: Service[]): Promise<number> {
  const pids = services.map(({ pid }) => pid).join(",");
  const listing = await runProgram(findProgram("ps"), { args: ["-o", "rss=", "-p", pids] });
  return listing.trim().split(/\s+/).reduce((sum, kib) => sum + Number(kib), 0) * 1024 / 1e6;
}

/** Does the work while sampling resident memory, and adds the highest sample to its result. */
export async function withPeakMemory<T>(
  services: Service[],
  work: () => Promise<T>,
  everyMs = 500,
): Promise<{ result: T; peakMb: number }> {
  let working = true;
  const sample = async (): Promise<number> => {
    let peak = 0;
    do {
      await sleep(everyMs);
      peak = Math.max(peak, await residentMb(...services));
    } while (working);
    return peak;
  };
  const [result, peakMb] = await Promise.all([work().finally(() => working = false), sample()]);
  return { result, peakMb };
}
