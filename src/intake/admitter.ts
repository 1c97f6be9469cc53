import type { Context } from "../base/context.ts";
import { type Failure, Refusal, refuse, retryableIn } from "../base/errors.ts";
import type { Spend } from "../spend/spend.ts";
import { shownFor } from "../spend/standing.ts";
import type { JobReader } from "../sume/job_reader.ts";
import { type Admission, admit, type Claim, type Report } from "../model/admit.ts";
import { type Call, type DryRun, SubmitRefusal, type Wait } from "../model/call.ts";
import { keyStemOf } from "../records/content_index.ts";
import {
  bytesOf,
  completeDraft,
  conflict,
  type Draft,
  isKnownOnlyFromSume,
  recognise,
} from "../model/draft.ts";
import { isSameId } from "../model/filter.ts";
import type { Decide } from "../model/key_window.ts";
import { keysOf, type Location, type Locator } from "./locator.ts";
import { failureFor, resultFor, STOPPED } from "../model/results.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Stops } from "../rules/stops.ts";
import { isErased, isOpen, jobOf, type Submit } from "../model/submit.ts";

export interface AdmitterDeps {
  records: SubmitRepository;
  locator: Locator;
  stops: Stops;
  spend: Spend;
  jobs: JobReader;
  decide: Decide;
  /** Set while a restored store is catching up. */
  whyBehind(): Failure | undefined;
}

/** A call on its way to its record, with its request complete. */
export interface PendingCall {
  call: Call;
  keys: string[];
  request: Draft;
  claim: Claim;
  /** What Sume has said of the last attempt's job, if the call had to ask. */
  reported?: Report;
  /** The bulk withdrawals in force when the call was first judged. Any later one covers it. */
  stopsSeen?: { batch: string | undefined; ids: string[] | undefined };
}

/** Sume is asked about a job for this long at most, even by a call that would wait longer. */
const ASK_MS = 10_000;
const CATCH_UP_RETRY_MS = 5000;
const CATCH_UP_LOOK_MS = 50;
const STARTS_SENDING: Admission["kind"][] = ["open", "resubmit", "unpark"];

/** Gathers what `admit` needs to decide on a call, and turns its refusals into errors. It never writes. */
export class Admitter {
  constructor(private readonly context: Context, private readonly deps: AdmitterDeps) {}

