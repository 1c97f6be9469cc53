// What a call is told of the record once its wait has ended.
import { errorView } from "../base/error_view.ts";
import { type Failure, failure, retryableIn } from "../base/errors.ts";
import { shownFor } from "../spend/standing.ts";
import { type Claim, earlierWithJob, isOfRequest, matchesEarlier } from "./admit.ts";
import { type Accepted, isOpen, nextAttempt, PARK_REASONS, type Submit } from "./submit.ts";
import { common } from "./transitions.ts";

/** It is not retryable, since a client's automatic retry must not undo what a person asked for. */
export const STOPPED = failure(
  "submit_withdrawn",
  'A person withdrew this submit or its batch, so this call sent nothing. To send it all the same, add "reopen": true.',
);

/**
 * The submit as the call is to see it. A call that did not name the live attempt, where that has
 * brought no job, gets the earlier attempt that has one.
 */
export function resultFor(submit: Submit, claim: Claim): Submit {
  if (submit.state === "accepted" || isOpen(submit) || (claim.attempt ?? 1) >= submit.attempt) {
    return submit;
  }
  const old = matchesEarlier(submit, claim.fingerprint) && earlierWithJob(submit);
  // A call that names that attempt, or a later one, must have brought that attempt's own body.
  const isItsOwn = old &&
    ((claim.attempt ?? 1) < old.attempt || isOfRequest(old, claim.fingerprint));
  if (!old || !isItsOwn) return submit;
  const { attempt, job, endedAt } = old;
  const shared = { ...common(submit, endedAt), attempt, sends: [], settledAt: endedAt };
  if (old.state === "accepted") {
    return { ...shared, state: "accepted", job, receipt: null, origin: "found" };
  }
  if (old.state === "withdrawn") return { ...shared, state: "withdrawn" };
  const message =
    `Sume refused attempt ${attempt}. Attempt ${submit.attempt} is sent only for a call that names it.`;
  const error = { code: old.code ?? "idempotency_conflict", message };
  return {
    ...shared,
    state: "rejected",
    job,
    failure: { status: job ? 502 : 409, source: "sume", error },
  };
}

/** Why a call whose wait has ended has no success to show. */
export function failureFor(submit: Exclude<Submit, Accepted>, now: number): Failure {
  const shown = (cause: Failure): Failure => shownFor(submit.tenant, cause);
  switch (submit.state) {
    case "rejected": {
      const { error } = shown(submit.failure);
      const details = { ...error.details, next_attempt: nextAttempt(submit) };
      return { ...submit.failure, error: { ...error, retryable: false, details } };
    }
    case "withdrawn":
      return submit.held ? retryableIn(shown(submit.held.cause), submit.held.until - now) : STOPPED;
    case "parked":
      return failure(
        "submit_parked",
        `Sume may have this job, and sending has stopped: ${
          PARK_REASONS[submit.reason]
        }. Look for ` +
          "the job at Sume, then use POST /submits/{key}/resolve. Do not send it under a new key.",
        {
          reason: submit.reason,
          look_up: submit.lookUp,
          last_error: submit.failure && errorView(shown(submit.failure)),
        },
      );
    default:
      return failure(
        "outcome_unknown",
        "The wait ended and the submit is still under way. Repeat the same call: that is safe.",
      );
  }
}
