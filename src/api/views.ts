// Records as callers see them.
import type { Failure } from "../base/errors.ts";
import { objectOf, tryParse } from "../base/json.ts";
import { isoTime, toText } from "../base/text.ts";
import type { JobResult } from "../jobs/poller.ts";
import type { Payloads } from "../store/payloads.ts";
import type { Standing } from "../submits/call.ts";
import { sentKey } from "../submits/keys.ts";
import { failureOf, jobOf, nextAttempt, type Submit } from "../submits/submit.ts";
import type { DetailView, ErrorView, PauseView, SubmitView } from "./answers.ts";
import type { Pause } from "../scheduler/pauses.ts";

/** The fields that every answer about a submit has. */
export function submitView(
  submit: Submit,
  result?: JobResult,
  replayed?: boolean,
): SubmitView & { replayed?: boolean } {
  const job = jobOf(submit);
  return {
    key: submit.key,
    attempt: submit.attempt,
    idempotency_key: sentKey(submit),
    state: submit.state,
    replayed,
    job: job && { id: job.id, status: job.status, ...result },
    next_attempt: nextAttempt(submit),
    url: `/submits/${encodeURIComponent(submit.key)}`,
    created_at: isoTime(submit.createdAt),
    updated_at: isoTime(submit.updatedAt),
  };
}

/** A submit as a read shows it, apart from its receipt. */
export async function detailView(submit: Submit, payloads: Payloads): Promise<DetailView> {
  const failure = failureOf(submit);
  return {
    ...submitView(submit, await readResult(submit, payloads)),
    path: submit.request.path,
    deadline: submit.deadline === null ? null : isoTime(submit.deadline),
    reason: submit.state === "parked" ? submit.reason : undefined,
    error: failure && errorView(failure),
    sends: submit.sends.map(({ at, outcome, status, code, apiRequestId }) => ({
      at: isoTime(at),
      outcome,
      status: status ?? null,
      code: code ?? null,
      api_request_id: apiRequestId ?? null,
    })),
    attempts: submit.earlier.map(({ attempt, state, job, code, endedAt }) => ({
      attempt,
      idempotency_key: sentKey({ key: submit.key, attempt }),
      state,
      job,
      code: code ?? null,
      updated_at: isoTime(endedAt),
    })),
  };
}

/** The view as JSON, with the receipt set in as Sume wrote it, so that no digit is lost. */
export function withReceipt(view: SubmitView, receipt: string | null): string {
  return `${JSON.stringify(view).slice(0, -1)},"receipt":${receipt ?? "null"}}`;
}

/** Sume's success body, from memory if it has only just come. */
export async function readReceipt(
  { submit, reply }: Standing,
  payloads: Payloads,
): Promise<string | null> {
  if (submit.state !== "accepted") return null;
  if (reply) return reply.text || null;
  const bytes = submit.receipt && await payloads.read(submit.receipt);
  return bytes && toText(bytes);
}

export async function readResult(
  submit: Submit,
  payloads: Payloads,
): Promise<JobResult | undefined> {
  const stored = jobOf(submit)?.result;
  const bytes = stored && await payloads.read(stored);
  return bytes ? objectOf(tryParse(toText(bytes))) : undefined;
}

export function errorView({ error, source }: Failure): ErrorView {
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

export function pauseView({ scope, until, cause }: Pause, now: number): PauseView {
  const timed = scope !== "account";
  return {
    scope,
    until: timed ? isoTime(until) : null,
    retry_after_seconds: timed ? Math.max(0, Math.ceil((until - now) / 1000)) : null,
    error: errorView(cause),
  };
}
