import type { Context } from "../base/context.ts";
import { readDate } from "../model/calendar.ts";
import { attemptWith } from "../model/charges.ts";
import type { Finding } from "../model/observe.ts";
import type { Spend } from "../spend/spend.ts";
import type { JobReader, SumeJob } from "../sume/job_reader.ts";
import type { Observation } from "./observer.ts";
import type { Scan } from "./scan.ts";

/** What came of comparing one job with the store. */
export interface Compared {
  job: SumeJob;
  outcome: Finding;
  /** Every job of its key that was not refunded, if there are two or more. */
  duplicates?: string[];
}

export interface ReconcileRequest {
  /** The first day to compare, in the operator's time zone. */
  from?: string;
  adopt: boolean;
  /** The `nextCursor` of the step before. */
  cursor?: string;
}

export interface ReconcileStep {
  compared: Compared[];
  from: number;
  /** Null once the list has been read back to `from`. */
  nextCursor: string | null;
}

const DEFAULT_SPAN_MS = 30 * 86_400_000;
/** One step must answer before its caller gives up. */
const STEP_MS = 45_000;

/** A scan that a person asks for, a page at a time, with a report of what it found. */
export class Reconciler {
  constructor(
    private readonly context: Context,
    private readonly deps: { scan: Scan; jobs: JobReader; spend: Spend },
  ) {}

  /** Each step is safe to repeat, on any replica. */
  async step({ from: date, adopt, cursor }: ReconcileRequest): Promise<ReconcileStep> {
    const { scan, spend } = this.deps;
    const now = this.context.runtime.now();
    const from = date === undefined
      ? now - DEFAULT_SPAN_MS
      : spend.calendar.startOf(readDate("from", date));
    const until = now + STEP_MS;
    for await (const { jobs, nextCursor } of scan.pages({ since: from, until, cursor })) {
      const costed = await Promise.all(jobs.map((job) => this.#withCost(job, until)));
      const seen = await scan.observe(costed, { adopt, source: "reconcile" });
      return { compared: seen.map(compared), from, nextCursor };
    }
    return { compared: [], from, nextCursor: null };
  }

  /** The job with its cost, which the list may leave out. */
  async #withCost(job: SumeJob, until: number): Promise<SumeJob> {
    if (job.cost && job.cost.micros !== null) return job;
    return { ...job, cost: (await this.deps.jobs.job(job.id, "read", until))?.cost };
  }
}

function compared({ job, finding, submit }: Observation): Compared {
  const jobIds = ((submit && attemptWith(submit, job.id))?.charges ?? [])
    .flatMap((charge) => charge.state === "refunded" ? [] : charge.job?.id ?? []);
  return { job, outcome: finding, duplicates: jobIds.length > 1 ? jobIds : undefined };
}
