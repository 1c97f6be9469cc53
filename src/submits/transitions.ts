// Pure functions from one record to the next. docs/promises.md draws them.
import type { Failure } from "../base/errors.ts";
import { objectOf } from "../base/json.ts";
import type { Payload } from "../store/payloads.ts";
import { idOf, isTerminal, JOB_STATUSES, type JobSighting } from "../sume/answer.ts";
import type { Setback } from "../sume/verdict.ts";
import {
  type Accepted,
  type Common,
  type Doubt,
  failureOf,
  type InDoubt,
  type Job,
  jobOf,
  type Parked,
  type ParkReason,
  type Queued,
  type Send,
  type Sending,
  type Settled,
  type StoredRequest,
  type Submit,
  type Withdrawn,
} from "./submit.ts";

const SENDS_KEPT = 20;

/** The start of a submit, of a new attempt, or of a resubmit after a refusal or a withdrawal. */
export function open(
  before: Submit | null,
  call: { key: string; attempt: number; deadline: number | null },
  request: StoredRequest,
  placeInLine: number,
): Queued {
  const now = Math.floor(placeInLine);
  const same = before?.attempt === call.attempt ? before : null;
  const earlier = before?.earlier ?? [];
  const job = jobOf(before);
  return {
    state: "queued",
    key: call.key,
    attempt: call.attempt,
    request,
    deadline: call.deadline,
    sends: same?.sends ?? [],
    earlier: !before || same ? earlier : [...earlier, {
      attempt: before.attempt,
      state: before.state,
      fingerprint: before.request.fingerprint,
      job: job && { id: job.id, status: job.status },
      code: failureOf(before)?.error.code,
      abandoned: before.abandoned,
      endedAt: before.updatedAt,
    }],
    notBefore: before?.notBefore,
    keyOwner: same?.keyOwner,
    abandoned: same?.abandoned,
    createdAt: before?.createdAt ?? now,
    updatedAt: now,
    dueAt: Math.max(placeInLine, before?.notBefore ?? 0),
    failures: 0,
    failure: before && (before.notBefore ?? 0) > now ? failureOf(before) : undefined,
  };
}

/** Another caller wants the same request. Returns `submit` itself if that changes nothing. */
export function extend(submit: Queued | InDoubt, deadline: number | null): Queued | InDoubt {
  // A hand-over is a resubmit, so it overrides a withdrawal that still waits for a send's answer.
  if (
    deadline === null && submit.state === "in_doubt" && submit.stop === "withdrawal" &&
    !submit.doubt
  ) {
    return { ...submit, deadline, stop: undefined };
  }
  if (submit.deadline === null || (deadline !== null && deadline <= submit.deadline)) return submit;
  return { ...submit, deadline };
}

export function beginSend(submit: Queued | InDoubt, sending: Sending): InDoubt {
  const doubt = submit.state === "in_doubt" ? submit.doubt : null;
  return { ...submit, state: "in_doubt", sending, doubt, updatedAt: sending.at };
}

/** The send that was begun never left the process. */
export function cancelSend(submit: InDoubt, now: number): Submit {
  return resume({ ...submit, sending: null, updatedAt: now });
}

export interface SetbackFacts {
  now: number;
  /** The back-off, should Sume have named no wait. */
  backOffMs: number;
  sumeIsUp: boolean;
  send: Omit<Send, "at" | "outcome">;
}

/** The send under way did not succeed. */
export function setBack(submit: InDoubt, setback: Setback, facts: SetbackFacts): Submit {
  const { now } = facts;
  const { failure, failedJob, waitMs } = setback;
  const { at, credential } = submit.sending!;
  const final = setback.kind === "rejected";
  const outcome = setback.doubt ? "doubt" : final ? "rejected" : "nothing_created";
  // A 429 is waited out by its pause, and the submit keeps its place in line.
  const paused = failure.status === 429 && setback.pause !== "read";
  const notBefore = waitMs === null || paused ? submit.notBefore : now + waitMs;

  let { doubt } = submit;
  if (setback.doubt) {
    doubt ??= { firstAt: at, since: at, credential, streak: 0 };
    doubt = { ...doubt, streak: doubt.streak + (facts.sumeIsUp ? 1 : 0) };
  }
  const next: InDoubt = {
    ...submit,
    sends: withSend(submit, { at, outcome, ...facts.send }),
    notBefore,
    // Whatever a 409 is called, something else at Sume holds this key.
    keyOwner: final && failure.status === 409
      ? { jobId: idOf(objectOf(failure.error.details).job_id) }
      : submit.keyOwner,
    updatedAt: now,
    dueAt: paused ? submit.dueAt : now + Math.max(waitMs ?? 0, facts.backOffMs),
    failures: submit.failures + (paused ? 0 : 1),
    failure,
    sending: null,
    doubt,
  };
  // No refusal clears doubt: Sume may refuse before it looks at the key.
  if (failedJob || (final && !doubt)) {
    return {
      ...common(next, now),
      state: "rejected",
      settledAt: now,
      failure,
      job: failedJob ?? null,
    };
  }
  return resume(setback.kind === "retry" ? next : { ...next, stop: submit.stop ?? "refusal" });
}

/** Where a submit rests between sends. */
function resume(submit: InDoubt): Submit {
  if (submit.doubt) return submit;
  if (submit.stop) return withdraw(submit, submit.updatedAt);
  const { dueAt, failures, failure } = submit;
  return { ...common(submit, submit.updatedAt), state: "queued", dueAt, failures, failure };
}

export interface Acceptance {
  job: Job | null;
  receipt: Payload | null;
  hit: boolean;
  sync?: true;
  microUsd?: number;
  send?: Send;
}

