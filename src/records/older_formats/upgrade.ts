// The pure function from a format 2 record to a format 3 one. It runs as a record is read, so no start
// has to rewrite a store. Its result has the index rows, counts and totals that the old record had.
import { timeOfId } from "../../base/rising_ids.ts";
import type { Wait } from "../../base/wait.ts";
import { SUPERSEDED } from "../../model/attempts.ts";
import { type Charge, isUnfound, type Job } from "../../model/charge.ts";
import type { Attempt, Common, Doubt, Sending, Submit } from "../../model/submit.ts";
import type { Charge2, Doubt2, Earlier2, Sending2, Submit2 } from "./format_2.ts";

/** Format 2 had no version of the rules. Its stops and its attempts get versions below zero. */
const FIRST_STOP_VERSION = -(2 ** 48);

export function upgrade(stored: unknown): Submit {
  if ("attempts" in (stored as object)) return stored as Submit;
  const old = stored as Submit2;
  const { id, key, tenant, batch, ids, take, owesEvents, history, createdAt } = old;
  const attempts = [...old.earlier.map((each) => earlierAttempt(old, each)), latestAttempt(old)];
  return { id, key, tenant, batch, ids, take, owesEvents, attempts, history, createdAt };
}

/** The version of a stop of format 2. Its id begins with its time, which keeps such stops in order. */
export function versionOfStop(id: string): number {
  return FIRST_STOP_VERSION + timeOfId(id);
}

/** Whether the attempt was opened by a release that had no version of the rules. */
export function isFromFormat2({ rulesVersion }: Attempt): boolean {
  return rulesVersion < 0;
}

function latestAttempt(old: Submit2): Attempt {
  const { deadline, maxSpendMicros, sends, keyIsSpent, stopped, abandoned, dismissed, updatedAt } =
    old;
  const waitUntil = (end: number): Wait => {
    const from = Math.min(end, updatedAt);
    return { from, forMs: end - from };
  };
  const common: Common = {
    ...{ deadline, maxSpendMicros, sends, keyIsSpent, stopped, abandoned, dismissed, updatedAt },
    number: old.attempt,
    request: { ...old.request, fingerprint: old.request.fingerprint || null },
    charges: chargesFor(old, old.attempt, { abandoned, keyOwner: old.keyOwner }),
    rulesVersion: Math.max(FIRST_STOP_VERSION, ...old.exemptFrom?.map(versionOfStop) ?? []),
    notBefore: old.notBefore === undefined ? undefined : waitUntil(old.notBefore),
    conflictUnder: old.keyOwner && "unknown",
  };
  if (old.state === "parked") {
    const { state, reason, lookUp, failure } = old;
    return { ...common, state, reason, lookUp, failure, doubt: doubtOf(old.doubt) };
  }
  if (old.state === "queued" || old.state === "in_doubt") {
    const { failures, failure, waiters, foreignRefusals } = old;
    const open = {
      ...common,
      failures,
      failure,
      waiters,
      foreignRefusals,
      due: waitUntil(old.dueAt),
    };
    if (old.state === "queued") return { ...open, state: "queued" };
    const { sending, doubt, halt } = old;
    return {
      ...open,
      state: "in_doubt",
      sending: sending && sendingOf(sending, !doubt || doubt.resend === "reserved"),
      doubt: doubt && doubtOf(doubt),
      halt: halt === "refused" ? "refused_after_doubt" : halt,
    };
  }
  const { settledAt, lateResultAt, erased } = old;
  const ended = { ...common, settledAt, lateResultAt, erased };
  if (old.state === "withdrawn") return { ...ended, state: old.state, held: old.held };
  const jobId = old.job?.id ?? null;
  if (old.state === "rejected") return { ...ended, state: old.state, failure: old.failure, jobId };
  const { state, receipt, sync, origin } = old;
  return { ...ended, state, jobId, receipt, sync, origin };
}

