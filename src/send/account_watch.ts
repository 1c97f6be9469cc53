import type { Context } from "../base/context.ts";
import { readBalance } from "../sume/balance.ts";
import type { Relay } from "../sume/relay.ts";
import { balanceCanEnd, isAboutFunds } from "../rules/pause.ts";
import type { RateLimiter } from "./rate_limiter.ts";

const READ_EVERY_MS = 15_000;
/** A waiting caller may be waiting for the reading. */
const READ_WITHIN_MS = 2000;
/** However many callers come, they share a few readings a second. */
const REST_MS = 200;

/** While the `account` pause is on, keeps reading the balance, which costs nothing. */
export function watchAccount(context: Context, limiter: RateLimiter, relay: Relay): void {
  const { runtime, tasks } = context;
  const readIfPaused = async (): Promise<number> => {
    const pause = limiter.pauses.get("account");
    if (!balanceCanEnd(pause)) return Infinity;
    // After a 401 the sends probe for themselves, so a reading matters only if there are none.
    const firstReadAt = isAboutFunds(pause) ? 0 : pause.since + READ_EVERY_MS;
    if (runtime.now() < firstReadAt) return firstReadAt;

    const askedAt = runtime.now();
    const balanceMicros = await readBalance(relay, askedAt + READ_WITHIN_MS);
    if (!tasks.stopping) await limiter.reportBalance(balanceMicros, askedAt);
    await tasks.sleep(runtime.now() + REST_MS);
    return runtime.now() + READ_EVERY_MS;
  };
  tasks.loop("account watch", readIfPaused, limiter.balanceWanted);
}
