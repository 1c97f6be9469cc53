import type { Reply } from "./reply.ts";

const ERRORS = {
  invalid_request: [400, false, "The request is not valid."],
  // Whether this one is marked as retryable is not known, so the flag is left out.
  concurrency_limit_reached: [400, null, "Too many jobs are unfinished."],
  unauthorized: [401, false, "Give one valid API key."],
  insufficient_funds: [402, false, "The balance is too low for this request."],
  insufficient_scope: [403, false, "This API key may not do that."],
  api_key_spend_limit_exceeded: [403, false, "This API key has reached its spend limit."],
  not_found: [404, false, "There is nothing at this path."],
  model_not_found: [404, false, "There is no such model."],
  idempotency_conflict: [409, false, "This idempotency key was used for another request."],
  // Assumed: Sume does not say what a concurrent duplicate receives.
  idempotency_in_progress: [409, true, "A request with this idempotency key is under way."],
  job_not_completed: [409, true, "The job has not completed."],
  payload_too_large: [413, false, "The body is too large."],
  unsupported_media_type: [415, false, "The body's type is not supported."],
  rate_limited: [429, true, "The rate limit is reached."],
  queue_full: [429, true, "Too many jobs are unfinished."],
  internal_error: [500, true, "Something went wrong."],
  provider_submission_failed: [502, true, "The provider did not take the job."],
  provider_capacity_exceeded: [503, true, "The provider has no capacity."],
  provider_not_configured: [503, false, "The provider is not configured."],
  api_key_auth_unavailable: [503, true, "The API key could not be checked."],
  database_busy: [503, true, "The database is busy."],
  deploy_draining: [503, true, "This server is shutting down."],
  overloaded: [503, true, "The service is overloaded."],
} as const;

export type ErrorCode = keyof typeof ERRORS;
export const ERROR_CODES = Object.keys(ERRORS) as ErrorCode[];

const QUEUE_FULL_SECONDS = 30;

/** Departures from an error's usual form. Null leaves the field or header out. */
export interface ErrorOptions {
  status?: number;
  message?: string;
  retryable?: boolean | null;
  /** The `retry-after` header, sent as given. */
  retryAfter?: string | number | null;
  /** `error.retry_after_seconds`; the same as a numeric `retryAfter` unless set. */
  retryAfterSeconds?: number | null;
  details?: Record<string, unknown>;
}

export function errorReply(code: ErrorCode, options: ErrorOptions = {}): Reply {
  const [usualStatus, usuallyRetryable, usualMessage] = ERRORS[code];
  const {
    status = usualStatus,
    message = usualMessage,
    retryable = usuallyRetryable,
    retryAfter = code === "queue_full" ? QUEUE_FULL_SECONDS : null,
    retryAfterSeconds = typeof retryAfter === "number" ? retryAfter : null,
    details,
  } = options;
  return {
    status,
    code,
    headers: retryAfter === null ? {} : { "retry-after": String(retryAfter) },
    json: {
      error: {
        code,
        message,
        retryable: retryable ?? undefined,
        retry_after_seconds: retryAfterSeconds ?? undefined,
        details,
      },
    },
  };
}

export function invalidReply(message: string): Reply {
  return errorReply("invalid_request", { message });
}
