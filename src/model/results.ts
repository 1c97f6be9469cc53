// What a call is told of the record once its wait has ended.
import { errorView } from "../base/error_view.ts";
import { type Failure, failure, retryableIn } from "../base/errors.ts";
import { type Claim, earlierWithJob, isOfRequest, matchesEarlier } from "./admit.ts";
import { withFailure } from "./attempts.ts";
import { nextAttempt } from "./outcome.ts";
import { shownFor } from "./shown.ts";
import { isOpen, latest, PARK_REASONS, type Submit } from "./submit.ts";

/** It is not retryable, since a client's automatic retry must not undo what a person asked for. */
export const STOPPED = failure(
  "submit_withdrawn",
  'A person withdrew this submit or its batch, so this call sent nothing. To send it all the same, add "reopen": true.',
);

/**
 * The submit as the call is to see it. A call that did not name the latest attempt, where that has
 * brought no job, gets the earlier attempt that has one.
 */
export function resultFor(submit: Submit, claim: Claim): Submit {
  const [last, named] = [latest(submit), claim.attempt ?? 1];
  if (last.state === "accepted" || isOpen(last) || named >= last.number) return submit;
  const old = matchesEarlier(submit, claim.fingerprint) && earlierWithJob(submit);
  // A call that names that attempt, or a later one, must have brought that attempt's own body.
  if (!old || (named >= old.number && !isOfRequest(old, claim.fingerprint))) return submit;
  const message = `Attempt ${old.number} brought no result. ` +
    `Attempt ${last.number} is sent only for a call that names it.`;
  const shown = withFailure(old, (cause) => ({ ...cause, error: { ...cause.error, message } }));
  // It is put last, so that it is the one that is shown, and all the charges are still there.
  const others = submit.attempts.filter((attempt) => attempt !== old);
  return { ...submit, attempts: [...others, { ...shown, request: last.request }] };
}

/** Why a call whose wait has ended has no success to show. */
export function failureFor(submit: Submit, now: number): Failure {
  const shown = (cause: Failure): Failure => shownFor(submit.tenant, cause);
  const attempt = latest(submit);
  switch (attempt.state) {
    case "rejected": {
      const { error } = shown(attempt.failure);
      const details = { ...error.details, next_attempt: nextAttempt(submit) };
      return { ...attempt.failure, error: { ...error, retryable: false, details } };
    }
    case "withdrawn":
      return attempt.held
        ? retryableIn(shown(attempt.held.cause), attempt.held.until - now)
        : STOPPED;
    case "parked":
      return failure(
        "submit_parked",
        `Sume may have this job, and sending has stopped: ${
          PARK_REASONS[attempt.reason]
        }. Look for ` +
          "the job at Sume, then use POST /submits/{key}/resolve. Do not send it under a new key.",
        {
          reason: attempt.reason,
          look_up: attempt.lookUp,
          last_error: attempt.failure && errorView(shown(attempt.failure)),
        },
      );
    default:
      return failure(
        "outcome_unknown",
        "The wait ended and the submit is still under way. Repeat the same call: that is safe.",
      );
  }
}
