import type { Context } from "../base/context.ts";
import { draining, type Failure, Refusal, refuse } from "../base/errors.ts";
import { within } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import type { Spend } from "../spend/spend.ts";
import { isTerminal } from "../sume/answer.ts";
import type { JobReader } from "../sume/job_reader.ts";
import { Admitter } from "./admitter.ts";
import {
  type Call,
  type DryRun,
  type Snapshot,
  SubmitRefusal,
  type SubmitResult,
  type Wait,
} from "../model/call.ts";
import { absentWaiters, type Callers } from "../send/callers.ts";
import type { ContentIndex } from "../records/content_index.ts";
import { conflict } from "../model/draft.ts";
import { isSameId } from "../model/filter.ts";
import type { FoundJobs } from "../records/found_jobs.ts";
import { Intake, type Taken } from "./intake.ts";
import { adopt, advanceJob } from "../model/job_transitions.ts";
import type { Decide } from "../model/key_window.ts";
import { sentKey } from "../model/keys.ts";
import { listSubmits, type Page, type Query } from "../records/listing.ts";
import { Locator } from "./locator.ts";
import type { Dispatcher, JobPoller } from "../send/ports.ts";
import { hasRoom, noRoom } from "../model/record_size.ts";
import type { SubmitRepository } from "../records/repository.ts";
import { resultFor } from "../model/results.ts";
import { needsReservation } from "../model/send_transitions.ts";
import type { Stats } from "../records/stats.ts";
import type { Stops } from "../rules/stops.ts";
import {
  hasNoJobComing,
  isHandedOver,
  isOpen,
  type Job,
  jobOf,
  type Parked,
  type Submit,
} from "../model/submit.ts";
import { abandon, hangUp, resend, stopSending } from "../model/transitions.ts";
import { waitFor } from "../records/wait_for.ts";

export interface ServiceDeps {
  records: SubmitRepository;
  stops: Stops;
  callers: Callers;
  spend: Spend;
  jobs: JobReader;
  dispatcher: Dispatcher;
  poller: JobPoller;
  stats: Stats;
  decide: Decide;
  /** Set while a restored store is catching up. */
  whyBehind(): Failure | undefined;
  contents: ContentIndex;
  found: FoundJobs;
  /** Whether this sidecar has somewhere to post events. */
  owesEvents: boolean;
}

export type Resolution = { jobId: string } | "resend" | "abandon";
export type Until = "settled" | "finished";

export const CANCEL_OUTCOMES = ["withdrawn", "canceled", "too_late", "in_doubt"] as const;
export interface Cancellation {
  outcome: typeof CANCEL_OUTCOMES[number];
  submit: Submit;
}

/** How long an action waits for Sume, or for the answer to a send that is under way. */
const ACTION_MS = 10_000;
/** A reader that does not wait for the job's end gives Sume this long to say how it is doing. */
const GLANCE_MS = 1000;

/**
 * All that can be done with a submit, for every front end. A method that takes `onlyTenant` treats
 * any other tenant's submit as unknown.
 */
export class SubmitService {
  #admitter: Admitter;
  #intake: Intake;

  constructor(private readonly context: Context, private readonly deps: ServiceDeps) {
    const locator = new Locator(deps.records, deps.contents, deps.found);
    this.#admitter = new Admitter(context, { ...deps, locator });
    this.#intake = new Intake(context, { ...deps, admitter: this.#admitter });
  }

  /** Stores the call's submit or finds it, sets it going, and waits for it to settle or park. */
  async submit(call: Call, wait: Wait): Promise<SubmitResult> {
    return await (await this.take(call, wait))();
  }

  /** `submit` in two halves, so that a large body can be let go of. The result must be called. */
  async take(call: Call, wait: Wait): Promise<() => Promise<SubmitResult>> {
    const startedAt = this.context.runtime.now();
    const taken = await this.#intake.take(call, wait).catch(this.#countRefusal(startedAt));
    return this.#finisher(taken, startedAt);
  }

  dryRun(call: Call, { skipPrice }: { skipPrice?: boolean } = {}): Promise<DryRun> {
    return this.#admitter.dryRun(call, skipPrice);
  }

  /** The record, or a 404. */
  async find(key: string, onlyTenant?: string): Promise<Submit> {
    const submit = await this.deps.records.find(key);
    if (submit && (onlyTenant === undefined || isSameId(submit.tenant, onlyTenant))) return submit;
    throw refuse("not_found", "No submit has this key. Use the key or url from its answer.");
  }

