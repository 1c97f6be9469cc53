import type { Context } from "../base/context.ts";
import { type Failure, Refusal, refuse, retryableIn } from "../base/errors.ts";
import { type Admission, admit, type Claim, notAllowed } from "../model/admit.ts";
import { type Call, type DryRun, SubmitRefusal, type Wait } from "../model/call.ts";
import { awaitsRefund, type Job } from "../model/charge.ts";
import type { Draft } from "../model/draft.ts";
import { isSameId } from "../model/filter.ts";
import type { Present } from "../model/key_window.ts";
import { keysOf } from "../model/keys.ts";
import type { Match } from "../model/match.ts";
import { failureFor, resultFor, STOPPED } from "../model/results.ts";
import { shownFor } from "../model/shown.ts";
import { isErased, isOpen, latest, type Submit } from "../model/submit.ts";
import type { Observer } from "../observe/observer.ts";
import { keyStemOf } from "../records/content_index.ts";
import { isKnownOnlyFromSume } from "../records/found_jobs.ts";
import type { SubmitRepository } from "../records/repository.ts";
import { waitFor } from "../records/wait_for.ts";
import type { Stops } from "../rules/stops.ts";
import type { Spend } from "../spend/spend.ts";
import type { JobReader } from "../sume/job_reader.ts";
import type { Location, Locator } from "./locator.ts";
import type { Orders } from "./orders.ts";
import { bytesOf, completeDraft, mismatch, recognise } from "./requests.ts";

export interface AdmitterDeps {
  records: SubmitRepository;
  locator: Locator;
  orders: Orders;
  stops: Stops;
  spend: Spend;
  jobs: JobReader;
  observer: Observer;
  match: Match;
  present(): Present;
  /** Set while a restored store is catching up. */
  whyBehind(): Failure | undefined;
}

/** A call on its way to its record, with its request complete. */
export interface PendingCall {
  call: Call;
  keys: string[];
  request: Draft;
  claim: Claim;
}

/** Sume is asked about a job for this long at most, even by a call that would wait longer. */
const ASK_MS = 10_000;
const CATCH_UP_RETRY_MS = 5000;
const CATCH_UP_LOOK_MS = 50;
export const STARTS_SENDING: Admission["kind"][] = ["open", "resubmit", "unpark"];

/** Gathers what `admit` needs to decide on a call, and turns its refusals into errors. It never writes. */
export class Admitter {
  constructor(private readonly context: Context, private readonly deps: AdmitterDeps) {}

  async prepare(call: Call, { handsOver }: Pick<Wait, "handsOver">): Promise<PendingCall> {
    const { records } = this.deps;
    const keys = keysOf(call);
    let { request } = call;
    if (!("fingerprint" in request)) {
      const id = await records.idOfAny(keys);
      const live = id === null ? null : await records.get(id);
      if (live) this.checkTenant(call, live);
      request = await completeDraft(request, live, records.payloads);
    }
    const { attempt, force, reopen } = call;
    const { fingerprint } = request as Draft;
    return {
      call,
      keys,
      request: request as Draft,
      claim: { fingerprint, attempt, force, reopen, handsOver },
    };
  }

  /** Finds the call's record. Throws if it cannot be told whether the call is a repeat. */
  async locate(pending: PendingCall, wait: Wait = { until: 0 }): Promise<Location> {
    const { call, keys, request } = pending;
    const wasBehind = this.deps.whyBehind() !== undefined;
    const location = await this.deps.locator.locate(call, keys, request);
    // A catch-up gives each job to the submit with its key, and this call's job may have another.
    if (wasBehind && location.seenLink) {
      await this.#waitForCatchUp(wait);
      return await this.locate(pending, wait);
    }
    const { repeats } = location;
    // Whether the call repeats a failed job or replaces it depends on the refund, which is on its way.
    if (repeats && !pending.claim.hasAsked && latest(repeats).charges.some(awaitsRefund)) {
      await this.#waitForRefund(repeats, wait);
      pending.claim.hasAsked = true;
      return await this.locate(pending, wait);
    }
    if (location.mayRepeat) throw possibleRepeat(call, location.mayRepeat);
    return location;
  }

