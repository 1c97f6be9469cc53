import { type Failure, Refusal } from "../base/errors.ts";
import type { StoredEvent } from "../events/outbox.ts";
import type { Budget, Standing } from "../model/budget.ts";
import type { Wait } from "../model/call.ts";
import type { Filter } from "../model/filter.ts";
import type { JOB_UNREADABLE } from "../model/outcome.ts";
import type { State } from "../model/submit.ts";
import { countProblem, type ProblemGroup, problemGroups } from "../records/attention.ts";
import type { Batch } from "../records/batches.ts";
import { type Count, countSubmits } from "../records/count.ts";
import { type Matches, search } from "../records/search.ts";
import type { Stats } from "../records/stats.ts";
import { isOrdered, isPersons, isTimed, type Pause } from "../rules/pause.ts";
import { type BudgetName, BudgetService, type BudgetState } from "../spend/budget_service.ts";
import type { Scope, WaitReason } from "../sume/traffic.ts";
import type { Core } from "./core.ts";

/** Reads what concerns every tenant. Nothing here changes a submit or a rule. */
export interface Workspace {
  /** How many submits are in a state or have a job that Sume will not show, or how many events wait. */
  count(what: State | typeof JOB_UNREADABLE | "events"): number;
  /** How many submits match, or null if only reading all of them could tell. */
  countMatching(filter: Filter): Promise<Count | null>;
  /** How many queued submits wait for this reason. It is quick, and so may be a little old. */
  countWaiting(reason: WaitReason): Promise<number>;
  countProblem(problem: string): Promise<number>;
  /** The `limit` commonest problems, and how many causes there are in all. */
  problems(limit: number): Promise<{ groups: ProblemGroup[]; causes: number }>;
  /** How long the first handed-over submit in the queue has been due. */
  backlogAgeMs(): Promise<number>;
  search(text: string): Promise<Matches[]>;

  /** A page of batches, in order of name. */
  batches(paging: Paging): Promise<{ batches: Batch[]; nextCursor: string | null }>;
  /** The batch, or a 404. A wait ends early once none of it is waiting or running. */
  batch(name: string, wait?: Pick<Wait, "until" | "signal">): Promise<Batch>;

  /** Whether this sidecar delivers events. */
  postsEvents: boolean;
  /** A page of the undelivered events, in the order of their next tries. */
  events(paging: Paging): Promise<{ events: StoredEvent[]; nextCursor: string | null }>;
  /** Null once it has been delivered or dropped. */
  event(id: string): Promise<StoredEvent | null>;

  pauses(): PauseState[];
  pause(scope: Scope): PauseState | undefined;

  /** The budget as it was set, without its use. */
  budget(name: BudgetName): Budget | undefined;
  /** Every budget with its use, or just the one that covers a tenant. */
  budgets(tenant?: string): Promise<BudgetState[]>;
  /** How each limit stands, for every account that has a budget or has spent this month. */
  standings(): Promise<Standing[]>;
  /** How many tenants have handed-over submits that wait for room in a budget. */
  countBlockedTenants(): number;
  countBudgetEvents(): Record<string, number>;

  /** What this process has seen since it started. */
  activity(): Pick<Stats, "startedAt" | "calls" | "sends" | "suspectKeys" | "minutes" | "suspects">;
  /** Tells one listener how long each paid call and each send took. */
  onTimes(listener: Pick<Stats, "onCall" | "onSend">): void;
}

interface Paging {
  limit: number;
  cursor?: string;
}

export interface PauseState {
  scope: Scope;
  cause: Failure;
  /** What ends it: a person, the end of catching up, more funds, or a probe that succeeds. */
  endsBy: "person" | "catch_up" | "funds" | "probe";
  /** No probe goes before this time. */
  until: number;
}

export function workspaceOf(core: Core): Workspace {
  const { records, batches, outbox, limiter, waits, spend, stats } = core;
  const budgets = new BudgetService(spend);
  const pauses = (): PauseState[] => limiter.pauses.list().map(pauseState);
  return {
    count: (what) => records.store.count(what),
    countMatching: (filter) => countSubmits(records, filter),
    countWaiting: (reason) => waits.recentCount(reason),
    countProblem: (problem) => countProblem(records, problem),
    problems: (limit) => problemGroups(records, limit),
    backlogAgeMs: () => records.queues.oldestAgeMs(),
    search: (text) => search(records, text),

    batches: (paging) => batches.list(paging),
    batch: (name, wait) => wait ? batches.waitFor(name, wait) : batches.get(name),

    postsEvents: outbox.isOn,
    events: (paging) => outbox.page(paging),
    event: (id) =>
      outbox.find(id).catch((error) =>
        error instanceof Refusal && error.failure.status === 404 ? null : Promise.reject(error)
      ),

    pauses,
    pause: (scope) => pauses().find((pause) => pause.scope === scope),

    budget: (name) => budgets.get(name),
    budgets: (tenant) => budgets.list(tenant),
    standings: () => spend.standings.all(),
    countBlockedTenants: () => spend.budgetHolds.size,
    countBudgetEvents: () => spend.notices.counts,

    activity(): ReturnType<Workspace["activity"]> {
      const { startedAt, calls, sends, suspectKeys, minutes, suspects } = stats;
      return { startedAt, calls, sends, suspectKeys, minutes, suspects };
    },
    onTimes: (listener) => void Object.assign(stats, listener),
  };
}

function pauseState(pause: Pause): PauseState {
  const { scope, cause, until } = pause;
  if (isOrdered(scope)) {
    return { scope, cause, until, endsBy: isPersons(scope) ? "person" : "catch_up" };
  }
  return { scope, cause, until, endsBy: isTimed(pause) ? "probe" : "funds" };
}
