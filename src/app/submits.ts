import pMap from "p-map";
import { Refusal } from "../base/errors.ts";
import type { Bytes } from "../base/text.ts";
import { BulkReport } from "../bulk/report.ts";
import type { BulkOptions } from "../bulk/selection.ts";
import type { LineOptions, LineResult } from "../bulk/submit.ts";
import { type Cancellation, unknownKey, type Until } from "../intake/service.ts";
import type { Call, DryRun, Snapshot, SubmitResult, Wait } from "../model/call.ts";
import type { Job } from "../model/charge.ts";
import { jobOf } from "../model/charges.ts";
import { type Filter, isSameId } from "../model/filter.ts";
import type { Caller } from "../model/permissions.ts";
import { checkedFilter, type Selection } from "../model/selection.ts";
import { latest, type Submit } from "../model/submit.ts";
import { type JobResult, readResult } from "../records/job_result.ts";
import { listSubmits, type Page, type Query } from "../records/listing.ts";
import { StoreUnavailable, StoreUnconfirmed } from "../store/errors.ts";
import type { WaitReason } from "../sume/traffic.ts";
import { actAs } from "./act_as.ts";
import type { Core } from "./core.ts";

/** Makes, reads and stops one caller's submits. */
export interface Submits {
  /** Stores the call's submit or finds it, sets it going, and waits for it to settle or park. */
  submit(call: Call, wait: Wait): Promise<SubmitResult>;
  dryRun(call: Call): Promise<DryRun>;
  /**
   * `submit` in two halves, so that a large body can be let go of, or else the dry run that the
   * call asks for. The second half must be called. A call that `read` refuses is counted too.
   */
  take(
    read: () => Call & { dryRun?: boolean },
    wait: Wait,
  ): Promise<DryRun | (() => Promise<SubmitResult>)>;
  /** Hands the lines of a file over. A refusal stands for a line that could not be read. */
  handOver(lines: (Call | Refusal)[], options: LineOptions): Promise<LineResult[]>;

  /** The record, or a 404. */
  find(key: string): Promise<Submit>;
  /** The submit that has this job in any attempt, or null. */
  findByJob(jobId: string): Promise<Submit | null>;
  list(query: Query): Promise<Page>;
  /** A batch's submits, oldest first and a page at a time, or a 404. */
  inBatch(name: string): Promise<AsyncIterable<Submit[]>>;
  /** Waits until a submit has settled or parked, or until its job has ended too. It never sends. */
  waitFor(submit: Submit, until: Until, wait: Pick<Wait, "until" | "signal">): Promise<Submit>;

  /** The stored body of the live attempt, or null once it has been dropped. */
  requestBody(submit: Submit): Promise<Bytes | null>;
  /** Sume's success body, from memory if it has only just come. */
  receipt(snapshot: Snapshot): Promise<string | null>;
  /** How the job ended, unless it has not or its result has been dropped. */
  result(job: Job | null): Promise<JobResult | undefined>;
  /** `result` for a call that may have paid, which no error may tell that nothing was spent. */
  paidResult(job: Job | null): Promise<JobResult | undefined>;
  /** The receipt and the result together, for such a call. */
  paidAnswer(snapshot: Snapshot): Promise<{ receipt: string | null; result?: JobResult }>;
  /** Why the submit has not been sent yet. Null unless it is queued. */
  waitingFor(submit: Submit): WaitReason | null;
  /** When this sidecar last read the job at Sume, and whether its reads are failing. */
  lastRead(job: Job): { at: number | undefined; isFailing: boolean };

  /** A person stops it. Only the states `withdrawn` and `rejected` mean that no job is coming. */
  withdraw(key: string): Promise<Submit>;
  /** Withdraws it, or asks Sume to cancel its job if it has one. */
  cancel(key: string): Promise<Cancellation>;
  withdrawMany(selection: Selection, options?: BulkOptions): Promise<BulkReport>;
}

