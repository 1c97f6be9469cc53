import { CLOCK_SLACK_MS } from "../base/clock.ts";
import type { Context } from "../base/context.ts";
import { Refusal } from "../base/errors.ts";
import { isObject } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { toBytes } from "../base/text.ts";
import type { LookUp } from "./look_up.ts";
import { readDate } from "../model/calendar.ts";
import type { Spend } from "../spend/spend.ts";
import { Change } from "../store/change.ts";
import { fits as isStorable } from "../sume/answer.ts";
import type { JobReader, SumeJob } from "../sume/job_reader.ts";
import { unfoundCharges, withCost } from "../model/charges.ts";
import type { FoundJobs } from "../records/found_jobs.ts";
import { givenKey, type Identity, lookAlikeKey, withHashOf } from "../model/keys.ts";
import { keysOf } from "../intake/locator.ts";
import {
  addCharge,
  adoptInto,
  adoptNew,
  adoptOver,
  leftKeyFree,
  type ListedJob,
  liveJobIds,
  relationOf,
  replacesRequest,
  settle,
} from "../model/reconcile_transitions.ts";
import { hasRoomForCharge } from "../model/record_size.ts";
import type { SubmitRepository } from "../records/repository.ts";
import {
  hasNoJobComing,
  isDoubted,
  isOpen,
  isSending,
  type StoredRequest,
  type Submit,
} from "../model/submit.ts";

export const RECONCILE_OUTCOMES = [
  /** The store had it, at the right cost. */
  "agreed",
  /** The store had it, at another cost or not yet as final. */
  "corrected",
  /** It was in doubt. */
  "settled",
  /** Its key has another job too. It is now in the books. */
  "extra",
  /** The store lacked it, and now has it. */
  "adopted",
  /** The store lacks it. */
  "unknown",
] as const;
export type ReconcileOutcome = typeof RECONCILE_OUTCOMES[number];

/** What came of comparing one job with the store. */
export interface Compared {
  job: SumeJob;
  outcome: ReconcileOutcome;
  /** Every job of its key that was not refunded, if there are two or more. */
  duplicates?: string[];
}

export interface CompareOptions {
  adopt: boolean;
  /** A restore runs while nothing is sent, and a person's reconciling runs among live sends. */
  source: "reconcile" | "restore";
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

interface ReconcilerDeps {
  records: SubmitRepository;
  jobs: JobReader;
  lookUp: LookUp;
  spend: Spend;
  found: FoundJobs;
}

const DEFAULT_SPAN_MS = 30 * 86_400_000;
/** One step must answer before its caller gives up. */
const STEP_MS = 45_000;

/** Compares Sume's list of jobs with the store, and mends the store. It never sends paid work. */
export class Reconciler {
  constructor(private readonly context: Context, private readonly deps: ReconcilerDeps) {}

  /** Compares one page of the list. Each step is safe to repeat, on any replica. */
  async step({ from: date, adopt, cursor }: ReconcileRequest): Promise<ReconcileStep> {
    const { jobs, spend } = this.deps;
    const now = this.context.runtime.now();
    const from = date === undefined
      ? now - DEFAULT_SPAN_MS
      : spend.calendar.startOf(readDate("from", date));
    const until = now + STEP_MS;
    for await (const page of jobs.pages(until, "read", cursor)) {
      const recent = page.jobs.filter(({ createdAt }) => !(createdAt < from));
      const costed = await Promise.all(recent.map((job) => this.#withCost(job, until)));
      const compared = await this.compare(costed, { adopt, source: "reconcile" });
      return {
        compared,
        from,
        nextCursor: recent.length < page.jobs.length ? null : page.nextCursor,
      };
    }
    return { compared: [], from, nextCursor: null };
  }

  /** Compares jobs with the store. Those under one key take turns, in the order given. */
  async compare(jobs: SumeJob[], options: CompareOptions): Promise<Compared[]> {
    const byKey = Map.groupBy(jobs, (job) => identityOf(job)?.key ?? job);
    const groups = await Promise.all([...byKey.values()].map(async (group) => {
      const compared = [];
      for (const job of group) compared.push(await this.#compare(job, options));
      return compared;
    }));
    return groups.flat();
  }

  /**
   * Whether the job shows that the store has lost writes: it carries the key of a submit that the
   * store says was never sent, and Sume made it after that submit was taken.
   */
  async showsLostWrites(job: SumeJob): Promise<boolean> {
    const { records } = this.deps;
    const identity = identityOf(job);
    const submit = identity && await records.find(identity.key);
    if (submit?.state !== "queued" || submit.attempt !== identity?.attempt) return false;
    if (submit.charges.some(({ jobId }) => jobId === job.id)) return false;
    const listed = this.#listed(job, submit.attempt, "restore");
    return job.createdAt >= submit.updatedAt - CLOCK_SLACK_MS &&
      await this.#fits(submit, listed) && relationOf(submit, listed, true) === "unknown";
  }

  async #compare(job: SumeJob, options: CompareOptions): Promise<Compared> {
    const { records } = this.deps;
    const link = await records.linkOf(job.id);
    const identity = identityOf(job);
    const listed = this.#listed(job, link?.attempt ?? identity?.attempt ?? 1, options.source);
    const id = link?.id ?? (identity && await records.idOfAny(withHashOf(identity.key)));
    if (id) return await this.#compareWith(id, listed, options);
    if (!identity || !options.adopt || leftKeyFree(job)) return { job, outcome: "unknown" };
    const change = new Change();
    const request = await this.#requestOf(job, change);
    const submit = adoptNew(records.newId(), identity.key, listed, request);
    await this.deps.found.add(change, submit, job);
    const keys = await this.#keysFor(submit);
    if (await records.create(submit, keys, change)) return { job, outcome: "adopted" };
    return await this.#compare(job, options);
  }

  /** A run's key is also found by ids that look the same, unless those have a submit of their own. */
  async #keysFor({ key, ids }: Submit): Promise<string[]> {
    const isTaken = ids && await this.deps.records.idOf(lookAlikeKey(ids)) !== null;
    return keysOf({ key, ids: isTaken ? undefined : ids });
  }

  async #compareWith(id: string, listed: ListedJob, options: CompareOptions): Promise<Compared> {
    let outcome: ReconcileOutcome = "agreed";
    const stored = await this.deps.records.update(id, async (submit, change) => {
      const [result, next] = await this.#mend(submit, listed, options, change);
      outcome = result;
      return next;
    });
    const jobIds = liveJobIds(stored, listed.attempt);
    return { job: listed.job, outcome, duplicates: jobIds.length > 1 ? jobIds : undefined };
  }

