// The one way in which a record learns of a job, whoever has seen it.
import type { Payload } from "../base/payload.ts";
import { isTerminal } from "../sume/answer.ts";
import { common, withAttempt, withCharges } from "./attempts.ts";
import { awaitsRefund, type Charge, isUnfound, type Job, stands } from "./charge.ts";
import {
  chargeFor,
  costed,
  doubtCharge,
  isAhead,
  type JobNews,
  named,
  withCharge,
} from "./charges.ts";
import type { Whose } from "./match.ts";
import { chargesInTheWay } from "./may_send.ts";
import { hasRoomForCharge } from "./record_size.ts";
import { type Begun, unreserve, withSend } from "./send_transitions.ts";
import {
  type Accepted,
  type Attempt,
  attemptOf,
  isDoubted,
  isErased,
  isOpen,
  isSending,
  isSettled,
  latest,
  type Send,
  type StoredRequest,
  type Submit,
} from "./submit.ts";
import { OTHER_JOB_FOUND, reject } from "./transitions.ts";

export const FINDINGS = [
  /** The store had it, at the right cost. */
  "agreed",
  /** The store had it, at another cost or not yet as final. */
  "corrected",
  /** It was in doubt. */
  "settled",
  /** Its key has another job too. It is now in the books. */
  "extra",
  /** The store lacked it, and now has it. */
  "adopted",
  /** The store lacks it. */
  "unknown",
] as const;
export type Finding = typeof FINDINGS[number];

/** How a job that no receipt named came to be known. The history keeps it. */
export type Source = "look_up" | "webhook" | "operator" | "reconcile" | "restore";

/** Sume has accepted a send. It counts however late it is, and whatever has become of the record. */
export interface Receipt {
  kind: "receipt";
  job: JobNews | null;
  /** The attempt as it was when the send began. */
  begun: Begun;
  send: Send;
  body: Payload | null;
  /** Whether Sume had the job before this send. */
  hit: boolean;
  sync?: true;
  /** The hold that it names. */
  heldMicros?: number;
}

/** A read of a job that the record has. */
export interface Read {
  kind: "read";
  job: JobNews & Pick<Job, "errorCode">;
  /** Given once the job's end has been read. It is null if it is not to be kept. */
  result?: Payload | null;
}

/** A job that carries one of the record's keys. */
export interface Found {
  kind: "found";
  job: JobNews;
  source: Source;
  /** The attempt that its key names, and the hour in which Sume made it. */
  number: number;
  hour: string;
  whose: Whose;
  /** Whether its key is the very one that the attempt is sent under, and not another of its names. */
  hasSentKey: boolean;
  /** Whether it failed in the way that leaves the key free for another job. */
  leftKeyFree: boolean;
  /** All that it shows of its request. Without this, a job that no stored send explains is left out. */
  adoptAs?: StoredRequest;
}

export type Sighting = Receipt | Read | Found;

export interface Observed {
  submit: Submit;
  finding: Finding;
}

/** Tells a record about a job. `submit` is returned itself if it learns nothing. */
export function observe(submit: Submit, sighting: Sighting, now: number): Observed {
  const observed = sighting.kind === "receipt"
    ? { submit: takeReceipt(submit, sighting, now), finding: "settled" as const }
    : sighting.kind === "found" && !chargeFor(submit, sighting.job.id)
    ? takeFound(submit, sighting, now)
    : takeNews(submit, sighting, now);
  if (observed.submit === submit) return observed;
  // What was asked for in the belief that there was no such job would pay twice.
  const attempt = latest(observed.submit);
  if (attempt.state !== "queued" || chargesInTheWay(observed.submit).every(awaitsRefund)) {
    return observed;
  }
  return {
    ...observed,
    submit: withAttempt(observed.submit, reject(attempt, OTHER_JOB_FOUND, now)),
  };
}

/** Sume keeps refusing to show the job, so a person should look. */
export function markUnreadable(
  submit: Submit,
  jobId: string,
  unreadable: Job["unreadable"],
): Submit {
  return withCharges(submit, (charge) => {
    const { job } = charge;
    return job?.id === jobId && !job.unreadable
      ? { ...charge, job: { ...job, unreadable } }
      : charge;
  });
}

