// A retry of all that failed in a list, whichever attempt each is at. It is planned first and then
// run on just those submits and attempts, so what a person confirmed is what is paid for.
import { sha256 } from "../base/crypto.ts";
import type { BulkService } from "./bulk.ts";
import type { BulkItem } from "./report.ts";
import type { Filter } from "../model/filter.ts";
import type { Forecast } from "./forecast.ts";

export interface RetryPlan {
  /** The keys to retry, by the attempt that they are to start. */
  keys: Map<number, string[]>;
  count: number;
  /** What the new attempts should cost, and how many of them have no known price. */
  micros: number;
  unpriced: number;
  /** Those that failed and are left out, because they were stopped or would be refused. */
  leftOut: number;
  /** Equal for two plans only if they start the same attempts of the same submits. */
  digest: string;
}

export interface RetryResult {
  retried: number;
  /** Set if the account is still refusing, so that one attempt was spent and the rest were kept. */
  stoppedByAccount: boolean;
}

/** A selection by keys is read whole, so a long one goes in pieces. */
const KEYS_AT_ONCE = 500;

export async function planRetry(
  bulk: BulkService,
  filter: Filter,
  forecast: Forecast,
): Promise<RetryPlan> {
  const plan = { keys: new Map<number, string[]>(), count: 0, micros: 0, unpriced: 0, leftOut: 0 };
  // Each dry run names the other attempts that it met, and the loop goes on to those.
  const attempts = new Set([2]);
  for (const attempt of attempts) {
    const keys: string[] = [];
    const onItem = ({ submit, outcome, priceMicros }: BulkItem): void => {
      if (outcome !== "retried") return;
      keys.push(submit.key);
      const price = priceMicros ?? forecast.lastPrice(submit);
      if (price === null) plan.unpriced++;
      else plan.micros += price;
    };
    const report = await bulk.retry({ filter }, { attempt, dryRun: true, onItem });
    for (const other of Object.keys(report.otherAttempts)) attempts.add(Number(other) + 1);
    if (keys.length > 0) plan.keys.set(attempt, keys.sort());
    plan.count += keys.length;

    plan.leftOut += (report.counts.stopped ?? 0) + (report.counts.refused ?? 0);
  }
  return { ...plan, digest: sha256(JSON.stringify([...plan.keys])) };
}

export async function runRetry(bulk: BulkService, plan: RetryPlan): Promise<RetryResult> {
  const result = { retried: 0, stoppedByAccount: false };
  const onItem = ({ outcome, failure }: BulkItem): void => {
    if (outcome === "retried") result.retried++;
    if (failure?.error.code === "account_paused") result.stoppedByAccount = true;
  };
  const rulesVersion = await bulk.rulesVersion();
  for (const [attempt, keys] of plan.keys) {
    for (let at = 0; at < keys.length && !result.stoppedByAccount; at += KEYS_AT_ONCE) {
      await bulk.retry({ keys: keys.slice(at, at + KEYS_AT_ONCE) }, {
        attempt,
        onItem,
        rulesVersion,
      });
    }
  }
  return result;
}
