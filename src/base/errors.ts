import type { ContentfulStatusCode } from "hono/utils/http-status";

/** The `error` member of Sume's envelope. Only `code` and `message` are sure to be there. */
export interface ErrorBody {
  code: string;
  message: string;
  retryable?: boolean;
  retry_after_seconds?: number;
  details?: Record<string, unknown>;
  [other: string]: unknown;
}

/** A refusal, by Sume or by the sidecar, as it is stored and as it is answered. */
export interface Failure {
  status: number;
  source: "once" | "sume";
  error: ErrorBody;
}

/** The sidecar's own error codes: the status of each, and whether the same call may succeed later. */
export const CODES = {
  invalid_request: [400, false],
  identity_required: [400, false],
  unauthorized: [401, false],
  invalid_signature: [401, false],
  forbidden: [403, false],
  budget_exceeded: [403, true],
  not_found: [404, false],
  method_not_allowed: [405, false],
  request_timeout: [408, true],
  idempotency_conflict: [409, false],
  attempt_not_allowed: [409, false],
  submit_parked: [409, false],
  submit_rejected: [409, false],
  submit_not_parked: [409, false],
  submit_withdrawn: [409, false],
  job_mismatch: [409, false],
  possible_repeat: [409, false],
  payload_too_large: [413, false],
  max_spend_exceeded: [422, false],
  price_unknown: [422, false],
  rate_limited: [429, true],
  internal_error: [500, true],
  sume_redirected: [502, false],
  sume_unreachable: [503, true],
  store_unavailable: [503, true],
  paused: [503, true],
  account_paused: [503, true],
  overloaded: [503, true],
  draining: [503, true],
  outcome_unknown: [504, true],
} as const satisfies Record<string, readonly [ContentfulStatusCode, boolean]>;

export type Code = keyof typeof CODES;

export function failure(code: Code, message: string, details?: Record<string, unknown>): Failure {
  const [status, retryable] = CODES[code];
  return { status, source: "once", error: { code, message, retryable, details } };
}

/** The same failure, telling the caller to come back after `delayMs`, if that is known. */
export function retryableIn(cause: Failure, delayMs: number): Failure {
  if (delayMs === Infinity) return cause;
  const seconds = Math.max(1, Math.ceil(delayMs / 1000));
  return { ...cause, error: { ...cause.error, retryable: true, retry_after_seconds: seconds } };
}

/** The one error type that reaches a caller. */
export class Refusal extends Error {
  constructor(readonly failure: Failure, options?: ErrorOptions) {
    super(failure.error.message, options);
  }
}

export function refuse(code: Code, message: string, details?: Record<string, unknown>): Refusal {
  return new Refusal(failure(code, message, details));
}

/** Bad input. `problem` continues a sentence that begins with the field's name. */
export function invalid(field: string, problem: string): Refusal {
  const name = field.length > 200 ? `${field.slice(0, 200)}…` : field;
  return refuse("invalid_request", `${name} ${problem}`, { field: name });
}

export function draining(): Refusal {
  return refuse("draining", "The sidecar is stopping. This call sent nothing; repeat it shortly.");
}

/** A reason not to start, in words that tell the operator what to change. */
export class StartError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
