import { errorReply } from "./error_reply.ts";
import { Fifo } from "./fifo.ts";
import type { Reply } from "./reply.ts";
import type { Settings } from "./settings.ts";

export type Scope = "read" | "write";

const READS_PER_WRITE = 40;

export function scopeOf(method: string): Scope {
  return method === "GET" || method === "HEAD" ? "read" : "write";
}

/** The read and write limits of each API key. A refused request uses none. */
export class RateLimits {
  readonly #settings: Settings;
  /** For each limit, when each request in its window stops counting. */
  readonly #expiries = new Map<string, Fifo<number>>();

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  take(
    apiKey: string,
    scope: Scope,
    now: number,
  ): { headers: Record<string, string>; refusal?: Reply } {
    const { writeBudget, readBudget, windowMs, windowKind, rateLimitHeaders } = this.#settings;
    const limit = scope === "write" ? writeBudget : readBudget ?? writeBudget * READS_PER_WRITE;
    const name = `${scope} ${apiKey}`;
    const expiries = this.#expiries.get(name) ?? new Fifo<number>();
    this.#expiries.set(name, expiries);
    while ((expiries.first ?? Infinity) <= now) expiries.shift();

    // A fixed window opens with its first request, and all of its requests leave it together.
    const resetAt = expiries.first ?? now + windowMs;
    const allowed = expiries.size < limit;
    if (allowed) expiries.push(windowKind === "fixed" ? resetAt : now + windowMs);

    const resetSeconds = Math.ceil((resetAt - now) / 1000);
    return {
      headers: rateLimitHeaders
        ? {
          "ratelimit-limit": String(limit),
          "ratelimit-remaining": String(Math.max(0, limit - expiries.size)),
          "ratelimit-reset": String(resetSeconds),
        }
        : {},
      refusal: allowed
        ? undefined
        : errorReply("rate_limited", { retryAfter: resetSeconds, details: { scope } }),
    };
  }
}
