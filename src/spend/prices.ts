import { LRUCache } from "lru-cache";
import type { Context } from "../base/context.ts";
import { type Failure, failure, Refusal, refuse, retryableIn } from "../base/errors.ts";
import { within } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import type { PriceReader } from "../sume/price_reader.ts";
import type { Holds } from "../rules/holds.ts";

export interface PricedRequest {
  path: string;
  /** Equal for equal bodies. */
  fingerprint: string;
  body: Bytes;
}

export type Price = { micros: number } | { failure: Failure };

const ESTIMATE_TIMEOUT_MS = 10_000;
/** How long an estimate is trusted. Sume can change its prices. */
const FRESH_MS = 60_000;
const CACHED_PRICES = 10_000;
const RETRY_SECONDS = 2;
/** While the estimate is away, work that nobody waits for asks at least this often. */
const LONGEST_REST_MS = 10_000;

/** What a request will cost. An unknown price is a refusal, and never zero. */
export class Prices {
  /** Holds promises, so that equal requests that arrive together share one estimate. */
  #recent = new LRUCache<string, { askedAt: number; micros: Promise<number | null> }>({
    max: CACHED_PRICES,
  });

  constructor(
    private readonly context: Context,
    private readonly reader: PriceReader,
    private readonly holds: Holds,
    private readonly unpricedMicros: number | undefined,
  ) {}

  async of(request: PricedRequest): Promise<Price> {
    try {
      const micros = await this.#ask(request) ?? this.unpricedMicros;
      return micros === undefined ? { failure: unknownPrice() } : { micros };
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return { failure: estimateAway(error.failure) };
    }
  }

  #ask({ path, fingerprint, body }: PricedRequest): Promise<number | null> {
    const { runtime } = this.context;
    const id = `${fingerprint} ${path}`;
    const askedAt = runtime.now();
    const recent = this.#recent.get(id);
    if (recent && askedAt - recent.askedAt < FRESH_MS) return recent.micros;
    this.holds.trying("estimate", LONGEST_REST_MS);
    const micros = within(
      runtime,
      ESTIMATE_TIMEOUT_MS,
      this.reader.price(path, body, askedAt + ESTIMATE_TIMEOUT_MS),
      () => Promise.reject(refuse("sume_unreachable", "It took too long.")),
    );
    this.#recent.set(id, { askedAt, micros });
    micros.then(() => this.holds.lift("estimate"), () => {
      this.#recent.delete(id);
      this.holds.failed("estimate");
    });
    return micros;
  }
}

function unknownPrice(): Failure {
  return failure(
    "price_unknown",
    "A budget or max_spend_usd applies, and Sume cannot price this request, so nothing was sent. " +
      "Name a model from Sume's open catalog, give a run its generation_spend_cap_usd, or set " +
      "ONCE_UNPRICED_USD to the most that such a request can cost.",
  );
}

function estimateAway({ error }: Failure): Failure {
  const message = "The price is needed and Sume's estimate could not be had, so nothing was " +
    `sent. Repeat the same call later. (${error.code}: ${error.message})`;
  const waitMs = 1000 * (error.retry_after_seconds ?? RETRY_SECONDS);
  return retryableIn(failure("sume_unreachable", message), waitMs);
}