  /** The submit that has this job in any attempt, or null. */
  async findByJob(jobId: string, onlyTenant?: string): Promise<Submit | null> {
    return (await this.list({ jobId, limit: 1 }, onlyTenant)).submits[0] ?? null;
  }

  async list(query: Query, onlyTenant?: string): Promise<Page> {
    if (onlyTenant === undefined) return await listSubmits(this.deps.records, query);
    if (!isSameId(query.tenant ?? onlyTenant, onlyTenant)) return { submits: [], nextCursor: null };
    return await listSubmits(this.deps.records, { ...query, tenant: onlyTenant, hidesKeys: true });
  }

  /** The stored body of the live attempt, or null once it has been dropped. */
  async requestBody({ request }: Submit): Promise<Bytes | null> {
    return request.body && request.fingerprint !== ""
      ? await this.deps.records.payloads.read(request.body)
      : null;
  }

  /** Waits until a submit has settled or parked, or until its job has ended too. It never sends. */
  async waitFor(
    first: Submit,
    until: Until,
    wait: Pick<Wait, "until" | "signal">,
  ): Promise<Submit> {
    const { records, poller } = this.deps;
    const { runtime } = this.context;
    const isOver = (submit: Submit): boolean =>
      !isOpen(submit) && (until === "settled" || runningJob(submit) === null);
    if (isOver(first) || runtime.now() >= wait.until) return await this.#glance(first);
    let isPolling = false;
    const prod = (submit: Submit, wake: () => void): number => {
      const job = runningJob(submit);
      if (!job || isPolling) return Infinity;
      if (runtime.now() < poller.nextAt(job.id)) return poller.nextAt(job.id);
      isPolling = true;
      poller.refresh(submit, job).then(() => (isPolling = false, wake()));
      return Infinity;
    };
    return (await waitFor(records, first, { ...wait, isOver, prod })).submit;
  }

  /** A person stops it. Only the states `withdrawn` and `rejected` mean that no job is coming. */
  async withdraw(key: string, onlyTenant?: string): Promise<Submit> {
    return await this.#change(await this.find(key, onlyTenant), stopSending);
  }

