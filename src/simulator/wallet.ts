import type { ErrorCode } from "./error_reply.ts";
import type { Job } from "./job.ts";
import { roundUsd, toCents } from "./money.ts";
import type { Settings } from "./settings.ts";

/** Where the workspace's money is. An app's own books should say the same. */
export interface WalletTotals {
  /** Null if it never runs out. */
  balanceUsd: number | null;
  /** The holds of the jobs whose cost is not final yet. */
  heldUsd: number;
  /** The final cost of the jobs that completed. */
  chargedUsd: number;
  /** The holds of the jobs that did not complete. */
  refundedUsd: number;
}

/** The workspace's balance, which lives in the settings, and what each API key has spent. */
export class Wallet {
  readonly #settings: Settings;
  readonly #spentUsd = new Map<string, number>();
  readonly #totals = { heldUsd: 0, chargedUsd: 0, refundedUsd: 0 };

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  get totals(): WalletTotals {
    return { balanceUsd: this.#settings.balanceUsd ?? null, ...this.#totals };
  }

  /** What leaves the balance for a price. */
  debitFor(usd: number): number {
    return this.#settings.debit === "cents" ? toCents(usd) / 100 : roundUsd(usd);
  }

  refusal(apiKey: string, usd: number): ErrorCode | undefined {
    const { balanceUsd, spendLimitUsd } = this.#settings;
    if (usd > (balanceUsd ?? Infinity)) return "insufficient_funds";
    if (this.#spentWith(apiKey, usd) > (spendLimitUsd ?? Infinity)) {
      return "api_key_spend_limit_exceeded";
    }
  }

  hold({ apiKey, charge }: Job): void {
    this.#add("heldUsd", charge.usd);
    this.#spend(apiKey, charge.usd);
  }

  /** Replaces a job's hold with its cost. */
  capture(job: Job): void {
    this.#settle(job, job.costUsd);
    this.#add("chargedUsd", job.costUsd);
  }

  refund(job: Job): void {
    job.charge.refunded = true;
    this.#settle(job, 0);
    this.#add("refundedUsd", job.charge.usd);
  }

  /** A capture above its hold can empty the balance, but never takes it below zero. */
  topUp(usd: number): void {
    const { balanceUsd } = this.#settings;
    if (typeof balanceUsd !== "number") return;
    this.#settings.balanceUsd = Math.max(0, roundUsd(balanceUsd + usd));
  }

  #settle({ apiKey, charge }: Job, finalUsd: number): void {
    charge.finalUsd = finalUsd;
    this.#add("heldUsd", -charge.usd);
    this.#spend(apiKey, finalUsd - charge.usd);
  }

  #add(total: Exclude<keyof WalletTotals, "balanceUsd">, usd: number): void {
    this.#totals[total] = roundUsd(this.#totals[total] + usd);
  }

  #spend(apiKey: string, usd: number): void {
    this.#spentUsd.set(apiKey, this.#spentWith(apiKey, usd));
    this.topUp(-usd);
  }

  #spentWith(apiKey: string, usd: number): number {
    return roundUsd((this.#spentUsd.get(apiKey) ?? 0) + usd);
  }
}
