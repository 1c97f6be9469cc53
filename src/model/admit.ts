import { type Failure, failure } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { isDead, type JobStatus } from "../sume/answer.ts";
import { type DecisionContext, whyKeyIsUnsafe } from "./key_window.ts";
import {
  type EarlierAttempt,
  hasNoJobComing,
  isOpen,
  isSettled,
  jobOf,
  type Submit,
} from "./submit.ts";

/** What a call asks for. */
export interface Claim {
  fingerprint: string;
  attempt?: number;
  force?: boolean;
  reopen?: boolean;
  handsOver?: boolean;
}

/** What a call does to the record under its key. */
export type Admission =
  /** Shares the live attempt, and keeps it wanted. */
  | { kind: "join" }
  /** Gets the result, but neither starts a send nor keeps one wanted. */
  | { kind: "watch" }
  /** Starts sending a parked submit again. */
  | { kind: "unpark" }
  /** Starts sending the call's request as this attempt. */
  | { kind: "open"; attempt: number }
  /** Starts sending the live attempt's stored request again. */
  | { kind: "resubmit" }
  /** A person has stopped it, and the call does not ask to reopen it. */
  | { kind: "stopped" }
  /** It is a new attempt, and the store is still catching up. */
  | { kind: "too_soon"; cause: Failure }
  | { kind: "conflict" }
  | { kind: "not_allowed"; why: string }
  /** It depends on how Sume reports this job now. */
  | { kind: "ask"; jobId: string };

/** What Sume said after an "ask". The status is null if Sume does not know the job. */
export interface Report {
  id: string;
  status: JobStatus | null;
}

const OR_FORCE = "To pay for another job all the same, add force: true.";
/** Rejects a queued attempt when an earlier one, which was thought to have no job, has one. */
export const EARLIER_JOB_FOUND = failure(
  "attempt_not_allowed",
  `An earlier attempt turned out to have a job, so the latest was not sent. ${OR_FORCE}`,
);
const NEEDS_FORCE: Admission = { kind: "not_allowed", why: EARLIER_JOB_FOUND.error.message };

export function admit(
  live: Submit | null,
  claim: Claim,
  context: DecisionContext,
  reported?: Report,
): Admission {
  const attempt = claim.attempt ?? 1;
  if (!live) return { kind: "open", attempt };
  if (attempt > live.attempt) return admitNewAttempt(live, attempt, claim, reported);
  if (attempt === live.attempt && wasRejectedForEarlierJob(live) && !claim.force) {
    return NEEDS_FORCE;
  }

  const namesLive = attempt === live.attempt;
  const isLive = claim.fingerprint === live.request.fingerprint;
  const isEarlier = !namesLive && matchesEarlier(live, claim.fingerprint);
  // A request that has no job coming may be replaced, but only by a call that names its attempt.
  if (!isLive && !isEarlier && !(namesLive && hasNoJobComing(live))) return { kind: "conflict" };

  if (live.state === "accepted") return { kind: "join" };

  // The order has been paid for once, or may have been. Only a call for attempt N starts attempt N.
  if (!namesLive && earlierWithJob(live)) {
    return { kind: isEarlier || isOpen(live) ? "watch" : "conflict" };
  }

  if (live.stopped && !claim.reopen) {
    // The send that is under way may yet bring a job, and a caller who waits should hear of it.
    return { kind: live.state === "in_doubt" && !claim.handsOver ? "watch" : "stopped" };
  }

  if (hasNoJobComing(live)) {
    if (namesLive || isLive) return { kind: "open", attempt: live.attempt };
    // A call for a superseded attempt never replaces a later attempt's body.
    return { kind: live.request.body ? "resubmit" : "watch" };
  }

  if (live.state !== "parked") return { kind: "join" };
  return { kind: whyKeyIsUnsafe(live.doubt, context) ? "watch" : "unpark" };
}

function wasRejectedForEarlierJob(live: Submit): boolean {
  return live.state === "rejected" && live.failure.error.code === EARLIER_JOB_FOUND.error.code;
}

/** Whether a superseded attempt had this request, or was found at Sume and may have had any. */
export function matchesEarlier({ earlier }: Submit, fingerprint: string): boolean {
  return earlier.some((old) => isOfRequest(old, fingerprint));
}

export function isOfRequest(old: EarlierAttempt, fingerprint: string): boolean {
  return old.fingerprint === fingerprint || old.fingerprint === "";
}

/** The latest superseded attempt that has a job or may have one. */
export function earlierWithJob({ earlier, charges }: Submit): EarlierAttempt | undefined {
  return earlier.findLast(({ attempt, state, job }) =>
    state === "accepted" || job !== null ||
    charges.some((entry) => entry.attempt === attempt && entry.state !== "refunded")
  );
}

export function admitNewAttempt(
  live: Submit,
  attempt: number,
  claim: Claim,
  reported?: Report,
): Admission {
  const no = (why: string): Admission => ({ kind: "not_allowed", why });
  const last = `Attempt ${live.attempt}`;
  if (attempt > live.attempt + 1) {
    return no(`${last} is the latest, so the next is ${live.attempt + 1}.`);
  }
  if (!isSettled(live)) {
    return no(`${last} is ${live.state}, so it may yet have a job. Withdraw or resolve it first.`);
  }
  if (live.earlier.length + 1 >= LIMITS.attemptsKept) {
    return no(`A key takes at most ${LIMITS.attemptsKept} attempts. Use a new key.`);
  }
  if (!claim.force && wasRejectedForEarlierJob(live)) return NEEDS_FORCE;
  if (!claim.force && (live.state === "accepted" || live.keyOwner)) {
    const job = jobOf(live);
    const jobId = job?.id ?? live.keyOwner?.jobId;
    const other = live.charges.find((entry) =>
      entry.attempt === live.attempt && entry.state !== "refunded" && entry.jobId !== null &&
      entry.jobId !== jobId
    );
    if (jobId && other) {
      return no(
        `${last}'s key also has job ${other.jobId}, which has not been refunded. ${OR_FORCE}`,
      );
    }
    if (!jobId) return no(`${last}'s key has a job that Sume did not name. ${OR_FORCE}`);
    if (reported?.id !== jobId) return { kind: "ask", jobId };
    if (reported.status === null || !isDead(reported.status)) {
      return no(`${last}'s job ${jobId} is ${reported.status ?? "unknown to Sume"}. ${OR_FORCE}`);
    }
  }
  return { kind: "open", attempt };
}
