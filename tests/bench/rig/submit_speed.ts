import type { Call } from "./calls.ts";
import { loadNotSending, loadSending, type Upstream } from "./load.ts";
import type { Rig } from "./rig.ts";

const REPLAYED_KEYS = 1000;

export async function warmUp(rig: Rig, upstream: Upstream, calls: Call | Call[]): Promise<void> {
  await loadSending(rig, upstream, calls, { seconds: rig.options.warmup });
}

/** Stores a thousand submits with `store`, then times `ask` going round their keys. */
export async function replayRate(
  rig: Rig,
  upstream: Upstream,
  store: Call,
  ask: Call = store,
): Promise<number> {
  const { first } = await loadSending(rig, upstream, store, { count: REPLAYED_KEYS });
  const keys = { first, cycle: REPLAYED_KEYS };
  await loadNotSending(rig, upstream, ask, { ...keys, seconds: 1 });
  return (await loadNotSending(rig, upstream, ask, keys)).perSecond;
}
