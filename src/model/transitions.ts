// Pure functions from one record to the next, for what callers and people do to a submit.
// What a send does is in send_transitions.ts, and what news of a job does in job_transitions.ts.
import type { Failure } from "../base/errors.ts";
import { withHistory } from "./history.ts";
import { type DecisionContext, doubtFrom, whyKeyIsUnsafe, withClockNoted } from "./key_window.ts";
import {
  type Common,
  type EarlierAttempt,
  failureOf,
  type Held,
  type InDoubt,
  isHandedOver,
  type Job,
  jobOf,
  type Lasting,
  type Open,
  type Parked,
  type ParkReason,
  type Queued,
  type Rejected,
  type Settled,
  type StoredRequest,
  type Submit,
  type Withdrawn,
} from "./submit.ts";

/** How a call wants a submit: it waits until `deadline` in the sidecar `owner`, or hands it over. */
export interface Interest {
  deadline: number | null;
  owner: string;
  owesEvents: boolean;
  maxSpendMicros?: number;
  exemptFrom?: string[];
}

/** All that a call gives to the attempt that it opens. */
export interface Opening
  extends Interest, Pick<Lasting, "id" | "key" | "tenant" | "batch" | "ids" | "take"> {
  attempt: number;
  request: StoredRequest;
  /** The time, with a fraction that keeps the submits of one millisecond in order. */
  placeInLine: number;
}

/** The start of a submit, of a new attempt, or of a resubmit after a refusal or a withdrawal. */
export function open(before: Submit | null, opening: Opening): Queued {
  const { attempt, placeInLine, deadline } = opening;
  const now = Math.floor(placeInLine);
  const same = before?.attempt === attempt ? before : null;
  const notBefore = before?.notBefore;
  const event = !same ? "attempt_started" : same.stopped ? "reopened" : "resubmitted";
  return {
    state: "queued",
    id: opening.id,
    key: before?.key ?? opening.key,
    tenant: before?.tenant ?? opening.tenant,
    batch: before?.batch ?? opening.batch,
    ids: before?.ids ?? opening.ids,
    take: before?.take ?? opening.take,
    owesEvents: before?.owesEvents || opening.owesEvents || undefined,
    earlier: before && !same ? [...before.earlier, asEarlier(before)] : before?.earlier ?? [],
    charges: before?.charges ?? [],
    history: before ? withHistory({ history: before.history, attempt }, event, now) : [],
    createdAt: before?.createdAt ?? now,
    attempt,
    request: opening.request,
    deadline,
    maxSpendMicros: opening.maxSpendMicros,
    sends: same?.sends ?? [],
    notBefore,
    keyOwner: same?.keyOwner,
    keyIsSpent: same?.keyIsSpent,
    exemptFrom: opening.exemptFrom,
    abandoned: same?.abandoned,
    updatedAt: now,
    dueAt: Math.max(placeInLine, notBefore ?? 0),
    failures: 0,
    failure: before && (notBefore ?? 0) > now ? failureOf(before) : undefined,
    waiters: deadline === null ? [] : [opening.owner],
  };
}

export function asEarlier(submit: Submit): EarlierAttempt {
  const job = jobOf(submit);
  return {
    attempt: submit.attempt,
    state: submit.state,
    fingerprint: submit.request.fingerprint,
    // The path can be long, and the task that follows the job has it.
    job: job && { ...job, statusPath: undefined },
    code: failureOf(submit)?.error.code,
    abandoned: submit.abandoned,
    endedAt: submit.updatedAt,
  };
}

/** Another caller wants the same request. Returns `submit` itself if that changes nothing. */
export function extend(submit: Open, interest: Interest, now: number): Open {
  const { deadline, owner } = interest;
  let next = submit;
  if (next.stopped) next = { ...next, ...reopened(next, interest, now) };
  if (next.state === "in_doubt" && next.halt === "caller_left") next = { ...next, halt: undefined };
  if (interest.owesEvents && !next.owesEvents) next = { ...next, owesEvents: true };
  if (next.deadline === null) return next;
  if (deadline === null) return { ...next, deadline, waiters: [] };
  if (!next.waiters.includes(owner)) next = { ...next, waiters: [...next.waiters, owner] };
  return deadline > (next.deadline ?? Infinity) ? { ...next, deadline } : next;
}

/** No caller waits in these sidecars any more. */
export function withoutWaiters(submit: Open, gone: string[]): Open {
  const waiters = submit.waiters.filter((owner) => !gone.includes(owner));
  return waiters.length === submit.waiters.length ? submit : { ...submit, waiters };
}

/** A caller has hung up on a submit that is in doubt, and none is left in the sidecars `gone`. */
export function hangUp(submit: InDoubt, gone: string[]): Open {
  const next = withoutWaiters(submit, gone);
  if (isHandedOver(next) || next.waiters.length > 0 || submit.halt) return next;
  return { ...submit, waiters: [], halt: "caller_left" };
}

/** With `held`, its callers have gone. Without, a person has asked for it. */
export function withdraw(submit: Submit, now: number, held?: Held): Withdrawn {
  return {
    ...common(submit, now),
    state: "withdrawn",
    settledAt: now,
    held,
    stopped: held ? undefined : true,
    history: withHistory(submit, "withdrawn", now, held?.cause.error.code ?? "on_request"),
  };
}

export function reject(submit: Submit, failure: Failure, now: number, job: Job | null): Rejected {
  const history = withHistory(submit, "rejected", now, failure.error.code);
  return { ...common(submit, now), state: "rejected", settledAt: now, failure, job, history };
}