  async #mend(
    submit: Submit,
    listed: ListedJob,
    { adopt, source }: CompareOptions,
    change: Change,
  ): Promise<[ReconcileOutcome, Submit]> {
    if (submit.charges.some(({ jobId }) => jobId === listed.job.id)) {
      const charges = withCost(submit.charges, listed.job);
      return charges === submit.charges
        ? ["agreed", submit]
        : ["corrected", { ...submit, charges }];
    }
    // The answer to the send that is under way will say which job it made.
    if (source === "reconcile" && isSending(submit)) return ["agreed", submit];
    const fits = await this.#fits(submit, listed);
    const relation = relationOf(submit, listed, fits);
    if (relation === "awaited") return ["settled", settle(submit, listed, fits)];
    // An open attempt has room kept for its own job, which must be recorded or it is sent again.
    const isOwn = relation === "unknown" && isOpen(submit) && listed.attempt === submit.attempt;
    if (!isOwn && !hasRoomForCharge(submit)) return ["unknown", submit];
    if (relation === "extra") return ["extra", addCharge(submit, listed)];
    if (!adopt) return ["unknown", submit];
    if (!replacesRequest(submit, listed, fits)) return ["adopted", adoptInto(submit, listed, fits)];
    await this.deps.found.add(change, submit, listed.job);
    return ["adopted", adoptOver(submit, listed, await this.#requestOf(listed.job, change))];
  }

  /** Whether the job can be the result of its attempt's request, as far as that is still known. */
  async #fits(submit: Submit, { job, attempt }: ListedJob): Promise<boolean> {
    if (attempt !== submit.attempt) return true;
    // Sume has said that another job holds this key. After doubt, that may be the submit's own.
    if (submit.keyOwner && !isDoubted(submit)) return false;
    if (submit.request.body) return await this.deps.lookUp.belongsTo(submit, job);
    // With no body to compare, only a send that may have made a job speaks for it.
    return !hasNoJobComing(submit) ||
      unfoundCharges(submit).some((entry) => entry.attempt === attempt);
  }

  #listed(job: SumeJob, attempt: number, source: CompareOptions["source"]): ListedJob {
    const now = this.context.runtime.now();
    const hour = this.deps.spend.hourOf(Math.min(job.createdAt || now, now));
    return { job, attempt, hour, source, now };
  }

  /** All that is known of an adopted job's request is what the job shows. */
  async #requestOf({ input, model }: SumeJob, change: Change): Promise<StoredRequest> {
    const body = isObject(input) && isStorable(input, LIMITS.bodyBytes)
      ? await this.deps.records.payloads.put(change, toBytes(JSON.stringify(input)))
      : null;
    return {
      path: "",
      fingerprint: "",
      model: model?.slice(0, LIMITS.keyChars),
      headers: {},
      body,
    };
  }

  /** The job with its cost, which the list may leave out. */
  async #withCost(job: SumeJob, until: number): Promise<SumeJob> {
    if (job.cost && job.cost.micros !== null) return job;
    return { ...job, cost: (await this.deps.jobs.job(job.id, "read", until))?.cost };
  }
}

/** The submit and the attempt that a job's key names, or null if no call could name that key. */
function identityOf({ key }: SumeJob): Required<Identity> | null {
  try {
    return key === null ? null : { attempt: 1, ...givenKey("key", key) };
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
}
