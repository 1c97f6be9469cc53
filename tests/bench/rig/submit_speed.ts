import type { Call } from "./calls.ts";
import { type Load, loadNotSending, type LoadResult, loadSending, type Upstream } from "./load.ts";
import type { Rig } from "./rig.ts";

const REPLAYED_KEYS = 1000;
const CUT_OFF = 256;
const WARM_UP_SECONDS = 2;

export function warmUp(
  rig: Rig,
  upstream: Upstream,
  calls: Call | Call[],
  seconds = WARM_UP_SECONDS,
): Promise<LoadResult> {
  return loadSending(rig, upstream, calls, { seconds });
}

/** Stores a thousand submits, and returns the load that goes round their keys. */
export async function storeKeys(rig: Rig, upstream: Upstream, call: Call): Promise<Load> {
  const { first } = await loadSending(rig, upstream, call, { count: REPLAYED_KEYS });
  return { first, cycle: REPLAYED_KEYS };
}

/** Repeats each key of an earlier load once, as real retries do. The first quarter is a warm-up. */
export async function firstReplayRate(
  rig: Rig,
  upstream: Upstream,
  call: Call,
  { first, answered }: LoadResult,
): Promise<number> {
  // The load's last requests were cut off, and may not have been stored.
  const count = answered - CUT_OFF;
  const warm = Math.ceil(count / 4);
  await loadNotSending(rig, upstream, call, { first, count: warm });
  return (await loadNotSending(rig, upstream, call, { first: first + warm, count: count - warm }))
    .perSecond;
}
