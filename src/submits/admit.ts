import { LIMITS } from "../base/limits.ts";
import { isDead, type JobStatus } from "../sume/answer.ts";
import { type DecisionContext, whyKeyIsUnsafe } from "./next_step.ts";
import { isSettled, jobOf, type Submit } from "./submit.ts";

export interface Claim {
  attempt?: number;
  force?: boolean;
  fingerprint: string;
}

/** What a call does to the record under its key. */
export type Admission =
  /** Shares the live attempt as it stands. */
  | { kind: "join" }
  /** Starts sending a parked submit again. */
  | { kind: "unpark" }
  /** Starts sending the call's request as this attempt. */
  | { kind: "open"; attempt: number }
  /** Starts sending the live attempt's stored request again. */
  | { kind: "reopen" }
  | { kind: "conflict" }
  | { kind: "not_allowed"; why: string }
  /** It depends on how Sume reports this job now. */
  | { kind: "ask"; jobId: string };

/** What Sume said after an "ask". The status is null if Sume does not know the job. */
export interface Report {
  id: string;
  status: JobStatus | null;
}

export function admit(
  live: Submit | null,
  claim: Claim,
  world: DecisionContext,
  reported?: Report,
): Admission {
  if (!live) return { kind: "open", attempt: claim.attempt ?? 1 };

  if (claim.attempt !== undefined && claim.attempt > live.attempt) {
    const no = (why: string): Admission => ({ kind: "not_allowed", why });
    const last = `Attempt ${live.attempt}`;
    if (claim.attempt > live.attempt + 1) {
      return no(`${last} is the latest, so the next is ${live.attempt + 1}.`);
    }
    if (!isSettled(live)) {
      return no(
        `${last} is ${live.state}, so it may yet have a job. Withdraw or resolve it first.`,
      );
    }
    if (live.earlier.length + 1 >= LIMITS.attemptsKept) {
      return no(`A key takes at most ${LIMITS.attemptsKept} attempts. Use a new key.`);
    }
    if (!claim.force && (live.state === "accepted" || live.keyOwner)) {
      const orForce = "To pay for another job all the same, add force: true.";
      const jobId = jobOf(live)?.id ?? live.keyOwner?.jobId;
      if (!jobId) return no(`${last}'s key has a job that Sume did not name. ${orForce}`);
      if (reported?.id !== jobId) return { kind: "ask", jobId };
      if (reported.status === null || !isDead(reported.status)) {
        return no(`${last}'s job ${jobId} is ${reported.status ?? "unknown to Sume"}. ${orForce}`);
      }
    }
    return { kind: "open", attempt: claim.attempt };
  }

  const meansLive = (claim.attempt ?? 1) === live.attempt;
  const isLive = claim.fingerprint === live.request.fingerprint;
  const isEarlier = !meansLive && live.earlier.some((old) => old.fingerprint === claim.fingerprint);

  if (live.state === "rejected" || live.state === "withdrawn") {
    if (meansLive || isLive) return { kind: "open", attempt: live.attempt };
    // A call for a superseded attempt never replaces a later attempt's body.
    if (isEarlier) return { kind: live.request.body ? "reopen" : "join" };
  }
  if (!isLive && !isEarlier) return { kind: "conflict" };
  const resends = live.state === "parked" && !whyKeyIsUnsafe(live.doubt, world);
  return { kind: resends ? "unpark" : "join" };
}