function takeReceipt(submit: Submit, receipt: Receipt, now: number): Submit {
  const { job, begun, send, body, hit, sync, heldMicros } = receipt;
  let attempt = attemptOf(submit, begun.number) ?? begun;
  // An earlier try at this commit was unconfirmed, but applied.
  const last = attempt.sends.at(-1);
  if (last?.at === send.at && last.outcome === "accepted") return submit;
  const wasDoubted = attempt.state !== "in_doubt" || attempt.doubt !== null;
  attempt = { ...attempt, sends: withSend(attempt, send) };

  // A replay, to a send that followed no doubt of its own, shows the job of an abandoned one.
  const isOlderJob = hit && attempt.charges.filter(isUnfound).length > 1;
  if (isOlderJob && isSending(attempt)) attempt = unreserve(attempt);
  const own = doubtCharge(attempt);
  const known = job && chargeFor(submit, job.id);
  if (known) {
    // A job that only a conflict had named is the attempt's own after all, and may be read elsewhere.
    const located = { ...job, ...known.job, statusPath: job.statusPath ?? known.job?.statusPath };
    attempt = withCharge(attempt, known, { ...known, job: located, role: undefined });
    if (own) attempt = withCharge(attempt, own);
  } else {
    const waiting = own ?? attempt.charges.findLast(isUnfound);
    const charge = waiting ?? doubtCharge(begun)!;
    attempt = entered(
      attempt,
      waiting,
      named({ ...charge, micros: heldMicros ?? charge.micros }, job),
    );
  }

  if (attempt.state === "accepted") {
    // A late 2xx brings the receipt that an adoption lacked.
    const completes = attempt.jobId === job?.id && !attempt.receipt && attempt.request.body;
    return withAttempt(submit, completes ? { ...attempt, receipt: body, sync } : attempt);
  }
  // The job was made from the request that was sent, whatever has taken its place since.
  const isReplaced = attempt.request.fingerprint !== begun.request.fingerprint;
  return withAttempt(submit, {
    ...accepted(attempt, job?.id ?? null, now),
    request: isReplaced ? { ...begun.request, body: null } : attempt.request,
    receipt: isErased(attempt) ? null : body,
    sync,
    origin: !hit ? "created" : wasDoubted ? "recovered" : "found",
  });
}

/** The record has the job, so only its status, its cost and its result can be new. */
function takeNews(submit: Submit, sighting: Read | Found, now: number): Observed {
  const news = sighting.job;
  const result = sighting.kind === "read" ? sighting.result : undefined;
  let finding: Finding = "agreed";
  let next = withCharges(submit, (old) => {
    const { job } = old;
    if (job?.id !== news.id) return old;
    const charge = costed(old, news);
    if (charge !== old) finding = "corrected";
    // Only a read of the job itself shows that it can be read, and is being followed.
    const read = sighting.kind === "read" &&
      (result !== undefined || job.unreadable || job.stale) &&
      {
        unreadable: undefined,
        stale: undefined,
        result: result === undefined ? job.result : result,
      };
    if (!read && !isAhead(news, job)) return charge;
    const status = isAhead(news, job) ? news.status : job.status;
    const errorCode = ("errorCode" in news ? news.errorCode : undefined) ?? job.errorCode;
    return { ...charge, job: { ...job, ...read, status, errorCode, seenAt: now } };
  });
  const attempt = latest(next);
  if (result && isSettled(attempt) && !attempt.request.body) {
    next = withAttempt(next, { ...attempt, lateResultAt: now });
  }
  // A person may say that a job which is in the books is the parked attempt's own.
  if (sighting.kind === "found" && sighting.source === "operator" && attempt.state === "parked") {
    // Any other job than the key's owner leaves open what the doubtful sends have made.
    const own = chargeFor(next, news.id)?.role === "key_owner" && doubtCharge(attempt);
    return adopted(next, own ? withCharge(attempt, own) : attempt, sighting, now, "settled");
  }
  return { submit: next, finding };
}

