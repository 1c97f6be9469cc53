import pMap from "p-map";
import { Refusal } from "../base/errors.ts";
import { eraseAll } from "./erase.ts";
import type { BulkReport } from "./report.ts";
import { retryAll, type RetryOptions } from "./retry.ts";
import { AT_ONCE, type BulkOptions } from "./selection.ts";
import type { Selection } from "../model/selection.ts";
import { type LineOptions, type LineResult, submitLine } from "./submit.ts";
import { BulkWithdrawals } from "./withdraw.ts";
import type { Call } from "../model/call.ts";
import type { Dispatcher } from "../send/ports.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { SubmitService } from "../intake/service.ts";
import type { Stops } from "../rules/stops.ts";

export interface BulkDeps {
  records: SubmitRepository;
  service: SubmitService;
  stops: Stops;
  dispatcher: Dispatcher;
  events: { dropAbout(keys: Set<string>): Promise<void> };
  isAccountPaused(): boolean;
}

/** What can be done to many submits at once. Each action has a dry run, and is safe to repeat. */
export class BulkService {
  #withdrawals: BulkWithdrawals;

  constructor(private readonly deps: BulkDeps) {
    this.#withdrawals = new BulkWithdrawals(deps);
  }

  /** Begins to finish the withdrawals that a crash cut short. */
  start(): void {
    this.#withdrawals.start();
  }

  /** Hands the lines over. A refusal stands for a line that could not be read. */
  submit(lines: (Call | Refusal)[], options: LineOptions): Promise<LineResult[]> {
    return pMap(
      lines,
      (line): LineResult | Promise<LineResult> =>
        line instanceof Refusal
          ? { key: null, outcome: "refused", failure: line.failure }
          : submitLine(this.deps, line, options),
      { concurrency: AT_ONCE },
    );
  }

  withdraw(selection: Selection, options: BulkOptions = {}): Promise<BulkReport> {
    return this.#withdrawals.withdraw(selection, options);
  }

  get withdrawalsSeen(): number {
    return this.deps.stops.seen;
  }

  /** A withdrawal by a filter that comes while this runs stops the rest of what it matches. */
  retry(selection: Selection, options: RetryOptions): Promise<BulkReport> {
    return retryAll(this.deps, selection, options);
  }

  erase(selection: Selection, options: BulkOptions = {}): Promise<BulkReport> {
    return eraseAll(this.deps, selection, options);
  }
}