/**
 * A person asks for sending to stop. Only what Sume surely lacks can be withdrawn outright, but the
 * stop is noted on anything that a repeated call would otherwise send.
 */
export function stopSending(submit: Submit, now: number): Submit {
  if (submit.state === "accepted" || submit.stopped) return submit;
  if (submit.state === "queued") return withdraw(submit, now);
  const history = withHistory(submit, "withdrawal_asked", now);
  const stopped = { ...submit, stopped: true as const, history, updatedAt: now };
  return stopped.state === "withdrawn" ? { ...stopped, held: undefined } : stopped;
}

/** An operator gives a parked submit up. Its charge stays `possible` until more is known. */
export function abandon(submit: Parked, now: number): Withdrawn {
  const history = withHistory(submit, "abandoned", now);
  return { ...withdraw(submit, now), abandoned: true, history };
}

export function park(
  submit: InDoubt & Pick<Parked, "doubt">,
  reason: ParkReason,
  lookUp: Parked["lookUp"],
  context: DecisionContext,
): Parked {
  return {
    ...common(submit, context.now),
    state: "parked",
    doubt: withClockNoted(submit.doubt, context),
    reason,
    lookUp,
    failure: submit.failure,
    history: withHistory(submit, "parked", context.now, reason),
  };
}

/** A caller has come for a parked submit, so sending starts again, still in doubt. */
export function unpark(submit: Parked, interest: Interest, now: number): InDoubt {
  const deadline = submit.deadline === null ? null : interest.deadline;
  return {
    ...common(submit, now),
    state: "in_doubt",
    history: withHistory(submit, "resent", now, "called_again"),
    ...submit.stopped ? reopened(submit, interest, now) : {},
    owesEvents: submit.owesEvents || interest.owesEvents || undefined,
    deadline,
    waiters: deadline === null ? [] : [interest.owner],
    dueAt: Math.max(now, submit.notBefore ?? 0),
    failures: 0,
    failure: submit.failure,
    sending: null,
    doubt: { ...submit.doubt, streak: 0 },
  };
}

/**
 * An operator orders a resend, which is handed over. If Sume may have lost the key, it may make a
 * second job, so it starts a new key window and needs a reservation of its own.
 */
export function resend(submit: Parked, interest: Interest, context: DecisionContext): InDoubt {
  const { now, sumeNow, owner, credential } = context;
  const unparked = {
    ...unpark(submit, { ...interest, deadline: null }, now),
    exemptFrom: interest.exemptFrom,
    history: withHistory(submit, "resent", now, "on_request"),
  };
  if (!whyKeyIsUnsafe(submit.doubt, context)) return unparked;
  const doubt = doubtFrom({ owner, at: now, sumeAt: sumeNow ?? undefined, credential });
  return { ...unparked, doubt: { ...doubt, resend: "ordered" } };
}

/** Retention: what is left is enough to recognise the request and name its job. */
export function trim(submit: Settled): Settled {
  const trimmed = {
    ...submit,
    request: { ...submit.request, headers: {}, body: null },
    sends: [],
    earlier: submit.earlier.map((old) => ({ ...old, job: withoutResult(old.job) })),
    lateResultAt: undefined,
  };
  switch (trimmed.state) {
    case "accepted":
      return { ...trimmed, receipt: null, job: withoutResult(trimmed.job) };
    case "rejected":
      return { ...trimmed, failure: withoutDetails(trimmed.failure) };
    case "withdrawn": {
      const { held } = trimmed;
      return { ...trimmed, held: held && { ...held, cause: withoutDetails(held.cause) } };
    }
  }
}

/** Erasure: as retention, and the given ids go too, and any message that might quote the request. */
export function erase(submit: Settled, now: number): Settled {
  if (submit.erased) return submit;
  const history = withHistory(submit, "erased", now);
  const erased = { ...trim(submit), ids: undefined, erased: true as const, history };
  const bare = ({ error: { code, retryable }, ...failure }: Failure): Failure => (
    { ...failure, error: { code, retryable, message: "The error's message was erased." } }
  );
  if (erased.state === "rejected") return { ...erased, failure: bare(erased.failure) };
  if (erased.state === "accepted" || !erased.held) return erased;
  return { ...erased, held: { ...erased.held, cause: bare(erased.held.cause) } };
}

/** The fields that every state has, with none that belongs to the state that is being left. */
export function common(submit: Common, updatedAt: number): Common {
  return {
    id: submit.id,
    key: submit.key,
    tenant: submit.tenant,
    batch: submit.batch,
    ids: submit.ids,
    take: submit.take,
    owesEvents: submit.owesEvents,
    earlier: submit.earlier,
    charges: submit.charges,
    history: submit.history,
    createdAt: submit.createdAt,
    attempt: submit.attempt,
    request: submit.request,
    deadline: submit.deadline,
    maxSpendMicros: submit.maxSpendMicros,
    sends: submit.sends,
    notBefore: submit.notBefore,
    keyOwner: submit.keyOwner,
    keyIsSpent: submit.keyIsSpent,
    stopped: submit.stopped,
    exemptFrom: submit.exemptFrom,
    abandoned: submit.abandoned,
    updatedAt,
  };
}

function reopened(
  submit: Submit,
  { exemptFrom }: Interest,
  now: number,
): Pick<Common, "stopped" | "exemptFrom" | "history"> {
  return { stopped: undefined, exemptFrom, history: withHistory(submit, "reopened", now) };
}

function withoutResult(job: Job | null): Job | null {
  return job?.result ? { ...job, result: null } : job;
}

/** An error's details can quote the request. */
function withoutDetails(failure: Failure): Failure {
  return { ...failure, error: { ...failure.error, details: undefined } };
}
