// Pure functions from one record to the next, for jobs that are found and for news of known ones.
import { objectOf } from "../base/json.ts";
import type { Payload } from "../store/payloads.ts";
import { idOf, isDead, isTerminal, JOB_STATUSES } from "../sume/answer.ts";
import { EARLIER_JOB_FOUND, earlierWithJob } from "./admit.ts";
import { type CostedJob, liveCharge, withCost, withJob } from "./charges.ts";
import { withHistory } from "./history.ts";
import { accept, type Acceptance, chargesWithJob } from "./send_transitions.ts";
import {
  type ChargeEntry,
  isDoubted,
  isSending,
  isSettled,
  type Job,
  jobOf,
  jobsOf,
  type Submit,
} from "./submit.ts";
import { reject } from "./transitions.ts";

/** How a job that no receipt named came to be known. The history keeps it. */
export type Source = "look_up" | "webhook" | "operator" | "reconcile" | "restore";

export interface JobNews extends CostedJob {
  error?: unknown;
}

/** A job was found for the request that `sought` held. It counts only while that is still in doubt. */
export function adopt(
  submit: Submit,
  sought: Submit,
  job: CostedJob,
  source: Source,
  now: number,
): Submit {
  const same = submit.attempt === sought.attempt &&
    submit.request.fingerprint === sought.request.fingerprint;
  if (!isDoubted(submit) || !same || hasSentSince(submit, sought)) return submit;
  return recordJob(submit, liveCharge(submit), job, source, now);
}

/** Such a send may have created another job, so what a look-up found for `sought` is out of date. */
export function hasSentSince(submit: Submit, sought: Submit): boolean {
  return isSending(submit) || submit.sends.at(-1)?.at !== sought.sends.at(-1)?.at;
}

/**
 * Records a job that Sume has for the request of the attempt that `entry` names, whatever state
 * that attempt is in. `entry` is used only if no entry of the submit's own is waiting for the job.
 */
export function recordJob(
  submit: Submit,
  entry: ChargeEntry,
  job: CostedJob,
  source: Source,
  now: number,
): Submit {
  const { attempt } = entry;
  const acceptance = { job: { id: job.id, status: job.status }, receipt: null, hit: true };
  const history = withHistory({ history: submit.history, attempt }, "adopted", now, source);
  const next = attempt === submit.attempt
    ? { ...accept(submit, acceptance, entry, now), history }
    : acceptEarlier({ ...submit, history }, acceptance, entry, now);
  return { ...next, charges: withCost(next.charges, job) };
}

/** Says which job an unfound entry stands for, where that job is not this request's result. */
export function nameCharge(submit: Submit, entry: ChargeEntry, job: CostedJob): Submit {
  return { ...submit, charges: withJob(submit.charges, entry, job) };
}

/**
 * Sume has the job of an attempt that has been superseded. If the live attempt was asked for in the
 * belief that there was no such job, and has not been sent yet, it is rejected.
 */
export function acceptEarlier(
  submit: Submit,
  acceptance: Acceptance,
  entry: ChargeEntry,
  now: number,
): Submit {
  const job = acceptance.job && { ...acceptance.job, statusPath: undefined };
  if (job && submit.charges.some(({ jobId }) => jobId === job.id)) return submit;
  const earlier = submit.earlier.map((old) =>
    old.attempt === entry.attempt && old.state !== "accepted"
      ? { ...old, state: "accepted" as const, job }
      : old
  );
  const next = { ...submit, earlier, charges: chargesWithJob(submit, entry, acceptance) };
  // An abandoned attempt counts as one that may have a job, but a person vouched that it has none.
  const known = earlierWithJob(submit);
  const wasThoughtToHaveNoJob = !known || (known.abandoned && known.state !== "accepted");
  const wouldPayTwice = next.state === "queued" && wasThoughtToHaveNoJob && job !== null &&
    !isDead(job.status);
  return wouldPayTwice ? reject(next, EARLIER_JOB_FOUND, now, null) : next;
}

/** Whether the submit has this job and has yet to store how it ended. */
export function lacksResult(submit: Submit, jobId: string): boolean {
  return jobsOf(submit).some(({ id, result }) => id === jobId && result === undefined);
}

/**
 * News of a job, in any attempt. A status never moves backwards. `result` is given once the job's
 * end has been read, and is null if it is not to be kept.
 */
export function advanceJob(
  submit: Submit,
  news: JobNews,
  now: number,
  result?: Payload | null,
): Submit {
  let next = editJob(submit, news.id, (job) => {
    const isAhead = !isTerminal(job.status) &&
      JOB_STATUSES.indexOf(news.status) > JOB_STATUSES.indexOf(job.status);
    if (!isAhead && result === undefined && !job.unreadable && !job.stale) return job;
    return {
      ...job,
      status: isAhead ? news.status : job.status,
      seenAt: now,
      result: result === undefined ? job.result : result,
      errorCode: idOf(objectOf(news.error).code) ?? job.errorCode,
      unreadable: undefined,
      stale: undefined,
    };
  });
  const charges = withCost(next.charges, news);
  if (charges !== next.charges) next = { ...next, charges };
  return result && isSettled(next) && !next.request.body ? { ...next, lateResultAt: now } : next;
}

/** Sume keeps refusing to show the job, so a person should look. */
export function markUnreadable(
  submit: Submit,
  jobId: string,
  unreadable: Job["unreadable"],
): Submit {
  return editJob(submit, jobId, (job) => job.unreadable ? job : { ...job, unreadable });
}

/** Returns `submit` itself if it lacks the job, or `edit` returns the job unchanged. */
function editJob(submit: Submit, jobId: string, edit: (job: Job) => Job): Submit {
  const job = jobsOf(submit).findLast(({ id }) => id === jobId);
  const edited = job && edit(job);
  if (!edited || edited === job) return submit;
  if (job === jobOf(submit) && "job" in submit) return { ...submit, job: edited };
  return {
    ...submit,
    earlier: submit.earlier.map((old) => old.job === job ? { ...old, job: edited } : old),
  };
}
