import type { Failure } from "../base/errors.ts";

/** What Sume's guides say about one of its error codes. */
export interface CodeMeaning {
  /** The status that it usually comes with. */
  status: number;
  /** The value to assume when the error has no `retryable`. */
  retryable: boolean;
  /** Whether it proves that the send created no live job. */
  createsNothing: boolean;
}

export const ERROR_CODES: ReadonlyMap<unknown, CodeMeaning> = new Map(Object.entries({
  invalid_request: { status: 400, retryable: false, createsNothing: true },
  concurrency_limit_reached: { status: 400, retryable: true, createsNothing: true },
  unauthorized: { status: 401, retryable: false, createsNothing: true },
  insufficient_funds: { status: 402, retryable: false, createsNothing: true },
  insufficient_scope: { status: 403, retryable: false, createsNothing: true },
  api_key_spend_limit_exceeded: { status: 403, retryable: false, createsNothing: true },
  model_not_found: { status: 404, retryable: false, createsNothing: true },
  idempotency_conflict: { status: 409, retryable: false, createsNothing: true },
  job_not_completed: { status: 409, retryable: true, createsNothing: false },
  payload_too_large: { status: 413, retryable: false, createsNothing: true },
  rate_limited: { status: 429, retryable: true, createsNothing: true },
  queue_full: { status: 429, retryable: true, createsNothing: true },
  internal_error: { status: 500, retryable: true, createsNothing: false },
  provider_submission_failed: { status: 502, retryable: true, createsNothing: true },
  provider_capacity_exceeded: { status: 503, retryable: true, createsNothing: true },
  provider_not_configured: { status: 503, retryable: false, createsNothing: true },
  api_key_auth_unavailable: { status: 503, retryable: true, createsNothing: true },
  database_busy: { status: 503, retryable: true, createsNothing: false },
  deploy_draining: { status: 503, retryable: true, createsNothing: false },
  overloaded: { status: 503, retryable: true, createsNothing: false },
}));

/** Whether the workspace has too many unfinished jobs. Sume's two stacks have a code each for it. */
export function isQueueFull({ error }: Failure): boolean {
  return error.code === "queue_full" || error.code === "concurrency_limit_reached";
}

/** Whether Sume is well, and the trouble lies with the provider of the one model. */
export function isProviderError({ error }: Failure): boolean {
  return error.code.startsWith("provider_");
}
