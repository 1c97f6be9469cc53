import { type Refusal, refuse } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { awaitsRefund, type Job } from "./charge.ts";
import { jobOf } from "./charges.ts";
import { type Present, whyKeyIsUnsafe } from "./key_window.ts";
import { chargesInTheWay } from "./may_send.ts";
import { type Attempt, hasNoJobComing, isOpen, isSettled, latest, type Submit } from "./submit.ts";
import { OR_FORCE } from "./transitions.ts";

/** What a call asks for. */
export interface Claim {
  fingerprint: string;
  attempt?: number;
  force?: boolean;
  reopen?: boolean;
  handsOver?: boolean;
  /** Set once Sume has been asked how the order's jobs are doing. */
  hasAsked?: boolean;
}

/** What a call does to the record under its key. */
export type Admission =
  /** Shares the latest attempt, and keeps it wanted. */
  | { kind: "join" }
  /** Gets the result, but neither starts a send nor keeps one wanted. */
  | { kind: "watch" }
  /** Starts sending a parked attempt again. */
  | { kind: "unpark" }
  /** Starts sending the call's request as this attempt. */
  | { kind: "open"; attempt: number }
  /** Starts sending the latest attempt's stored request again. */
  | { kind: "resubmit" }
  /** A person has stopped it, and the call does not ask to reopen it. */
  | { kind: "stopped" }
  /** Its request is not the stored one, or cannot be told to be. */
  | { kind: "conflict" }
  | { kind: "not_allowed"; why: string }
  /** It depends on how Sume reports these jobs now. */
  | { kind: "ask"; jobs: Job[] };

export function admit(submit: Submit | null, claim: Claim, present: Present): Admission {
  const number = claim.attempt ?? 1;
  if (!submit) return { kind: "open", attempt: number };
  const last = latest(submit);
  if (number > last.number) return admitNewAttempt(submit, number, claim);

  const namesLast = number === last.number;
  const isLast = claim.fingerprint === last.request.fingerprint;
  const isEarlier = !namesLast && matchesEarlier(submit, claim.fingerprint);
  // A request that has no job coming may be replaced, but only by a call that names its attempt.
  if (!isLast && !isEarlier && !(namesLast && hasNoJobComing(last))) return { kind: "conflict" };

  if (last.state === "accepted") return { kind: "join" };

  // The order has been paid for once, or may have been. Only a call for attempt N starts attempt N.
  if (!namesLast && earlierWithJob(submit)) {
    return { kind: isEarlier || isOpen(last) ? "watch" : "conflict" };
  }

  if (last.stopped && !claim.reopen) {
    // The send that is under way may yet bring a job, and a caller who waits should hear of it.
    return { kind: last.state === "in_doubt" && !claim.handsOver ? "watch" : "stopped" };
  }

  if (isOpen(last)) return { kind: "join" };
  const refusal = refusalFor(submit, last.number, {
    ...claim,
    force: claim.force && namesLast,
  });
  if (last.state === "parked") {
    return { kind: refusal || whyKeyIsUnsafe(last.doubt, present) ? "watch" : "unpark" };
  }
  if (refusal) return refusal;
  if (namesLast || isLast) return { kind: "open", attempt: last.number };
  // A call for an earlier attempt never replaces a later attempt's body.
  return { kind: last.request.body ? "resubmit" : "watch" };
}

export function admitNewAttempt(
  submit: Submit,
  number: number,
  claim: Pick<Claim, "force" | "hasAsked">,
): Admission {
  const last = latest(submit);
  const no = (why: string): Admission => ({ kind: "not_allowed", why });
  if (number > last.number + 1) {
    return no(`Attempt ${last.number} is the latest, so the next is ${last.number + 1}.`);
  }
  if (!isSettled(last)) {
    return no(
      `Attempt ${last.number} is ${last.state}, so it may yet have a job. Withdraw or resolve it first.`,
    );
  }
  if (submit.attempts.length >= LIMITS.attemptsKept) {
    return no(`A key takes at most ${LIMITS.attemptsKept} attempts. Use a new key.`);
  }
  return refusalFor(submit, number, claim) ?? { kind: "open", attempt: number };
}

export function notAllowed(attempt: number, why: string): Refusal {
  return refuse("attempt_not_allowed", `Attempt ${attempt} is not allowed. ${why}`);
}

/** Refuses now what `maySend` would refuse later, once Sume has said how these jobs are doing. */
export function refusalFor(
  submit: Submit,
  number: number,
  { force, hasAsked }: Pick<Claim, "force" | "hasAsked">,
): Admission | null {
  if (force) return null;
  const inTheWay = chargesInTheWay(submit, number);
  const lastResult = latest(submit).state === "accepted" ? jobOf(submit) : null;
  // A job that stands may have failed since it was last read, and a failed one may have been charged for.
  const jobs = [...new Set([lastResult, ...inTheWay.map(({ job }) => job)])].filter((job) => !!job);
  if (!hasAsked && jobs.length > 0) return { kind: "ask", jobs };
  const charge = inTheWay.find((each) => !awaitsRefund(each));
  if (!charge) return null;
  const what = charge.job
    ? `The order's job ${charge.job.id} is ${charge.job.status}, and has not been refunded.`
    : "The order has or may have a job that Sume did not name.";
  return { kind: "not_allowed", why: `${what} ${OR_FORCE}` };
}

/** Whether an earlier attempt had this request, or was found at Sume and may have had any. */
export function matchesEarlier({ attempts }: Submit, fingerprint: string): boolean {
  return attempts.slice(0, -1).some((old) => isOfRequest(old, fingerprint));
}

export function isOfRequest({ request }: Attempt, fingerprint: string): boolean {
  return fingerprint.startsWith(request.fingerprint ?? "");
}

/** The latest of the earlier attempts that has a job or may have one. */
export function earlierWithJob({ attempts }: Submit): Attempt | undefined {
  return attempts.slice(0, -1).findLast((attempt) =>
    attempt.state === "accepted" || ("jobId" in attempt && attempt.jobId !== null) ||
    attempt.charges.some(({ state }) => state !== "refunded")
  );
}
