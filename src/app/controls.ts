import { Refusal } from "../base/errors.ts";
import { parseUsd } from "../base/money.ts";
import { Forecast, type QueueForecast } from "../bulk/forecast.ts";
import type { BulkReport } from "../bulk/report.ts";
import type { RetryOptions } from "../bulk/retry.ts";
import { planRetry, type RetryPlan, type RetryResult, runRetry } from "../bulk/retry_plan.ts";
import type { BulkOptions } from "../bulk/selection.ts";
import type { StoredEvent } from "../events/outbox.ts";
import { startNextAttempt, withEditedBody } from "../intake/new_attempt.ts";
import type { Resolution } from "../intake/service.ts";
import type { Filter } from "../model/filter.ts";
import { type Selection, wholeBatch } from "../model/selection.ts";
import type { Submit } from "../model/submit.ts";
import type { Token, TokenRequest } from "../model/token.ts";
import type { ReconcileRequest, ReconcileStep } from "../observe/reconciler.ts";
import { dismiss, dismissAll } from "../records/attention.ts";
import {
  type BudgetName,
  BudgetService,
  type BudgetState,
  type GivenLimits,
} from "../spend/budget_service.ts";
import type { Scope } from "../sume/traffic.ts";
import type { Core } from "./core.ts";

/** What only the owner may do, and the forecasts that a person sees before doing it. */
export interface Controls {
  /** Settles a parked submit. */
  resolve(key: string, resolution: Resolution): Promise<Submit>;
  /** Starts the attempt after the one that `seen` is at. Asking twice with the same `seen` pays once. */
  startNextAttempt(seen: Submit, attempt: NextAttempt): Promise<Submit>;
  /** Takes the problem that `seen` has out of "Needs a person". */
  dismiss(seen: Submit): Promise<Submit>;
  /** Resolves with how many submits had the problem. */
  dismissAll(problem: string): Promise<number>;
  retryMany(selection: Selection, options: RetryOptions): Promise<BulkReport>;
  eraseMany(selection: Selection, options: BulkOptions): Promise<BulkReport>;
  planRetry(filter: Filter): Promise<RetryPlan>;
  runRetry(plan: RetryPlan): Promise<RetryResult>;
  /** Compares one page of Sume's list of jobs with the store. */
  reconcile(request: ReconcileRequest): Promise<ReconcileStep>;

  /**
   * The price of the submit's request, or of it with another body. It is null if nothing tells, and
   * undefined for a body that cannot be sent.
   */
  priceOf(submit: Submit, body?: string): Promise<number | null | undefined>;
  forecastQueue(): Promise<QueueForecast>;
  /** The part of the queue that more room in a budget could release. */
  forecastOverBudget(): Promise<QueueForecast>;
  forecastWithdrawal(filter: Filter): Promise<Reach>;

  /** Holds every paid send until the `manual` pause is lifted. */
  pause(): Promise<void>;
  lift(scope: Scope): Promise<void>;
  /** Replaces the whole budget. */
  setBudget(name: BudgetName, limits: GivenLimits): Promise<BudgetState>;
  /** Resolves with whether there was such a budget. */
  removeBudget(name: BudgetName): Promise<boolean>;
  createToken(request: TokenRequest): Promise<{ token: Token; secret: string }>;
  /** Oldest first. */
  tokens(): Token[];
  revokeToken(id: string): Promise<Token>;
  /** Makes an undelivered event due now. */
  retryEvent(id: string): Promise<StoredEvent>;
  dropEvent(id: string): Promise<StoredEvent>;
}

/** A new attempt, as a person has written it. */
interface NextAttempt {
  /** Left out, the stored body is sent. */
  body?: string;
  maxSpendUsd?: string;
  /** How long to wait for Sume's answer. The attempt goes on afterwards. */
  until: number;
}

/** How many submits a withdrawal would stop, and what the matching ones have cost so far. */
interface Reach extends Pick<BulkReport, "chargedMicros" | "heldMicros" | "unknownCosts"> {
  count: number;
}

export function controlsOf(core: Core): Controls {
  const { submits, records, bulk, batches, reconciler, waits, limiter, tokens, outbox } = core;
  const budgets = new BudgetService(core.spend);
  const forecastQueue = async (): Promise<QueueForecast> => (await Forecast.open(core)).queue();
  return {
    resolve: (key, resolution) => submits.resolve(key, resolution),
    startNextAttempt: (seen, { body, maxSpendUsd, until }) =>
      startNextAttempt(submits, seen, {
        request: body === undefined ? undefined : withEditedBody(seen, body),
        maxSpendMicros: maxSpendUsd ? parseUsd("max_spend_usd", maxSpendUsd) : undefined,
        until,
      }),
    dismiss: (seen) => dismiss(records, seen),
    dismissAll: (problem) => dismissAll(records, problem),
    retryMany: (selection, options) => bulk.retry(selection, options),
    eraseMany: (selection, options) => bulk.erase(selection, options),
    planRetry: async (filter) => planRetry(bulk, filter, await Forecast.open(core)),
    runRetry: (plan) => runRetry(bulk, plan),
    reconcile: (request) => reconciler.step(request),

    async priceOf(submit, body): Promise<number | null | undefined> {
      let request;
      try {
        request = body === undefined ? undefined : withEditedBody(submit, body);
      } catch (error) {
        if (error instanceof Refusal) return undefined;
        throw error;
      }
      return await (await Forecast.open(core)).priceOf(submit, request);
    },
    forecastQueue,
    async forecastOverBudget(): Promise<QueueForecast> {
      const count = await waits.count("budget");
      if (count === 0) return { count, priced: 0, micros: 0 };
      const queue = await forecastQueue();
      return { ...queue, count, micros: Math.round(queue.micros * count / (queue.count || 1)) };
    },
    async forecastWithdrawal(filter): Promise<Reach> {
      // A batch has totals, so stopping a million of its submits needs no walk first.
      const name = wholeBatch(filter);
      if (name !== undefined) {
        const batch = await batches.get(name);
        return { ...batch, count: batch.counts.waiting + batch.counts.parked };
      }
      const report = await bulk.withdraw({ filter }, { dryRun: true });
      return { ...report, count: report.changed };
    },

    pause: () => limiter.pause("manual"),
    lift: (scope) => limiter.lift(scope),
    setBudget: (name, limits) => budgets.set(name, limits),
    removeBudget: (name) => budgets.remove(name),
    createToken: (request) => tokens.create(request),
    tokens: () => tokens.list(),
    revokeToken: (id) => tokens.revoke(id),
    retryEvent: (id) => outbox.retry(id),
    dropEvent: (id) => outbox.drop(id),
  };
}
