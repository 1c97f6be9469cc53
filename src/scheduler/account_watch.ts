import type { Context } from "../base/context.ts";
import { readBalance } from "../sume/balance.ts";
import type { Relay } from "../sume/relay.ts";
import { isAboutFunds, type Pause } from "./pause.ts";
import type { RateLimiter } from "./rate_limiter.ts";

const READ_EVERY_MS = 15_000;

/**
 * While the `account` pause is on, reads the balance, which costs nothing, and lifts the pause
 * when its cause has gone.
 */
export function watchAccount(context: Context, limiter: RateLimiter, relay: Relay): void {
  const { runtime, tasks } = context;
  tasks.loop("account watch", async () => {
    if (!canBalanceTell(limiter.pauses.get("account"))) return runtime.now() + READ_EVERY_MS;
    const nextAt = runtime.now() + READ_EVERY_MS;
    const balanceMicros = await readBalance(relay, nextAt);
    const pause = limiter.pauses.get("account");
    if (!canBalanceTell(pause) || tasks.stopping) return nextAt;

    const next = afterReading(pause, balanceMicros);
    if (next === null) await limiter.lift("account");
    else if (next !== pause) await limiter.setPause(next);
    return nextAt;
  });
}

/** A key's spend limit does not show in the balance. */
function canBalanceTell(pause: Pause | undefined): pause is Pause {
  return pause?.cause.status === 401 || pause?.cause.status === 402;
}

/** The pause as a reading of the balance leaves it, or null if the reading ends it. */
function afterReading(pause: Pause, balanceMicros: number | null): Pause | null {
  // Any reading at all shows that Sume takes the API key again.
  if (!isAboutFunds(pause)) return balanceMicros === null ? pause : null;
  if (balanceMicros === null) {
    return pause.balanceUnreadable ? pause : { ...pause, balanceUnreadable: true };
  }
  // The first reading cannot show a rise, so it earns one try in place of that.
  if (pause.balanceMicros === undefined) {
    return { ...pause, balanceMicros, balanceUnreadable: false, failures: 1 };
  }
  if (balanceMicros > Math.max(0, pause.balanceMicros)) return null;
  const isNews = balanceMicros !== pause.balanceMicros || pause.balanceUnreadable;
  return isNews ? { ...pause, balanceMicros, balanceUnreadable: false } : pause;
}
