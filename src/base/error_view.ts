import type { ErrorBody, Failure } from "./errors.ts";

export type ShownError = Omit<ErrorBody, "retry_after_seconds"> & {
  code: string;
  message: string;
  retryable: boolean;
  retry_after_seconds: number | null;
  source: Failure["source"];
  details: Record<string, unknown>;
};

/** A failure as callers see it, with every member of the envelope present. */
export function errorView({ error, source }: Failure): ShownError {
  const retryable = error.retryable === true;
  const seconds = typeof error.retry_after_seconds === "number" ? error.retry_after_seconds : 1;
  return {
    ...error,
    retryable,
    retry_after_seconds: retryable ? seconds : null,
    source,
    details: error.details ?? {},
  };
}