function earlierAttempt(old: Submit2, earlier: Earlier2): Attempt {
  const { attempt: number, state, job, code, abandoned, endedAt } = earlier;
  const keyOwner = code === "idempotency_conflict" ? {} : undefined;
  const wasDoubted = state === "in_doubt" || state === "parked";
  const common: Common = {
    number,
    request: { path: "", fingerprint: earlier.fingerprint || null, headers: {}, body: null },
    sends: [],
    charges: chargesFor(old, number, { abandoned, keyOwner, wasDoubted }),
    deadline: null,
    rulesVersion: FIRST_STOP_VERSION,
    conflictUnder: keyOwner && "unknown",
    abandoned,
    updatedAt: endedAt,
  };
  const [ended, jobId] = [{ ...common, settledAt: endedAt }, job?.id ?? null];
  if (state === "accepted") return { ...ended, state, jobId, receipt: null, origin: "found" };
  const error = { code: code ?? "idempotency_conflict", message: SUPERSEDED };
  const failure = { status: job ? 502 : 409, source: "sume", error } as const;
  if (state === "rejected") return { ...ended, state, jobId, failure };
  if (!wasDoubted) {
    return {
      ...ended,
      state: "withdrawn",
      held: code ? { cause: failure, until: endedAt } : undefined,
    };
  }
  const doubt = doubtOf({ since: endedAt, ageUnknown: true, credential: "", streak: 0 });
  const why = { reason: "other_job_found", lookUp: "not_found" } as const;
  return { ...common, ...why, state: "parked", doubt, failure: code ? failure : undefined };
}

/** What is known of an attempt that tells what its charges stand for. */
interface Circumstances {
  abandoned?: true;
  keyOwner?: { jobId?: string | null };
  /** Whether a later attempt's job was found while this one was in doubt. */
  wasDoubted?: boolean;
}

/** Format 2 did not store `force`, so nothing is waived for good. */
function chargesFor(old: Submit2, number: number, known: Circumstances): Charge[] {
  const jobs = [...old.earlier.map(({ job }) => job), "job" in old ? old.job : null];
  const isDoubted = old.state === "in_doubt" || old.state === "parked";
  const doubt = isDoubted && old.doubt?.resend !== "ordered" ? old.charges.at(-1) : undefined;
  // A job that failed at once could be booked to an attempt that the record did not have.
  const numberOf = ({ attempt }: Charge2): number =>
    old.earlier.some((each) => each.attempt === attempt) ? attempt : old.attempt;
  return old.charges.filter((entry) => numberOf(entry) === number).map((entry) => {
    const { jobId, state, micros, hour, since } = entry;
    const result = jobs.findLast((job) => job?.id === jobId);
    // Of any other job only the cost was kept, which says how far it has come at least.
    const status = state === "refunded" ? "failed" : state === "charged" ? "completed" : "queued";
    const job: Job | null = result ?? (jobId === null ? null : { id: jobId, status });
    const charge = { job, state, micros, hour, since };
    if (entry === doubt) return { ...charge, role: "doubt" };
    const { abandoned, keyOwner, wasDoubted } = known;
    const isOwner = keyOwner && !abandoned && !result && (keyOwner.jobId ?? jobId) === jobId;
    if (isOwner) return { ...charge, role: "key_owner" };
    return isUnfound(charge) && !wasDoubted ? { ...charge, waived: "while_unfound" } : charge;
  });
}

function sendingOf(old: Sending2, reserved: boolean): Sending {
  const { owner, serial, at, credential } = old;
  const sumeAt = old.sumeAt ?? (old.fromFormat1 ? at : null);
  return { owner, at, monotonic: 0, sumeAt, credential, serial, reserved };
}

function doubtOf({ since: at, sumeSince, datedBy, ageUnknown, credential, streak }: Doubt2): Doubt {
  const sumeAt = ageUnknown || datedBy !== undefined ? null : sumeSince ?? at;
  return { since: { owner: "", at, monotonic: 0, sumeAt, credential }, streak };
}
