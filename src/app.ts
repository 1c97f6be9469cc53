// The one door to the core. Besides this file, a front end imports only model/, base/ and the
// settings, so the core can change without its routes, pages and commands.
import { forTenant } from "./app/act_as.ts";
import { type Controls, controlsOf } from "./app/controls.ts";
import type { Core } from "./app/core.ts";
import { type Spending, spendingFor } from "./app/spending.ts";
import { type Submits, submitsFor } from "./app/submits.ts";
import { type SumeCalls, sumeCallsFor } from "./app/sume_calls.ts";
import { hearWebhook, type WebhookOutcome } from "./app/webhook.ts";
import { type Workspace, workspaceOf } from "./app/workspace.ts";
import { isSecret } from "./base/crypto.ts";
import { draining } from "./base/errors.ts";
import { LIMITS } from "./base/limits.ts";
import type { Log } from "./base/log.ts";
import type { Runtime } from "./base/runtime.ts";
import { Semaphore } from "./base/semaphore.ts";
import type { Bytes } from "./base/text.ts";
import type { Config } from "./config.ts";
import { type Caller, OWNER, permit } from "./model/permissions.ts";
import { StoreUnavailable } from "./store/errors.ts";

export { backUpStore, compactStore, moveStore } from "./app/store_files.ts";
export { NEWEST_SCANNED } from "./records/search.ts";
export { MoveRefused, StoreInUse } from "./store/errors.ts";

// The plain data that the operations take and give.
export type { Submits, Workspace };
export type { OnProgress } from "./app/store_files.ts";
export type { RelayedError } from "./app/sume_calls.ts";
export type { PauseState } from "./app/workspace.ts";
export type { QueueForecast } from "./bulk/forecast.ts";
export type { BulkItem, BulkReport } from "./bulk/report.ts";
export type { BulkOptions } from "./bulk/selection.ts";
export type { LineResult } from "./bulk/submit.ts";
export type { StoredEvent, Undelivered } from "./events/outbox.ts";
export type { Resolution, Until } from "./intake/service.ts";
export type { Compared } from "./observe/reconciler.ts";
export type { ProblemGroup } from "./records/attention.ts";
export type { Batch } from "./records/batches.ts";
export type { Count } from "./records/count.ts";
export type { JobResult } from "./records/job_result.ts";
export type { Matches } from "./records/search.ts";
export type { Minute, Suspect } from "./records/stats.ts";
export type { BudgetName, BudgetState } from "./spend/budget_service.ts";
export type { AnswerMemory, Held } from "./sume/answer_memory.ts";
export type { Outgoing } from "./sume/client.ts";

/** What a front end works with, whoever is calling. */
export interface Surroundings {
  runtime: Runtime;
  log: Log;
  config: Config;
  /** Limits the bytes of callers' large bodies that are in memory at once. */
  bodyMemory: Semaphore;
}

/** A running sidecar, before it is known who is calling. */
export interface App extends Surroundings {
  /** Whose the credential is, if it is the owner's or a token that has not been revoked. */
  callerFor(credential: string): Caller | undefined;
  as(caller: Caller): CallerApp;
  /** Throws unless the store takes a write and no stop has begun. */
  checkReady(): Promise<void>;
  /** Takes a webhook, if Sume signed it with `secret`. */
  hearWebhook(secret: string, headers: Headers, body: Bytes): Promise<WebhookOutcome>;
}

/** The app as one caller sees it. For a tenant's token, no other tenant's submit or spend exists. */
export interface CallerApp extends Surroundings {
  caller: Caller;
  submits: Submits;
  spending: Spending;
  sume: SumeCalls;
  /** Throws a 403 unless the caller may read what concerns every tenant. */
  readonly workspace: Workspace;
  /** Throws a 403 unless the caller is the owner. */
  readonly controls: Controls;
  /** The same, kept to one tenant. Throws a 403 if the caller's token is another tenant's. */
  forTenant(tenant: string): CallerApp;
}

export function createApp(core: Core): App {
  const { runtime, log, config, tasks, tokens, records } = core;
  const surroundings = { runtime, log, config, bodyMemory: new Semaphore(LIMITS.bodyMemoryBytes) };
  const [workspace, controls] = [workspaceOf(core), controlsOf(core)];
  // The owner and each token are one object from call to call, so a submit builds none of this.
  const known = new WeakMap<Caller, CallerApp>();

  const as = (caller: Caller): CallerApp => known.getOrInsertComputed(caller, seenBy);
  const seenBy = (caller: Caller): CallerApp => {
    const submits = submitsFor(core, caller);
    return {
      ...surroundings,
      caller,
      submits,
      spending: spendingFor(core, caller),
      sume: sumeCallsFor(core, caller, submits),
      get workspace(): Workspace {
        permit(caller, "read_workspace");
        return workspace;
      },
      get controls(): Controls {
        permit(caller, "manage");
        return controls;
      },
      forTenant: (tenant) => seenBy(forTenant(caller, tenant)),
    };
  };

  return {
    ...surroundings,
    as,
    callerFor(credential): Caller | undefined {
      const { apiKey, token } = config;
      const isOwner = isSecret(credential, apiKey) || (token && isSecret(credential, token));
      return isOwner ? OWNER : tokens.callerFor(credential);
    },
    async checkReady(): Promise<void> {
      if (tasks.stopping) throw draining();
      await records.store.probe().catch((cause) => Promise.reject(new StoreUnavailable(cause)));
    },
    hearWebhook: (secret, headers, body) => hearWebhook(core, secret, headers, body),
  };
}
