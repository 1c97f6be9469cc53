// Records as callers see them.
import type { JobResult, PauseState, Submits } from "../app.ts";
import { errorView } from "../base/error_view.ts";
import { toUsd } from "../base/money.ts";
import { isoTime } from "../base/text.ts";
import type { DryRun } from "../model/call.ts";
import type { Job } from "../model/charge.ts";
import { jobOf } from "../model/charges.ts";
import { factsOf } from "../model/facts.ts";
import { latestKey, sentKey } from "../model/keys.ts";
import { failureOf, nextAttempt } from "../model/outcome.ts";
import { latest, type Send, type Submit } from "../model/submit.ts";
import type { DetailView, DryRunView, HistoryView, PauseView, SubmitView } from "./answers.ts";

/** The fields that every answer about a submit has. */
export function submitView(
  submit: Submit,
  result?: JobResult,
  replayed?: boolean,
): SubmitView & { replayed?: boolean } {
  const [attempt, job] = [latest(submit), jobOf(submit)];
  return {
    key: submit.key,
    attempt: attempt.number,
    idempotency_key: latestKey(submit),
    state: attempt.state,
    replayed,
    job: job && jobView(job, result),
    ...factsOf(submit),
    next_attempt: nextAttempt(submit),
    url: `/submits/${encodeURIComponent(submit.key)}`,
    created_at: isoTime(submit.createdAt),
    updated_at: isoTime(attempt.updatedAt),
  };
}

/** A submit as a read shows it, apart from its receipt. */
export async function detailView(
  submit: Submit,
  submits: Submits,
): Promise<DetailView> {
  const [attempt, failure] = [latest(submit), failureOf(submit)];
  return {
    ...submitView(submit, await submits.result(jobOf(submit))),
    path: attempt.request.path,
    deadline: attempt.deadline === null ? null : isoTime(attempt.deadline),
    waiting_for: submits.waitingFor(submit),
    reason: attempt.state === "parked" ? attempt.reason : undefined,
    error: failure && errorView(failure),
    sends: attempt.sends.map(sendView),
    attempts: submit.attempts.slice(0, -1).map((earlier) => {
      const job = jobOf(submit, earlier);
      return {
        attempt: earlier.number,
        idempotency_key: sentKey({ key: submit.key, attempt: earlier.number }),
        state: earlier.state,
        job: job && jobView(job),
        code: failureOf(submit, earlier)?.error.code ?? null,
        sends: earlier.sends.map(sendView),
        updated_at: isoTime(earlier.updatedAt),
      };
    }),
  };
}

function sendView({ at, outcome, status, code, apiRequestId }: Send): DetailView["sends"][number] {
  return {
    at: isoTime(at),
    outcome,
    status: status ?? null,
    code: code ?? null,
    api_request_id: apiRequestId ?? null,
  };
}

export function historyView({ history }: Submit): HistoryView {
  return history.map(({ at, attempt, event, reason }) => ({
    at: isoTime(at),
    attempt,
    event,
    reason: reason ?? null,
  }));
}

export function dryRunView({ key, would, priceMicros, failure }: DryRun): DryRunView {
  const price = priceMicros === null ? null : toUsd(priceMicros);
  return {
    dry_run: true,
    key,
    would,
    price_usd: price,
    error: failure ? errorView(failure) : null,
  };
}

function jobView(
  { id, status, unreadable }: Job,
  ended: JobResult = {},
): NonNullable<SubmitView["job"]> {
  const { artifacts, error, ...rest } = ended;
  const result = Object.keys(rest).length > 0 ? { ...rest, artifacts } : undefined;
  return {
    id,
    status,
    artifacts,
    result,
    error,
    unreadable_since: unreadable && isoTime(unreadable.since),
  };
}

/** The view as JSON, with the receipt set in as Sume wrote it, so that no digit is lost. */
export function withReceipt<View extends SubmitView>(view: View, receipt: string | null): string {
  return `${JSON.stringify(view).slice(0, -1)},"receipt":${receipt ?? "null"}}`;
}

export function pauseView({ scope, until, cause, endsBy }: PauseState, now: number): PauseView {
  const timed = endsBy === "probe";
  return {
    scope,
    until: timed ? isoTime(until) : null,
    retry_after_seconds: timed ? Math.max(0, Math.ceil((until - now) / 1000)) : null,
    error: errorView(cause),
  };
}
