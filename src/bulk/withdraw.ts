import pMap from "p-map";
import { draining } from "../base/errors.ts";
import { Wakeup } from "../base/wakeup.ts";
import type { BulkOutcome } from "../model/bulk_outcomes.ts";
import { type Filter, matches } from "../model/filter.ts";
import { checkedFilter, type Selection } from "../model/selection.ts";
import { hasNoJobComing, isOpen, latest, type Submit } from "../model/submit.ts";
import { stopSending } from "../model/transitions.ts";
import { StoreUnconfirmed } from "../store/errors.ts";
import type { BulkDeps } from "./bulk.ts";
import { BulkReport } from "./report.ts";
import { AT_ONCE, type BulkOptions, selected } from "./selection.ts";

/** On a shared store, a withdrawal that is unfinished at two looks this far apart is taken over. */
const TAKE_OVER_MS = 60_000;

/**
 * Withdraws many submits. The filter is stored first, which binds at once, and then each submit is
 * marked. If that is cut short, the marking is finished in the background.
 */
export class BulkWithdrawals {
  /** The withdrawals that this process is marking, each with what hears of others' marks. */
  #marking = new Map<string, (before: Submit, after: Submit) => void>();
  #wakeup: Wakeup;
  /** Set once a withdrawal's write has gone unconfirmed. It may turn up later, with no call to mark it. */
  #mayBeStored = false;

  constructor(private readonly deps: BulkDeps) {
    this.#wakeup = new Wakeup(deps.records.store.context.runtime);
    deps.records.onChange((before, after) => {
      if (before && !latest(before).stopped && latest(after).stopped) {
        this.#marking.forEach((hear) => hear(before, after));
      }
    });
  }

  start(): void {
    const { records: { store }, stops } = this.deps;
    const { tasks, runtime } = store.context;
    stops.onChange(() => this.#mayBeStored && this.#wakeup.wake());
    let seenBefore: string[] = [];
    tasks.loop("bulk withdrawals", async () => {
      const left = stops.unfinished().filter(([id]) => !this.#marking.has(id));
      for (const [id, { filter }] of left) {
        if (store.shared && !seenBefore.includes(id)) continue;
        await this.#mark(id, filter, new BulkReport("withdraw", false))
          .catch((error) => tasks.stopping || Promise.reject(error));
      }
      seenBefore = left.map(([id]) => id);
      return Math.min(
        await stops.dropOld(),
        store.shared ? runtime.now() + TAKE_OVER_MS : Infinity,
      );
    }, this.#wakeup);
  }

  async withdraw(selection: Selection, options: BulkOptions): Promise<BulkReport> {
    const { records, service, stops } = this.deps;
    const { dryRun = false, onItem } = options;
    const report = new BulkReport("withdraw", dryRun, onItem);
    if (dryRun || "keys" in selection) {
      for await (const page of selected(this.deps, selection, options)) {
        await pMap(page, async (before) => {
          const now = records.store.context.runtime.now();
          const submit = dryRun ? stopSending(before, now) : await service.withdraw(before.key);
          report.add({ submit, outcome: outcomeOf(submit, latest(before).state === "queued") });
        });
      }
      return report;
    }
    const filter = checkedFilter(selection.filter);
    const startedAt = records.store.context.runtime.now();
    try {
      await this.#mark(await stops.add(filter), filter, report, startedAt);
    } catch (error) {
      this.#mayBeStored ||= error instanceof StoreUnconfirmed;
      throw error;
    } finally {
      this.#wakeup.wake();
    }
    return report;
  }

  /** Marks every submit that the stored withdrawal `id` covers, and then ends that withdrawal. */
  async #mark(id: string, filter: Filter, report: BulkReport, startedAt = Infinity): Promise<void> {
    const { records, stops } = this.deps;
    const { tasks } = records.store.context;
    const count = (before: Submit, submit: Submit): void => {
      const attempt = latest(submit);
      const isNew = latest(before).state === "queued" ||
        (attempt.state === "withdrawn" && attempt.settledAt > startedAt);
      report.add({ submit, outcome: outcomeOf(submit, isNew) });
    };
    // Whoever comes to a covered submit first marks it, such as a worker. If that takes it out of
    // the filter, the walk below may never meet it, so it is counted as it changes.
    this.#marking.set(id, (before, after) => {
      if (matches(filter, before) && !matches(filter, after)) count(before, after);
    });
    try {
      await this.#applyStops(
        filter,
        (seen, submit) => matches(filter, submit) && count(seen, submit),
      );
      if (tasks.stopping) throw draining();
      // A send that had just begun may come back unsent, and so be queued again.
      const isQueued = filter.state === "queued";
      if (isQueued || records.store.shared) {
        for (const state of ["in_doubt", "queued"] as const) {
          if (isQueued || (filter.state ?? state) === state) {
            await this.#applyStops({ ...filter, state });
          }
        }
      }
      await stops.finish(id);
    } finally {
      this.#marking.delete(id);
    }
  }

  async #applyStops(filter: Filter, done?: (seen: Submit, submit: Submit) => void): Promise<void> {
    const { records, stops, workers } = this.deps;
    for await (const page of selected(this.deps, { filter }, {})) {
      await pMap(page, async (seen) => {
        const isDone = latest(seen).state === "accepted" || !stops.covers(seen);
        const submit = isDone
          ? seen
          : await records.update(seen.id, (current) => stops.apply(current));
        const attempt = latest(submit);
        if (attempt.stopped && isOpen(attempt)) workers.workOn(submit.id);
        // One that is not stopped, though it could be, was opened after the withdrawal.
        if (attempt.stopped || attempt.state === "accepted") done?.(seen, submit);
      }, { concurrency: AT_ONCE });
    }
  }
}

function outcomeOf(submit: Submit, wasQueued: boolean): BulkOutcome {
  const attempt = latest(submit);
  if (attempt.state === "accepted") return "too_late";
  if (!hasNoJobComing(attempt) || attempt.abandoned) return "in_doubt";
  return wasQueued ? "withdrawn" : "already_ended";
}
