import type { Call } from "./calls.ts";
import { type Load, loadNotSending, loadSending, type Upstream } from "./load.ts";
import type { Rig } from "./rig.ts";

const REPLAYED_KEYS = 1000;
const WARM_UP_SECONDS = 2;

export async function warmUp(
  rig: Rig,
  upstream: Upstream,
  calls: Call | Call[],
  seconds = WARM_UP_SECONDS,
): Promise<void> {
  await loadSending(rig, upstream, calls, { seconds });
}

/** Stores a thousand submits, and returns the load that goes round their keys. */
export async function storeKeys(rig: Rig, upstream: Upstream, call: Call): Promise<Load> {
  const { first } = await loadSending(rig, upstream, call, { count: REPLAYED_KEYS });
  return { first, cycle: REPLAYED_KEYS };
}

export async function replayRate(rig: Rig, upstream: Upstream, call: Call): Promise<number> {
  const keys = await storeKeys(rig, upstream, call);
  await loadNotSending(rig, upstream, call, { ...keys, seconds: WARM_UP_SECONDS });
  return (await loadNotSending(rig, upstream, call, keys)).perSecond;
}
