import type { ErrorCode } from "./error_reply.ts";
import type { Settings } from "./settings.ts";

/** Sums in millionths of a dollar, so that three prices of 0.4 fit a balance of 1.2. */
export function addUsd(a: number, b: number): number {
  return Math.round((a + b) * 1e6) / 1e6;
}

/** The workspace's balance, which lives in the settings, and what each API key has spent. */
export class Wallet {
  readonly #settings: Settings;
  readonly #spentUsd = new Map<string, number>();

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  refusal(apiKey: string, usd: number): ErrorCode | undefined {
    const { balanceUsd, spendLimitUsd } = this.#settings;
    if (usd > (balanceUsd ?? Infinity)) return "insufficient_funds";
    if (this.#spentWith(apiKey, usd) > (spendLimitUsd ?? Infinity)) {
      return "api_key_spend_limit_exceeded";
    }
  }

  /** A negative amount is a refund. */
  spend(apiKey: string, usd: number): void {
    this.#spentUsd.set(apiKey, this.#spentWith(apiKey, usd));
    this.topUp(-usd);
  }

  topUp(usd: number): void {
    const { balanceUsd } = this.#settings;
    if (typeof balanceUsd === "number") this.#settings.balanceUsd = addUsd(balanceUsd, usd);
  }

  #spentWith(apiKey: string, usd: number): number {
    return addUsd(this.#spentUsd.get(apiKey) ?? 0, usd);
  }
}
