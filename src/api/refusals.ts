import { errorView } from "../base/error_view.ts";
import { type Failure, failure, Refusal } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { SubmitRefusal } from "../model/call.ts";
import type { Submit } from "../model/submit.ts";
import { submitView } from "./views.ts";

/** RFC 7240 §2: an answer that `Prefer` can change must say so, whether or not it was sent. */
export const JSON_HEADERS = { "content-type": "application/json", "vary": "Prefer" };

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