  /** The record as the call is to be judged against it. Throws if it is another tenant's. */
  async prepareRecord({ call, request }: PendingCall, stored: Submit): Promise<Submit> {
    const { stops } = this.deps;
    const recognised = await recognise(stored, request, this.deps);
    const isFirstCall = recognised !== stored && isKnownOnlyFromSume(stored);
    const live = isFirstCall ? withNamesOf(call, request, recognised) : recognised;
    this.checkTenant(call, live);
    return stops.apply(live);
  }

  /** Throws if the record is another tenant's. A caller bound to one tenant is not shown the record. */
  checkTenant({ tenant, onlyTenant }: Call, live: Submit): void {
    const eitherLacksOne = tenant === undefined || live.tenant === undefined;
    if (isSameId(tenant, live.tenant) || (eitherLacksOne && !onlyTenant)) return;
    const refusal = refuse(
      "idempotency_conflict",
      "This key was used for a request that differs in: tenant. Nothing was sent. " +
        "Give each tenant's requests their own keys.",
      { differences: ["tenant"] },
    );
    throw onlyTenant ? refusal : new SubmitRefusal(refusal, live);
  }

  admit({ call, claim }: PendingCall, submit: Submit | null): Admission {
    const { present, stops } = this.deps;
    const admission = admit(submit, claim, present());
    if (!STARTS_SENDING.includes(admission.kind)) return admission;
    const isLaterLine = !call.reopen && stops.isBatchStopped(call.batch);
    const isOvertaken = submit && stops.matchesSince(call.rulesVersion ?? Infinity, submit);
    return isLaterLine || isOvertaken ? { kind: "stopped" } : admission;
  }

