import pMap from "p-map";
import { Refusal } from "../base/errors.ts";
import type { SubmitService } from "../intake/service.ts";
import type { Call } from "../model/call.ts";
import type { Selection } from "../model/selection.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Stops } from "../rules/stops.ts";
import type { Workers } from "../send/workers.ts";
import { eraseAll } from "./erase.ts";
import type { BulkReport } from "./report.ts";
import { retryAll, type RetryOptions } from "./retry.ts";
import { AT_ONCE, type BulkOptions } from "./selection.ts";
import { type LineOptions, type LineResult, submitLine } from "./submit.ts";
import { BulkWithdrawals } from "./withdraw.ts";

export interface BulkDeps {
  records: SubmitRepository;
  service: SubmitService;
  stops: Stops;
  workers: Workers;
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

  /** The version of the rules now, for the start of a long action that later stops are to cover. */
  async rulesVersion(): Promise<number> {
    const { rules } = this.deps.records.store;
    await rules.refresh();
    return rules.version;
  }

  /** A withdrawal by a filter that comes while this runs stops the rest of what it matches. */
  async retry(selection: Selection, options: RetryOptions): Promise<BulkReport> {
    const rulesVersion = options.rulesVersion ?? await this.rulesVersion();
    return await retryAll(this.deps, selection, { ...options, rulesVersion });
  }

  erase(selection: Selection, options: BulkOptions = {}): Promise<BulkReport> {
    return eraseAll(this.deps, selection, options);
  }
}