export function submitsFor(core: Core, caller: Caller): Submits {
  const { submits, records, bulk, batches, stats, waits, poller } = core;
  const { tenant } = caller;

  const isOwn = (owner: string | undefined): boolean =>
    tenant === undefined || isSameId(owner, tenant);

  /** The filter, kept to what the caller may see. Null if that leaves nothing. */
  function narrowed<F extends Filter>(filter: F): F | null {
    if (tenant === undefined) return filter;
    return isOwn(filter.tenant ?? tenant) ? { ...filter, tenant } : null;
  }

  /** Another tenant's key gets the same answer as one that does not exist. */
  async function find(key: string): Promise<Submit> {
    const submit = await records.find(key);
    if (submit && isOwn(submit.tenant)) return submit;
    throw unknownKey();
  }

  async function ownKey(key: string): Promise<string> {
    if (tenant !== undefined) await find(key);
    return key;
  }

  async function list(query: Query): Promise<Page> {
    const own = narrowed({ ...query, hidesKeys: tenant !== undefined });
    return own ? await listSubmits(records, own) : { submits: [], nextCursor: null };
  }

  function ownLine(line: Call | Refusal): Call | Refusal {
    try {
      return line instanceof Refusal ? line : actAs(caller, line);
    } catch (error) {
      if (error instanceof Refusal) return error;
      throw error;
    }
  }

  /** A call that is refused here never reaches the service, which counts all the others. */
  function readCounted<C extends Call>(read: () => C): C {
    try {
      return actAs(caller, read());
    } catch (error) {
      stats.called("refused", 0);
      throw error;
    }
  }

  async function receipt({ submit, reply }: Snapshot): Promise<string | null> {
    const attempt = latest(submit);
    if (attempt.state !== "accepted") return null;
    if (reply) return reply.text || null;
    return attempt.receipt && await records.payloads.readText(attempt.receipt);
  }

  const result: Submits["result"] = (job) => readResult(job, records.payloads);

  return {
    submit: async (call, wait) => await submits.submit(actAs(caller, call), wait),
    dryRun: async (call) => await submits.dryRun(actAs(caller, call)),
    take(read, wait): ReturnType<Submits["take"]> {
      const call = readCounted(read);
      return call.dryRun ? submits.dryRun(call) : submits.take(call, wait);
    },
    handOver: (lines, options) => bulk.submit(lines.map(ownLine), options),

    find,
    findByJob: async (jobId) => (await list({ jobId, limit: 1 })).submits[0] ?? null,
    list,
    inBatch: (batch) => batches.submits({ batch, tenant }),
    waitFor: (submit, until, wait) => submits.waitFor(submit, until, wait),

    requestBody: (submit) => submits.requestBody(submit),
    receipt,
    result,
    paidResult: (job) => result(job).catch(() => Promise.reject(new StoreUnconfirmed())),
    async paidAnswer(snapshot): ReturnType<Submits["paidAnswer"]> {
      try {
        return { receipt: await receipt(snapshot), result: await result(jobOf(snapshot.submit)) };
      } catch (error) {
        throw error instanceof StoreUnavailable ? new StoreUnconfirmed() : error;
      }
    },
    waitingFor: (submit) => waits.of(submit),
    lastRead: (job) => poller.lastRead(job.id),

    withdraw: async (key) => await submits.withdraw(await ownKey(key)),
    cancel: async (key) => await submits.cancel(await ownKey(key)),
    async withdrawMany(selection, options = {}): Promise<BulkReport> {
      if ("keys" in selection) {
        return await bulk.withdraw({ keys: await pMap(selection.keys, ownKey) }, options);
      }
      const filter = narrowed(checkedFilter(selection.filter));
      return filter
        ? await bulk.withdraw({ filter }, options)
        : new BulkReport("withdraw", options.dryRun ?? false);
    },
  };
}
