import type { Context } from "../base/context.ts";
import { draining, type Failure, Refusal, refuse } from "../base/errors.ts";
import { within } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import { notAllowed, refusalFor } from "../model/admit.ts";
import { withAttempt } from "../model/attempts.ts";
import {
  type Call,
  type DryRun,
  type Snapshot,
  SubmitRefusal,
  type SubmitResult,
  type Wait,
} from "../model/call.ts";
import type { Job } from "../model/charge.ts";
import { doubtCharge, jobOf } from "../model/charges.ts";
import type { Present } from "../model/key_window.ts";
import { latestKey } from "../model/keys.ts";
import type { Match } from "../model/match.ts";
import { CANCEL_OUTCOMES } from "../model/outcome.ts";
import { hasRoom, noRoom } from "../model/record_size.ts";
import { resultFor } from "../model/results.ts";
import {
  hasNoJobComing,
  isHandedOver,
  isOpen,
  latest,
  type Parked,
  type Submit,
} from "../model/submit.ts";
import { abandon, hangUp, resend, stopSending } from "../model/transitions.ts";
import type { Observer } from "../observe/observer.ts";
import type { Poller } from "../observe/poller.ts";
import type { ContentIndex } from "../records/content_index.ts";
import type { FoundJobs } from "../records/found_jobs.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Stats } from "../records/stats.ts";
import { waitFor } from "../records/wait_for.ts";
import type { Stops } from "../rules/stops.ts";
import { absentWaiters, type Callers } from "../send/callers.ts";
import type { Workers } from "../send/workers.ts";
import type { Spend } from "../spend/spend.ts";
import type { Change } from "../store/change.ts";
import { isTerminal } from "../sume/answer.ts";
import type { JobReader } from "../sume/job_reader.ts";
import { Admitter } from "./admitter.ts";
import { Intake, type Taken } from "./intake.ts";
import { Locator } from "./locator.ts";
import { Orders } from "./orders.ts";
import { mismatch } from "./requests.ts";

export interface ServiceDeps {
  records: SubmitRepository;
  stops: Stops;
  callers: Callers;
  spend: Spend;
  jobs: JobReader;
  workers: Workers;
  observer: Observer;
  poller: Poller;
  stats: Stats;
  match: Match;
  present(): Present;
  /** Set while a restored store is catching up. */
  whyBehind(): Failure | undefined;
  contents: ContentIndex;
  found: FoundJobs;
  /** Whether this sidecar has somewhere to post events. */
  owesEvents: boolean;
}

export type Resolution = { jobId: string } | "resend" | "abandon";
export type Until = "settled" | "finished";

export interface Cancellation {
  outcome: typeof CANCEL_OUTCOMES[number];
  submit: Submit;
}

/** How long an action waits for Sume, or for the answer to a send that is under way. */
const ACTION_MS = 10_000;
/** A reader that does not wait for the job's end gives Sume this long to say how it is doing. */
const GLANCE_MS = 1000;

/** All that can be done with a submit, for every front end. */
export class SubmitService {
  #admitter: Admitter;
  #intake: Intake;

  constructor(private readonly context: Context, private readonly deps: ServiceDeps) {
    const locator = new Locator(deps.records, deps.contents, deps.found);
    const orders = new Orders(deps.records, deps.contents);
    this.#admitter = new Admitter(context, { ...deps, locator, orders });
    this.#intake = new Intake(context, { ...deps, orders, admitter: this.#admitter });
  }

  /** Stores the call's submit or finds it, sets it going, and waits for it to settle or park. */
  async submit(call: Call, wait: Wait): Promise<SubmitResult> {
    return await (await this.take(call, wait))();
  }

  /** `submit` in two halves, so that a large body can be let go of. The result must be called. */
  async take(call: Call, wait: Wait): Promise<() => Promise<SubmitResult>> {
    const startedAt = this.context.runtime.now();
    const taken = await this.#intake.store(call, wait).catch(this.#countRefusal(startedAt));
    return this.#finisher(taken, startedAt);
  }

  dryRun(call: Call, { skipPrice }: { skipPrice?: boolean } = {}): Promise<DryRun> {
    return this.#admitter.dryRun(call, skipPrice);
  }

  /** The record, or a 404. */
  async find(key: string): Promise<Submit> {
    return await this.deps.records.find(key) ?? Promise.reject(unknownKey());
  }

