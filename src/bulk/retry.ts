// A retry names its attempt, and a submit that has reached that attempt is never opened again, so
// it can be repeated after any interruption. Every new attempt is handed over.
import pMap from "p-map";
import { failure, Refusal } from "../base/errors.ts";
import type { BulkOutcome } from "../model/bulk_outcomes.ts";
import type { Call } from "../model/call.ts";
import { jobOf } from "../model/charges.ts";
import { codeOf } from "../model/outcome.ts";
import { asksForStopped, type Selection } from "../model/selection.ts";
import { hasNoJobComing, latest, type Submit } from "../model/submit.ts";
import { isDead } from "../sume/answer.ts";
import type { BulkDeps } from "./bulk.ts";
import { asBooked, type BulkItem, BulkReport } from "./report.ts";
import { type BulkOptions, selected } from "./selection.ts";

export interface RetryOptions extends BulkOptions {
  attempt: number;
  /** Retries what a person withdrew or canceled too, without a filter that asks for just that. */
  reopen?: boolean;
  /** For a retry that goes in pieces: `BulkService.rulesVersion` before the first. */
  rulesVersion?: number;
}

/** Each retry of a failed job first asks Sume about that job. */
const AT_ONCE = 32;
/** How long the one attempt that tests the account pause is waited for. */
const TEST_MS = 30_000;
/** A dry run asks Sume for prices for this long, and counts the rest as unpriced. */
const PRICING_MS = 10_000;

export async function retryAll(
  deps: BulkDeps,
  selection: Selection,
  options: RetryOptions,
): Promise<BulkReport> {
  const { records, isAccountPaused } = deps;
  const { dryRun = false, onItem, signal } = options;
  const { runtime } = records.store.context;
  const report = new BulkReport("retry", dryRun, onItem);
  const pricesUntil = runtime.now() + PRICING_MS;
  const retry = new Retry(deps, selection, options, pricesUntil);
  let hasTestFailed = false;
  for await (const page of selected(deps, selection, options)) {
    const left = page.toSorted((a, b) => a.createdAt - b.createdAt || (a.id < b.id ? -1 : 1));
    // One goes first, so that an account that is still empty spends one key and not all of them.
    while (!dryRun && !hasTestFailed && left.length > 0 && isAccountPaused() && !signal?.aborted) {
      const first = await retry.one(left.splice(0, 1)[0]);
      const item = first.outcome === "retried" ? await retry.testPause(first) : first;
      hasTestFailed = first.outcome === "retried" && item.failure !== undefined;
      report.add(item);
    }
    const items = await pMap(left, (submit): BulkItem | Promise<BulkItem> => {
      if (!hasTestFailed && !signal?.aborted) return retry.one(submit);
      return { submit, outcome: retry.whyNot(submit) ?? "not_reached" };
    }, { concurrency: AT_ONCE });
    for (const item of items) report.add(item);
  }
  report.accountPaused = isAccountPaused();
  return report;
}

/** Whether its live attempt has ended with no result, so that another may follow. */
function hasFailed(submit: Submit): boolean {
  const status = jobOf(submit)?.status;
  return hasNoJobComing(latest(submit)) || (status !== undefined && isDead(status));
}

class Retry {
  constructor(
    private readonly deps: BulkDeps,
    private readonly selection: Selection,
    private readonly options: RetryOptions,
    private readonly pricesUntil: number,
  ) {}

  /** Why the submit gets no new attempt, or null if it gets one. */
  whyNot(submit: Submit): BulkOutcome | null {
    const { attempt, reopen } = this.options;
    const { stops } = this.deps;
    const { number, state, stopped, abandoned } = latest(submit);
    if (!hasFailed(submit)) return number >= attempt ? "already_retried" : "not_failed";
    if (submit.replacedBy !== undefined) return "already_retried";
    if (number !== attempt - 1) return "other_attempt";
    if (reopen || "keys" in this.selection) return null;
    // What was abandoned may have a job, so no filter is enough to pay for it again.
    if (asksForStopped(this.selection.filter)) return abandoned ? "stopped" : null;
    // A withdrawal by the sidecar counts too: its caller has left, and wants no later charge.
    const isStopped = stopped || state === "withdrawn" || jobOf(submit)?.status === "canceled";
    return isStopped || stops.covers(submit) || stops.isBatchStopped(submit.batch)
      ? "stopped"
      : null;
  }

  async one(listed: Submit): Promise<BulkItem> {
    const { records, service } = this.deps;
    const now = records.store.context.runtime.now();
    // The page may be minutes old by now.
    const submit = this.whyNot(listed) ? listed : await records.get(listed.id);
    const outcome = this.whyNot(submit);
    if (outcome) return { submit, outcome };
    const call = this.#callFor(submit);
    const { charges, request } = latest(submit);
    const lastPrice = charges.at(-1)?.micros || null;
    try {
      if (!this.options.dryRun) {
        const result = await service.submit(call, { until: now, handsOver: true });
        return { submit: result.submit, outcome: "retried", priceMicros: lastPrice };
      }
      if (request.body && (lastPrice || now > this.pricesUntil)) {
        return { submit, outcome: "retried", priceMicros: lastPrice };
      }
      const { priceMicros, failure } = await service.dryRun(call);
      // What is handed over waits for room in a budget.
      if (failure && !failure.error.retryable) throw new Refusal(failure);
      return { submit, outcome: "retried", priceMicros: asBooked(priceMicros) };
    } catch (error) {
      // The next submit would meet a retryable failure too.
      if (!(error instanceof Refusal) || error.failure.error.retryable) throw error;
      if (error.failure.error.code === "submit_withdrawn") return { submit, outcome: "stopped" };
      return { submit, outcome: "refused", failure: error.failure };
    }
  }

  /** Takes a new attempt through the account pause, which lets one go while a caller waits for it. */
  async testPause(item: BulkItem): Promise<BulkItem> {
    const { records, service, isAccountPaused } = this.deps;
    const until = records.store.context.runtime.now() + TEST_MS;
    const live = await records.get(item.submit.id);
    const { submit } = latest(live).state === "queued"
      ? await service.submit(this.#callFor(live), { until })
      : { submit: await service.waitFor(live, "settled", { until }) };
    if (!isAccountPaused()) return { ...item, submit };
    const [{ number, state }, code] = [latest(submit), codeOf(submit)];
    const message = `The account pause still stands: attempt ${number} of ${submit.key} ` +
      `is ${state}${code ? ` (${code})` : ""}. No other submit was retried.`;
    return { ...item, submit, failure: failure("account_paused", message) };
  }

  /** The path and the body are left to the attempt before, and its limit on the price is kept. */
  #callFor(submit: Submit): Call {
    const [{ key }, { maxSpendMicros }] = [submit, latest(submit)];
    const { attempt, rulesVersion } = this.options;
    return { key, attempt, maxSpendMicros, rulesVersion, request: { headers: {} } };
  }
}