  /** Withdraws it, or asks Sume to cancel its job if it has one. */
  async cancel(key: string, onlyTenant?: string): Promise<Cancellation> {
    const { jobs, records } = this.deps;
    const until = this.context.runtime.now() + ACTION_MS;
    const stopped = await this.withdraw(key, onlyTenant);
    let submit = isOpen(stopped) ? await this.waitFor(stopped, "settled", { until }) : stopped;
    if (hasNoJobComing(submit)) {
      return { outcome: submit.abandoned ? "in_doubt" : "withdrawn", submit };
    }
    if (submit.state !== "accepted") return { outcome: "in_doubt", submit };
    const { job } = submit;
    if (job && !isTerminal(job.status)) {
      const status = await jobs.cancel(job.id, this.context.runtime.now() + ACTION_MS);
      submit = await this.#change(
        submit,
        (current, now) => advanceJob(current, { ...job, status }, now),
      );
      await this.deps.poller.refresh(submit, job);
      submit = await records.get(submit.id);
    }
    return { outcome: jobOf(submit)?.status === "canceled" ? "canceled" : "too_late", submit };
  }

  /** An operator's decision on a parked submit. */
  async resolve(key: string, resolution: Resolution): Promise<Submit> {
    const { records, stops, decide, owesEvents } = this.deps;
    const parked = mustBeParked(await this.find(key));
    if (resolution === "abandon") {
      return await this.#change(parked, (current, now) => abandon(mustBeParked(current), now));
    }
    if (resolution !== "resend") return await this.#adopt(parked, resolution.jobId);
    return await this.#change(parked, (current) => {
      const exemptFrom = stops.inForce(current.batch);
      const interest = { deadline: null, owner: records.store.owner, owesEvents, exemptFrom };
      const resent = resend(mustBeParked(current), interest, decide());
      if (needsReservation(resent) && !hasRoom(resent)) throw noRoom(current);
      return resent;
    });
  }

  /** It takes no call, so that the function it returns keeps no body alive. */
  #finisher(taken: Taken, startedAt: number): () => Promise<SubmitResult> {
    return async () => {
      const result = await this.#resultOf(taken).catch(this.#countRefusal(startedAt));
      const tookMs = this.context.runtime.now() - startedAt;
      this.deps.stats.answered(result, taken.wait.handsOver === true, tookMs);
      return result;
    };
  }

  #countRefusal(startedAt: number): (error: unknown) => never {
    return (error) => {
      const isConflict = error instanceof Refusal &&
        error.failure.error.code === "idempotency_conflict";
      this.deps.stats.called(
        isConflict ? "conflict" : "refused",
        this.context.runtime.now() - startedAt,
      );
      throw error;
    };
  }

  async #resultOf(taken: Taken): Promise<SubmitResult> {
    const { submit: admitted, kind, claim } = taken;
    const ended = isOpen(admitted) ? await this.#stay(taken) : taken;
    // While this call waited, the request may have been refused and another put in its place.
    if (
      ended.submit.attempt === admitted.attempt &&
      ended.submit.request.fingerprint !== admitted.request.fingerprint
    ) {
      const request = { ...admitted.request, body: null };
      const refusal = await conflict(request, ended.submit, this.deps.records.payloads);
      throw new SubmitRefusal(refusal, ended.submit);
    }
    const submit = kind === "watch" ? resultFor(ended.submit, claim) : ended.submit;
    const origin = submit.state === "accepted" ? submit.origin : "created";
    const started = kind === "open" || kind === "resubmit";
    const caused = kind === "unpark" ? origin === "created" : started && origin !== "found";
    return { submit, replayed: !caused, reply: submit === ended.submit ? ended.reply : undefined };
  }

  /** Waits as the caller asked. When the caller has gone, nothing more is sent for its sake. */
  async #stay({ submit: admitted, kind, wait }: Taken): Promise<Snapshot> {
    const { records, callers, dispatcher } = this.deps;
    const { id } = admitted;
    this.context.tasks.enter();
    try {
      const { until, signal } = wait;
      const ended = await waitFor(records, admitted, { until, signal, isOver: hasEnded })
        .finally(() => callers.remove(id, wait));
      const { submit } = ended;
      if (!isOpen(submit) || isHandedOver(submit) || kind === "watch") return ended;
      if (submit.state === "in_doubt" && !signal?.aborted) return ended;
      // If the store is away, the worker does the same when it is back.
      dispatcher.workOn(id);
      const left = signal?.aborted ? this.#noteHangUp(id) : Promise.resolve();
      return {
        submit: await left.then(() => dispatcher.withdrawIfUnwanted(id)).catch(() => submit),
      };
    } finally {
      this.context.tasks.leave();
    }
  }

  #noteHangUp(id: string): Promise<unknown> {
    const { records, callers } = this.deps;
    return records.update(id, async (current) => {
      if (current.state !== "in_doubt") return current;
      const gone = await absentWaiters(current, records.store);
      return callers.until(id) <= this.context.runtime.now() ? hangUp(current, gone) : current;
    });
  }

  /** Shows a running job as it is now, if a poll is due and Sume answers quickly. */
  async #glance(submit: Submit): Promise<Submit> {
    const { records, poller } = this.deps;
    const { runtime, tasks } = this.context;
    const job = runningJob(submit);
    if (!job || tasks.stopping || runtime.now() < poller.nextAt(job.id)) return submit;
    await within(runtime, GLANCE_MS, poller.refresh(submit, job), () => {});
    return await records.get(submit.id);
  }

  async #adopt(parked: Parked, jobId: string): Promise<Submit> {
    const job = await this.deps.jobs.job(jobId, "read", this.context.runtime.now() + ACTION_MS);
    if (job?.key !== sentKey(parked)) {
      const problem = job ? `does not carry the key ${sentKey(parked)}` : "is unknown to Sume";
      const message = `Job ${jobId} ${problem}. Give the id of this submit's own job.`;
      throw new SubmitRefusal(refuse("job_mismatch", message), parked);
    }
    return await this.#change(
      parked,
      (current, now) => adopt(current, parked, job, "operator", now),
    );
  }

  async #change({ id }: Submit, edit: (current: Submit, now: number) => Submit): Promise<Submit> {
    const { runtime, tasks } = this.context;
    if (tasks.stopping) throw draining();
    const submit = await this.deps.records.update(id, (current) => edit(current, runtime.now()));
    if (isOpen(submit)) this.deps.dispatcher.workOn(id);
    return submit;
  }
}

function hasEnded(submit: Submit): boolean {
  return !isOpen(submit);
}

function runningJob(submit: Submit): Job | null {
  return submit.state === "accepted" && submit.job?.result === undefined ? submit.job : null;
}

function mustBeParked(submit: Submit): Parked {
  if (submit.state === "parked") return submit;
  const message = `Only a parked submit can be resolved, and this one is ${submit.state}.`;
  throw new SubmitRefusal(refuse("submit_not_parked", message), submit);
}
