// Pure functions from one record to the next, for a job in Sume's list that the store lacks.
import { objectOf } from "../base/json.ts";
import { isTerminal } from "../sume/answer.ts";
import type { SumeJob } from "../sume/job_reader.ts";
import { isUnfound, withJob } from "./charges.ts";
import { withHistory } from "./history.ts";
import { nameCharge, recordJob, type Source } from "./job_transitions.ts";
import { takeIn } from "./keys.ts";
import { recoverRun } from "./recover_run.ts";
import {
  type Accepted,
  type ChargeEntry,
  hasNoJobComing,
  isDoubted,
  type Lasting,
  type StoredRequest,
  type Submit,
} from "./submit.ts";
import { asEarlier } from "./transitions.ts";

/** A job in Sume's list, with what its key and its time say. */
export interface ListedJob {
  job: SumeJob;
  attempt: number;
  /** The hour in which Sume made it. */
  hour: string;
  source: Source;
  now: number;
}

/** How a job stands to the record that has its key and no entry for it. */
export type Relation =
  /** An entry was waiting for it, because a send ended in doubt or its receipt named no job. */
  | "awaited"
  /** Its attempt has another job, or it failed in a way that left the key free. */
  | "extra"
  /** The store knows of no send that could have made it. */
  | "unknown";

export function relationOf(submit: Submit, { job, attempt }: ListedJob, fits: boolean): Relation {
  if (leftKeyFree(job)) return "extra";
  if (awaitingEntry(submit, attempt, fits) && (fits || submit.keyOwner)) return "awaited";
  return liveJobIds(submit, attempt).length > 0 ? "extra" : "unknown";
}

/** Such a job was refunded at once, and says nothing of what became of its key. */
export function leftKeyFree(job: SumeJob): boolean {
  return objectOf(job.error).code === "provider_submission_failed";
}

/** The jobs of one attempt that have not been refunded. There should never be two. */
export function liveJobIds({ charges }: Submit, attempt: number): string[] {
  return charges.flatMap((entry) =>
    entry.attempt === attempt && entry.state !== "refunded" ? entry.jobId ?? [] : []
  );
}

/** Gives an `awaited` job to its entry. If it `fits` the request, it is also that request's result. */
export function settle(submit: Submit, listed: ListedJob, fits: boolean): Submit {
  const entry = awaitingEntry(submit, listed.attempt, fits) ?? entryFor(listed);
  if (!fits || !isUnfound(entry)) return nameCharge(submit, entry, listed.job);
  return recordJob(submit, entry, listed.job, listed.source, listed.now);
}

/** Puts a job in the books, and changes nothing else. */
export function addCharge(submit: Submit, listed: ListedJob): Submit {
  const entry = entryFor(listed);
  // It goes first, because the last entry may stand for a doubt.
  return { ...submit, charges: withJob([entry, ...submit.charges], entry, listed.job) };
}

/** Whether an `unknown` job must bring its own request, since the record has none that it fits. */
export function replacesRequest(submit: Submit, { attempt }: ListedJob, fits: boolean): boolean {
  // A queued request gives way too: Sume may have forgotten the key, and would then charge again.
  const hasNoJob = hasNoJobComing(submit) || submit.state === "queued";
  return attempt > submit.attempt || (attempt === submit.attempt && !fits && hasNoJob);
}

/** Records an `unknown` job of the live attempt or of an earlier one. */
export function adoptInto(submit: Submit, listed: ListedJob, fits: boolean): Submit {
  const { job, attempt, source, now } = listed;
  if (!fits) return addCharge(submit, listed);
  let { earlier } = submit;
  // The list has the newest job first, so a later attempt can be adopted before this one.
  if (attempt < submit.attempt && !earlier.some((old) => old.attempt === attempt)) {
    const missed = { attempt, state: "queued", fingerprint: "", job: null, endedAt: now } as const;
    earlier = [...earlier, missed].sort((a, b) => a.attempt - b.attempt);
  }
  return recordJob({ ...submit, earlier }, entryFor(listed), job, source, now);
}

/** Makes an `unknown` job the live attempt of a record, with the request that the job shows. */
export function adoptOver(submit: Submit, listed: ListedJob, request: StoredRequest): Accepted {
  const { id, key, tenant, batch, ids, take, owesEvents, charges, history, createdAt } = submit;
  const isLater = listed.attempt > submit.attempt;
  const earlier = isLater ? [...submit.earlier, asEarlier(submit)] : submit.earlier;
  const names = { id, key, tenant, batch, ids, take };
  return accepted({ ...names, owesEvents, earlier, charges, history, createdAt }, listed, request);
}

/** The record of a key that the store did not have. Only a run's key says whose it is. */
export function adoptNew(
  id: string,
  key: string,
  listed: ListedJob,
  request: StoredRequest,
): Accepted {
  const createdAt = Math.min(listed.job.createdAt || listed.now, listed.now);
  const run = recoverRun(key);
  const names = { id, key, tenant: run?.tenant, ids: run && { run }, take: takeIn(key) };
  return accepted({ ...names, earlier: [], charges: [], history: [], createdAt }, listed, request);
}

function accepted(lasting: Lasting, listed: ListedJob, request: StoredRequest): Accepted {
  const { job, attempt, source, now } = listed;
  const entry = entryFor(listed);
  return {
    ...lasting,
    charges: withJob([...lasting.charges, entry], entry, job),
    history: withHistory({ history: lasting.history, attempt }, "adopted", now, source),
    attempt,
    request,
    deadline: null,
    sends: [],
    updatedAt: now,
    state: "accepted",
    settledAt: now,
    // A job that has ended can wait for its result to be read, behind those of live submits.
    job: { id: job.id, status: job.status, stale: isTerminal(job.status) || undefined },
    receipt: null,
    origin: "found",
  };
}

/** The entry that stands for a doubt takes only a job that `fits`, since only that ends the doubt. */
function awaitingEntry(submit: Submit, attempt: number, fits: boolean): ChargeEntry | undefined {
  const charges = isDoubted(submit) && !fits ? submit.charges.slice(0, -1) : submit.charges;
  return charges.findLast((entry) => entry.attempt === attempt && entry.jobId === null);
}

function entryFor({ attempt, hour }: ListedJob): ChargeEntry {
  return { attempt, jobId: null, state: "possible", micros: null, hour };
}
