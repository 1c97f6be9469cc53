import { type Failure, failure, Refusal, retryableIn } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { SubmitRefusal } from "../submits/call.ts";
import { type Accepted, nextAttempt, PARK_REASONS, type Submit } from "../submits/submit.ts";
import { errorView, submitView } from "./views.ts";

/** RFC 7240 §2: an answer that `Prefer` can change must say so, whether or not it was sent. */
export const JSON_HEADERS = { "content-type": "application/json", "vary": "Prefer" };

/** Why a call whose wait has ended has no success to show. */
export function failureFor(submit: Exclude<Submit, Accepted>, now: number): Failure {
  switch (submit.state) {
    case "rejected": {
      const { error } = submit.failure;
      const details = { ...error.details, next_attempt: nextAttempt(submit) };
      return { ...submit.failure, error: { ...error, retryable: false, details } };
    }
    case "withdrawn":
      // A client's automatic retry must not undo what a person has asked for.
      return submit.held ? retryableIn(submit.held.cause, submit.held.until - now) : failure(
        "submit_withdrawn",
        "The submit was withdrawn on request. Call again to resubmit it.",
      );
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
          last_error: submit.failure && errorView(submit.failure),
        },
      );
    default:
      return failure(
        "outcome_unknown",
        "The wait ended and the submit is still under way. Repeat the same call: that is safe.",
      );
  }
}

/** The one place where a failure becomes an answer. */
export function failureResponse(
  cause: Failure,
  submit?: Submit,
  extra: Record<string, string> = {},
): Response {
  const error = errorView(cause);
  const headers: Record<string, string> = { ...extra, ...JSON_HEADERS };
  if (error.retryable) {
    headers["retry-after"] = String(Math.ceil(error.retry_after_seconds as number));
  }
  if (typeof error.request_id === "string") headers["x-sume-request-id"] = error.request_id;
  if (cause.source === "once" && error.code === "unauthorized") {
    headers["www-authenticate"] =
      'Basic realm="sume-once: any user name, and ONCE_TOKEN as the password"';
  }
  const body = JSON.stringify({ error, submit: submit && submitView(submit) });
  return new Response(body, { status: cause.status, headers });
}

export function errorResponse(error: unknown, log: Log): Response {
  if (error instanceof Refusal) {
    return failureResponse(
      error.failure,
      error instanceof SubmitRefusal ? error.submit : undefined,
    );
  }
  log.failure("request", error);
  return failureResponse(
    failure("internal_error", "The sidecar failed; see its log. Repeating the same call is safe."),
  );
}