  /** The stored body of the latest attempt, or null once it has been dropped. */
  async requestBody(submit: Submit): Promise<Bytes | null> {
    const { body, fingerprint } = latest(submit).request;
    return body && fingerprint !== null ? await this.deps.records.payloads.read(body) : null;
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
      hasEnded(submit) && (until === "settled" || runningJob(submit) === null);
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
  async withdraw(key: string): Promise<Submit> {
    return await this.#change(await this.find(key), stopSending);
  }

  /** Withdraws it, or asks Sume to cancel its job if it has one. */
  async cancel(key: string): Promise<Cancellation> {
    const { jobs, records, observer, poller } = this.deps;
    const until = this.context.runtime.now() + ACTION_MS;
    const stopped = await this.withdraw(key);
    let submit = hasEnded(stopped) ? stopped : await this.waitFor(stopped, "settled", { until });
    const [attempt, job] = [latest(submit), jobOf(submit)];
    if (hasNoJobComing(attempt)) {
      return { outcome: attempt.abandoned ? "in_doubt" : "withdrawn", submit };
    }
    if (attempt.state !== "accepted") return { outcome: "in_doubt", submit };
    if (job && !isTerminal(job.status)) {
      const status = await jobs.cancel(job.id, this.context.runtime.now() + ACTION_MS);
      await poller.refresh(await observer.read(submit.id, { id: job.id, status }), job);
      submit = await records.get(submit.id);
    }
    return { outcome: jobOf(submit)?.status === "canceled" ? "canceled" : "too_late", submit };
  }

  /** An operator's decision on a parked submit. */
  async resolve(key: string, resolution: Resolution): Promise<Submit> {
    const { records, present, owesEvents } = this.deps;
    const submit = await this.find(key);
    mustBeParked(submit);
    if (resolution === "abandon") {
      return await this.#change(
        submit,
        (current, now) => withAttempt(current, abandon(mustBeParked(current), now)),
      );
    }
    if (resolution !== "resend") return await this.#adopt(submit, resolution.jobId);
    return await this.#change(submit, (current, _, change) => {
      const rulesVersion = records.store.rules.require(change);
      const resent = resend(current, mustBeParked(current), rulesVersion, present());
      const refusal = refusalFor(resent, latest(resent).number, { hasAsked: true });
      if (refusal?.kind === "not_allowed") {
        throw new SubmitRefusal(notAllowed(latest(current).number, refusal.why), current);
      }
      if (!doubtCharge(latest(resent)) && !hasRoom(resent)) throw noRoom(current);
      return owesEvents ? { ...resent, owesEvents } : resent;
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
    const ended = hasEnded(admitted) ? taken : await this.#stay(taken);
    const [was, is] = [latest(admitted), latest(ended.submit)];
    // While this call waited, the request may have been refused and another put in its place.
    if (is.number === was.number && is.request.fingerprint !== was.request.fingerprint) {
      const request = { ...was.request, body: null };
      const refusal = await mismatch(request, ended.submit, this.deps.records.payloads);
      throw new SubmitRefusal(refusal, ended.submit);
    }
    const submit = resultFor(ended.submit, claim);
    const shown = latest(submit);
    const origin = shown.state === "accepted" ? shown.origin : "created";
    const started = kind === "open" || kind === "resubmit";
    const caused = kind === "unpark" ? origin === "created" : started && origin !== "found";
    return { submit, replayed: !caused, reply: submit === ended.submit ? ended.reply : undefined };
  }

  /** Waits as the caller asked. When the caller has gone, nothing more is sent for its sake. */
  async #stay({ submit: admitted, kind, wait }: Taken): Promise<Snapshot> {
    const { records, callers, workers } = this.deps;
    const { id } = admitted;
    this.context.tasks.enter();
    try {
      const { until, signal } = wait;
      const ended = await waitFor(records, admitted, { until, signal, isOver: hasEnded })
        .finally(() => callers.remove(id, wait));
      const { submit } = ended;
      const attempt = latest(submit);
      if (!isOpen(attempt) || isHandedOver(attempt) || kind === "watch") return ended;
      if (attempt.state === "in_doubt" && !signal?.aborted) return ended;
      // If the store is away, the worker does the same when it is back.
      workers.workOn(id);
      const left = signal?.aborted ? this.#noteHangUp(id) : Promise.resolve();
      return {
        submit: await left.then(() => workers.withdrawIfUnwanted(id)).catch(() => submit),
      };
    } finally {
      this.context.tasks.leave();
    }
  }

  #noteHangUp(id: string): Promise<unknown> {
    const { records, callers } = this.deps;
    return records.update(id, async (current) => {
      const attempt = latest(current);
      if (attempt.state !== "in_doubt") return current;
      const gone = await absentWaiters(attempt, records.store);
      const hasCaller = callers.until(id) > this.context.runtime.now();
      return hasCaller ? current : withAttempt(current, hangUp(attempt, gone));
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

  async #adopt(submit: Submit, jobId: string): Promise<Submit> {
    const { jobs, observer } = this.deps;
    const key = latestKey(submit);
    const job = await jobs.job(jobId, "read", this.context.runtime.now() + ACTION_MS);
    if (job?.key !== key) {
      const problem = job ? `does not carry the key ${key}` : "is unknown to Sume";
      const message = `Job ${jobId} ${problem}. Give the id of this submit's own job.`;
      throw new SubmitRefusal(refuse("job_mismatch", message), submit);
    }
    return (await observer.found(job, { source: "operator", adopt: true })).submit ?? submit;
  }

  async #change(
    { id }: Submit,
    edit: (current: Submit, now: number, change: Change) => Submit,
  ): Promise<Submit> {
    const { runtime, tasks } = this.context;
    const { records, workers } = this.deps;
    if (tasks.stopping) throw draining();
    const submit = await records.update(
      id,
      (current, change) => edit(current, runtime.now(), change),
    );
    if (!hasEnded(submit)) workers.workOn(id);
    return submit;
  }
}

export function unknownKey(): Refusal {
  return refuse("not_found", "No submit has this key. Use the key or url from its answer.");
}

function hasEnded(submit: Submit): boolean {
  return !isOpen(latest(submit));
}

function runningJob(submit: Submit): Job | null {
  const job = latest(submit).state === "accepted" ? jobOf(submit) : null;
  return job?.result === undefined ? job : null;
}

function mustBeParked(submit: Submit): Parked {
  const attempt = latest(submit);
  if (attempt.state === "parked") return attempt;
  const message = `Only a parked submit can be resolved, and this one is ${attempt.state}.`;
  throw new SubmitRefusal(refuse("submit_not_parked", message), submit);
}