  async prepare(call: Call, { handsOver }: Pick<Wait, "handsOver">): Promise<PendingCall> {
    const { records, locator } = this.deps;
    const keys = keysOf(call);
    let { request } = call;
    if (!("fingerprint" in request)) {
      const { id } = await locator.byName(call, keys);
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

  /** Whether the call is sure to be new if none of its keys is taken. */
  isKnownByKeys(call: Call): boolean {
    const { locator, whyBehind } = this.deps;
    return !locator.looksPastKeys(call) && !(call.ids?.message && whyBehind());
  }

  /** Finds the call's record. Throws if it cannot be told whether the call is a repeat. */
  async locate(pending: PendingCall, wait: Wait = { until: 0 }): Promise<Location> {
    const { call, keys, request } = pending;
    const wasBehind = this.deps.whyBehind() !== undefined;
    const location = await this.deps.locator.locate(call, keys, request);
    // A catch-up gives each job to the submit with its key, and this call's job may have another.
    const mayHaveOtherKey = location.seenLink || (location.id === null && call.ids?.message);
    if (wasBehind && mayHaveOtherKey) {
      await this.#waitForCatchUp(wait);
      return await this.locate(pending, wait);
    }
    if (location.mayRepeat) throw possibleRepeat(call, location.mayRepeat);
    return location;
  }

  /** The record as the call is to be judged against it. Throws if it is another tenant's. */
  async prepareRecord({ call, request }: PendingCall, stored: Submit): Promise<Submit> {
    const { records, stops } = this.deps;
    const recognised = await recognise(stored, request, records.payloads);
    const isFirstCall = recognised !== stored && isKnownOnlyFromSume(stored);
    const live = isFirstCall ? withNamesOf(call, recognised) : recognised;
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

  admit(pending: PendingCall, live: Submit | null): Admission {
    const { decide, stops } = this.deps;
    const { call, claim, reported, stopsSeen } = pending;
    const batch = live?.batch ?? call.batch;
    if (!stopsSeen || stopsSeen.batch !== batch) {
      pending.stopsSeen = { batch, ids: stops.inForce(batch) };
    }
    const admission = admit(live, claim, decide(), reported);
    if (!STARTS_SENDING.includes(admission.kind)) return admission;
    // Until it has caught up, the store may not know that an earlier attempt has a job.
    const isNewAttempt = admission.kind === "open" && admission.attempt > (live?.attempt ?? 1);
    const cause = isNewAttempt && this.deps.whyBehind();
    if (cause) return { kind: "too_soon", cause };
    const isLaterLine = !call.reopen && stops.isBatchStopped(call.batch);
    const isOvertaken = live && stops.matchesSince(call.withdrawalsSeen ?? Infinity, live);
    return isLaterLine || isOvertaken ? { kind: "stopped" } : admission;
  }

  /** Throws if the admission is a refusal. Returns false if the call is to be admitted afresh. */
  async enforce(pending: PendingCall, live: Submit | null, admission: Admission): Promise<boolean> {
    const about = (refusal: Refusal): Refusal => live ? new SubmitRefusal(refusal, live) : refusal;
    switch (admission.kind) {
      case "too_soon":
        throw about(new Refusal(retryableIn(admission.cause, CATCH_UP_RETRY_MS)));
      case "stopped":
        throw about(new Refusal(STOPPED));
      case "not_allowed": {
        const why = `Attempt ${pending.call.attempt} is not allowed. ${admission.why}`;
        throw about(refuse("attempt_not_allowed", why));
      }
      case "conflict":
        throw live && about(await conflict(pending.request, live, this.deps.records.payloads));
      case "ask":
        pending.reported = await this.#ask(admission.jobId, live)
          .catch((error) => Promise.reject(error instanceof Refusal ? about(error) : error));
        return false;
      default:
        return true;
    }
  }

  /** What the call would do. Nothing is stored, and nothing is created. */
  async dryRun(call: Call, skipPrice = false): Promise<DryRun> {
    const { records } = this.deps;
    const pending = await this.prepare(call, {});
    let key = call.key;
    try {
      const { id } = await this.locate(pending);
      const stored = id === null ? null : await records.get(id);
      const live = stored && await this.prepareRecord(pending, stored);
      key = live?.key ?? key;
      let admission: Admission;
      do admission = this.admit(pending, live); while (
        !await this.enforce(pending, live, admission)
      );
      if (!live || STARTS_SENDING.includes(admission.kind)) {
        if (skipPrice) return { key, would: "send", priceMicros: null };
        return { key, ...await this.#price(pending, live) };
      }
      const result = resultFor(live, pending.claim);
      if (result.state === "accepted" || isOpen(result)) {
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

  async #ask(id: string, live: Submit | null): Promise<Report> {
    const until = this.context.runtime.now() + ASK_MS;
    const progress = await this.deps.jobs.progress(id, jobOf(live)?.statusPath, "read", until);
    return { id, status: progress?.job.status ?? null };
  }
}

/** A caller that is bound to one tenant is not told the job's key, since it may be another's. */
function possibleRepeat({ onlyTenant }: Call, { key }: Submit): Refusal {
  return refuse(
    "possible_repeat",
    "Sume has a recent job like this one that the store missed, as it does after a restore, and " +
      "Sume does not show enough to tell whether this call repeats it. Nothing was sent. If it " +
      "does, repeat it with that job's key. If it is a new order, send it to /submits under a " +
      "key of its own, or again once ONCE_REPEAT_WINDOW has passed.",
    onlyTenant ? undefined : { key },
  );
}

/**
 * Sume's list does not say whose a job is, so the first call that fits it does. A caller that is
 * bound to one tenant cannot take a job over in that way, since it may be another's, unless the
 * job's key was made from that tenant's own content.
 */
function withNamesOf(call: Call, found: Submit): Submit {
  const content = { tenant: call.tenant, fingerprint: found.request.fingerprint, take: call.take };
  const mayClaim = !call.onlyTenant || found.key.startsWith(keyStemOf(content));
  const tenant = mayClaim ? call.tenant ?? found.tenant : found.tenant;
  // Ids that were read from a key which only looks like a run's go with the tenant that they gave.
  const ids = call.ids ?? (isSameId(tenant, found.tenant) ? found.ids : undefined);
  return {
    ...found,
    tenant,
    batch: found.batch ?? call.batch,
    take: call.take ?? found.take,
    ids: isErased(found) ? undefined : ids,
  };
}