  /** Throws if the admission is a refusal. Returns false if the call is to be admitted afresh. */
  async enforce(
    pending: PendingCall,
    submit: Submit | null,
    admission: Admission,
  ): Promise<boolean> {
    const about = (refusal: Refusal): Refusal =>
      submit ? new SubmitRefusal(refusal, submit) : refusal;
    switch (admission.kind) {
      case "stopped":
        throw about(new Refusal(STOPPED));
      case "not_allowed":
        throw about(notAllowed(pending.call.attempt ?? 1, admission.why));
      case "conflict":
        throw submit && about(await mismatch(pending.request, submit, this.deps.records.payloads));
      case "ask":
        await Promise.all(admission.jobs.map((job) => submit && this.#ask(submit, job)))
          .catch((error) => Promise.reject(error instanceof Refusal ? about(error) : error));
        pending.claim.hasAsked = true;
        return false;
      default:
        return true;
    }
  }

  /** Throws while the store catches up, since it may not know yet that an earlier attempt has a job. */
  assertCurrent(): void {
    const cause = this.deps.whyBehind();
    if (cause) throw new Refusal(retryableIn(cause, CATCH_UP_RETRY_MS));
  }

  /** What the call would do. Nothing is stored, and nothing is created. */
  async dryRun(call: Call, skipPrice = false): Promise<DryRun> {
    const { records } = this.deps;
    const pending = await this.prepare(call, {});
    let key = call.key;
    try {
      const { id } = await this.locate(pending);
      let live: Submit | null;
      let admission: Admission;
      do {
        live = id === null ? null : await this.prepareRecord(pending, await records.get(id));
        key = live?.key ?? key;
        admission = this.admit(pending, live);
      } while (!await this.enforce(pending, live, admission));
      if (!live || STARTS_SENDING.includes(admission.kind)) {
        if (live) await this.deps.orders.check(live, call);
        if (skipPrice) return { key, would: "send", priceMicros: null };
        return { key, ...await this.#price(pending, live) };
      }
      const result = resultFor(live, pending.claim);
      if (latest(result).state === "accepted" || isOpen(latest(result))) {
        return { key, would: "replay", priceMicros: 0 };
      }
      throw new Refusal(failureFor(result, this.context.runtime.now()));
    } catch (error) {
      // Being unable to read the store or Sume is no answer to the question.
      if (!(error instanceof Refusal) || error.failure.error.retryable) throw error;
      return { key, would: "refuse", priceMicros: null, failure: error.failure };
    }
  }

  async #price({ call, request }: PendingCall, live: Submit | null): Promise<Omit<DryRun, "key">> {
    const { records, spend } = this.deps;
    const { maxSpendMicros } = call;
    const tenant = live?.tenant ?? call.tenant;
    const body = await bytesOf(request, live, records.payloads);
    const quote = await spend.quote({ ...request, body, tenant, maxSpendMicros });
    if ("failure" in quote) {
      if (!spend.needsPrice(tenant, maxSpendMicros)) return { would: "send", priceMicros: null };
      const priceMicros = await spend.priceOf({ ...request, body });
      return { would: "refuse", priceMicros, failure: shownFor(tenant, quote.failure) };
    }
    const { priceMicros } = quote;
    const failure = await spend.wouldFit(tenant, quote.micros);
    if (!failure) return { would: "send", priceMicros };
    return { would: "refuse", priceMicros, failure: shownFor(tenant, failure) };
  }

  async #waitForCatchUp({ until, signal }: Wait): Promise<void> {
    const { runtime, tasks } = this.context;
    // Most catch-ups are brief, so even a call that would not wait is held for a moment.
    const end = Math.max(until, runtime.now() + CATCH_UP_RETRY_MS);
    for (let cause; (cause = this.deps.whyBehind());) {
      if (runtime.now() >= end || signal?.aborted || tasks.stopping) {
        throw new Refusal(retryableIn(cause, CATCH_UP_RETRY_MS));
      }
      await tasks.sleep(Math.min(runtime.now() + CATCH_UP_LOOK_MS, end));
    }
  }

  async #waitForRefund(submit: Submit, { until, signal }: Wait): Promise<void> {
    const isOver = (current: Submit): boolean => !latest(current).charges.some(awaitsRefund);
    const end = Math.min(until, this.context.runtime.now() + ASK_MS);
    await waitFor(this.deps.records, submit, { until: end, signal, isOver });
  }

  async #ask({ id }: Submit, job: Job): Promise<void> {
    const { jobs, observer } = this.deps;
    const until = this.context.runtime.now() + ASK_MS;
    const progress = await jobs.progress(job.id, job.statusPath, "read", until);
    if (progress) await observer.read(id, progress.job);
  }
}

/** A caller that is bound to one tenant is not told the job's key, since it may be another's. */
function possibleRepeat({ onlyTenant }: Call, { key }: Submit): Refusal {
  return refuse(
    "possible_repeat",
    "Sume has a recent job like this one that the store missed, as it does after a restore, and " +
      "Sume does not show enough to tell whether this call repeats it. Nothing was sent. If it " +
      "does, repeat it with that job's key. If it is a new order, send it again once " +
      "ONCE_REPEAT_WINDOW has passed.",
    onlyTenant ? undefined : { key },
  );
}

/**
 * Sume's list does not say whose a job is, so the first call that fits it does. A caller that is
 * bound to one tenant cannot take a job over in that way, since it may be another's, unless the
 * job's key was made from that tenant's own content.
 */
function withNamesOf(call: Call, { fingerprint }: Draft, found: Submit): Submit {
  const content = { tenant: call.tenant, fingerprint, take: call.take };
  const mayClaim = !call.onlyTenant || found.key.startsWith(keyStemOf(content));
  const tenant = mayClaim ? call.tenant ?? found.tenant : found.tenant;
  // Ids that were read from a key which only looks like a run's go with the tenant that they gave.
  const ids = call.ids ?? (isSameId(tenant, found.tenant) ? found.ids : undefined);
  return {
    ...found,
    tenant,
    batch: found.batch ?? call.batch,
    take: call.take ?? found.take,
    ids: isErased(latest(found)) ? undefined : ids,
  };
}