function takeFound(submit: Submit, found: Found, now: number): Observed {
  const { job, whose, adoptAs } = found;
  const left = (finding: Finding): Observed => ({ submit, finding });
  const stored = attemptOf(submit, found.number);
  // The answer to a send that is under way will say which job it made. In a copy, no answer is coming.
  if (stored && isSending(stored) && found.source !== "restore") return left("agreed");

  const waiting = stored && awaitingCharge(stored, found);
  if (stored && waiting) {
    const attempt = withCharge(stored, waiting, named(waiting, job));
    const lacksJob = attempt.state !== "accepted" || attempt.jobId === null;
    if (whose === "ours" && lacksJob) return adopted(submit, attempt, found, now, "settled");
    return { submit: withAttempt(submit, attempt), finding: "settled" };
  }

  // An open attempt has room kept for its own job, which must be recorded or it is sent again.
  if (!(stored && isOpen(stored)) && !hasRoomForCharge(submit)) return left("unknown");
  const charge = named({ job: null, state: "possible", micros: null, hour: found.hour }, job);
  const hasJob = stored?.state === "accepted" ||
    stored?.charges.some((other) => other.job && stands(other));
  if (stored && (hasJob || found.leftKeyFree)) {
    return { submit: withAttempt(submit, entered(stored, undefined, charge)), finding: "extra" };
  }

  // No send that the store knows of can have made it.
  if (!adoptAs || found.leftKeyFree) return left("unknown");
  if (stored && whose === "ours") {
    return adopted(submit, entered(stored, undefined, charge), found, now, "adopted");
  }
  // Sume is asked whose it is by a resend, or else a person is.
  if (stored && isDoubted(stored)) {
    // A job from before the doubt may have been made under another Sume key, and so not hold this one.
    const since = job.createdAt || 0;
    // The same goes for any job if the doubt's start is unknown, which is stored as 0.
    const holdsKey = found.hasSentKey && since >= (doubtCharge(stored)?.since || Infinity);
    const role = holdsKey ? "key_owner" as const : undefined;
    const attempt = entered(stored, undefined, { ...charge, role, since });
    return { submit: withAttempt(submit, attempt), finding: "adopted" };
  }
  // A request that has no job gives way: Sume may have forgotten the key, and would charge again.
  // A job that has ended can wait for its result to be read, behind those of live submits.
  const old = named(charge, { ...job, stale: isTerminal(job.status) || undefined });
  const attempt: Attempt = {
    number: found.number,
    request: adoptAs,
    sends: stored?.sends ?? [],
    charges: [...stored?.charges ?? [], old],
    deadline: null,
    rulesVersion: 0,
    updatedAt: now,
    state: "withdrawn",
    settledAt: now,
  };
  return adopted(submit, attempt, found, now, "adopted");
}

/** The oldest charge that can stand for the job. Only the request's own job ends a doubt. */
function awaitingCharge(attempt: Attempt, found: Found): Charge | undefined {
  // A job that left the key free says nothing of what any other send has made.
  if (!found.hasSentKey || (found.leftKeyFree && attempt.sends.length !== 1)) return undefined;
  return attempt.charges.find(({ job, role }) =>
    job === null && (role !== "doubt" || found.whose === "ours")
  );
}

/** The attempt with `charge` in place of the one that was `waiting` for its job, or else added. */
function entered(attempt: Attempt, waiting: Charge | undefined, charge: Charge): Attempt {
  if (waiting) return withCharge(attempt, waiting, charge);
  return { ...attempt, charges: [...attempt.charges, charge] };
}

/** Makes the found job the one that answers the attempt's calls. */
function adopted(
  submit: Submit,
  attempt: Attempt,
  found: Found,
  now: number,
  finding: Finding,
): Observed {
  const next = attempt.state === "accepted"
    ? { ...attempt, jobId: found.job.id, updatedAt: now }
    : accepted(attempt, found.job.id, now);
  const origin = finding === "settled" ? "recovered" : "found";
  const event = { event: "adopted", reason: found.source } as const;
  return { submit: withAttempt(submit, { ...next, origin }, event), finding };
}

function accepted(attempt: Attempt, jobId: string | null, now: number): Accepted {
  return {
    ...common(attempt, now),
    // A doubt that this job does not explain stays in the books, and its job is still sought.
    charges: attempt.charges.map((charge) =>
      charge.role === "doubt" ? { ...charge, role: undefined } : charge
    ),
    conflictUnder: undefined,
    keyIsSpent: undefined,
    state: "accepted",
    settledAt: now,
    erased: isErased(attempt) || undefined,
    jobId,
    receipt: null,
    origin: "found",
  };
}