/** Sume has the job: a 2xx said so, or a look-up or an operator found it. */
export function accept(submit: Submit, acceptance: Acceptance, now: number): Accepted {
  const { job, receipt, hit, sync, microUsd, send } = acceptance;
  const sends = send ? withSend(submit, send) : submit.sends;
  // A late 2xx brings the receipt that an adoption lacked.
  if (submit.state === "accepted") {
    const completes = !submit.receipt && submit.request.body && submit.job?.id === job?.id;
    return { ...submit, sends, ...(completes ? { receipt, sync, microUsd } : {}) };
  }
  const doubted = submit.state !== "in_doubt" || submit.doubt !== null;
  return {
    ...common(submit, now),
    sends,
    keyOwner: undefined,
    state: "accepted",
    settledAt: now,
    job,
    receipt,
    sync,
    origin: !hit ? "created" : doubted ? "recovered" : "found",
    microUsd,
  };
}

/** A job was found for the request that `sought` held. It counts only while that is still in doubt. */
export function adopt(
  submit: Submit,
  sought: Submit,
  { id, status }: JobSighting,
  now: number,
): Submit {
  const doubtful = submit.state === "parked" || submit.state === "in_doubt";
  const same = submit.attempt === sought.attempt &&
    submit.request.fingerprint === sought.request.fingerprint;
  if (!doubtful || !same || hasSentSince(submit, sought)) return submit;
  return accept(submit, { job: { id, status }, receipt: null, hit: true }, now);
}

/** Such a send may have created another job, so what a look-up found for `sought` is out of date. */
export function hasSentSince(submit: Submit, sought: Submit): boolean {
  return (submit.state === "in_doubt" && submit.sending !== null) ||
    submit.sends.at(-1)?.at !== sought.sends.at(-1)?.at;
}

export function withdraw(
  submit: Submit,
  now: number,
  held?: { cause: Failure; until: number },
): Withdrawn {
  return { ...common(submit, now), state: "withdrawn", settledAt: now, held };
}

/** Someone asks for sending to stop. Only what Sume surely lacks can be withdrawn outright. */
export function stopSending(submit: Submit, now: number): Submit {
  if (submit.state === "queued") return withdraw(submit, now);
  if (submit.state !== "in_doubt" || submit.stop) return submit;
  return { ...submit, stop: "withdrawal", updatedAt: now };
}

export function park(
  submit: InDoubt,
  reason: ParkReason,
  lookUp: Parked["lookUp"],
  now: number,
): Parked {
  const { failure, doubt } = submit;
  return { ...common(submit, now), state: "parked", doubt: doubt!, reason, lookUp, failure };
}

/** Sending starts again, still in doubt. An operator's order passes a new window in `doubt`. */
export function unpark(submit: Parked, now: number, doubt: Partial<Doubt> = {}): InDoubt {
  return {
    ...common(submit, now),
    state: "in_doubt",
    dueAt: Math.max(now, submit.notBefore ?? 0),
    failures: 0,
    failure: submit.failure,
    sending: null,
    doubt: { ...submit.doubt, streak: 0, ...doubt },
  };
}

/** News of a job, which may be an earlier attempt's. A status never moves backwards. */
export function advanceJob(
  submit: Submit,
  seen: JobSighting,
  now: number,
  result?: Payload,
): Submit {
  const ahead = (job: JobSighting): boolean =>
    !isTerminal(job.status) && JOB_STATUSES.indexOf(seen.status) > JOB_STATUSES.indexOf(job.status);
  if (submit.state === "accepted" && submit.job?.id === seen.id) {
    const { job } = submit;
    if (!ahead(job) && (!result || job.result !== undefined)) return submit;
    const status = ahead(job) ? seen.status : job.status;
    // Retention has passed this record already, and must come by again for the result.
    const settledAt = result && !submit.request.body ? now : submit.settledAt;
    const advanced = { ...job, status, result: job.result ?? result };
    return { ...submit, job: advanced, settledAt, updatedAt: now };
  }
  const old = submit.earlier.find(({ job }) => job?.id === seen.id && ahead(job));
  return old ? withEarlierJob(submit, old.attempt, seen) : submit;
}

/** Notes the job of an attempt that has been superseded. */
export function withEarlierJob(submit: Submit, attempt: number, seen: JobSighting | null): Submit {
  const job = seen && { id: seen.id, status: seen.status };
  const earlier = submit.earlier.map((old) =>
    old.attempt === attempt ? { ...old, state: "accepted" as const, job } : old
  );
  return { ...submit, earlier };
}

/** Retention: what is left is enough to recognise the request and name its job. */
export function trim(submit: Settled): Settled {
  const request = { ...submit.request, headers: {}, body: null };
  const trimmed = { ...submit, request, sends: [] };
  if (trimmed.state === "accepted") {
    const { job } = trimmed;
    return { ...trimmed, receipt: null, job: job?.result ? { ...job, result: null } : job };
  }
  if (trimmed.state === "withdrawn") return trimmed;
  // An error's details can quote the request.
  const { failure } = trimmed;
  return { ...trimmed, failure: { ...failure, error: { ...failure.error, details: undefined } } };
}

function common(submit: Common, updatedAt: number): Common {
  const { key, attempt, request, deadline, sends, earlier, notBefore, keyOwner } = submit;
  const { abandoned, createdAt } = submit;
  return {
    key,
    attempt,
    request,
    deadline,
    sends,
    earlier,
    notBefore,
    keyOwner,
    abandoned,
    createdAt,
    updatedAt,
  };
}

function withSend({ sends }: Common, send: Send): Send[] {
  return sends.length < SENDS_KEPT ? [...sends, send] : [sends[0], ...sends.slice(2), send];
}
