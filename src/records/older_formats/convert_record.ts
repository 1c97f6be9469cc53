// The pure function from a format 1 record to a format 2 one.
import type { Job } from "../../model/charge.ts";
import { recoverRun } from "../../model/recover_run.ts";
import type { HistoryEntry } from "../../model/submit.ts";
import { spendsKey } from "../../sume/verdict.ts";
import type { OldDoubt, OldJob, OldSubmit } from "./format_1.ts";
import type { Common2, Doubt2, Submit2 } from "./format_2.ts";
import { type ChargeFacts, recoverCharges, resendOf } from "./recover_charges.ts";

export interface ConversionFacts extends ChargeFacts {
  id: string;
  now: number;
  /** The `model` in the stored body, if that was read. */
  model: string | undefined;
  /** Whether the old sidecars would have made events for a submit that has not ended. */
  hasEvents: boolean;
}

/** A job that was last heard of this long ago has most likely ended, whatever status it had then. */
const STALE_MS = 3_600_000;

export function convertRecord(old: OldSubmit, facts: ConversionFacts): Submit2 {
  const isStale = facts.now - old.updatedAt > STALE_MS;
  const jobFrom = (job: OldJob | null): Job | null =>
    job && isStale ? { ...job, stale: true } : job;
  const common = commonOf(old, facts, jobFrom);
  switch (old.state) {
    case "queued": {
      const { state, dueAt, failures, failure } = old;
      return { ...common, state, dueAt, failures, failure, waiters: [] };
    }
    case "in_doubt": {
      const { state, dueAt, failures, failure } = old;
      const sending = old.sending && { ...old.sending, fromFormat1: true as const };
      const doubt = old.doubt && doubtOf(old, old.doubt);
      const halt = old.stop === "refusal" ? "refused" : undefined;
      return { ...common, state, dueAt, failures, failure, waiters: [], sending, doubt, halt };
    }
    case "accepted": {
      const { state, settledAt, receipt, sync, origin } = old;
      return { ...common, state, settledAt, job: jobFrom(old.job), receipt, sync, origin };
    }
    case "rejected": {
      const { state, settledAt, failure } = old;
      const keyIsSpent = spendsKey(failure) || undefined;
      return { ...common, state, settledAt, failure, job: jobFrom(old.job), keyIsSpent };
    }
    case "withdrawn":
      return { ...common, state: old.state, settledAt: old.settledAt, held: old.held };
    case "parked": {
      const { state, reason, lookUp, failure } = old;
      return { ...common, state, doubt: doubtOf(old, old.doubt), reason, lookUp, failure };
    }
  }
}

function commonOf(
  old: OldSubmit,
  facts: ConversionFacts,
  jobFrom: (job: OldJob | null) => Job | null,
): Common2 {
  const run = recoverRun(old.key);
  return {
    id: facts.id,
    key: old.key,
    tenant: run?.tenant,
    ids: run && { run },
    // A job that is still owed its event has a task, which marks its record when it is converted.
    owesEvents: (facts.hasEvents && !("settledAt" in old)) || undefined,
    earlier: old.earlier.map((attempt) => ({ ...attempt, job: jobFrom(attempt.job) })),
    charges: recoverCharges(old, facts),
    history: historyOf(old),
    createdAt: old.createdAt,
    attempt: old.attempt,
    request: { ...old.request, model: facts.model },
    deadline: old.deadline,
    sends: old.sends,
    notBefore: old.notBefore,
    keyOwner: old.keyOwner,
    stopped: wasStoppedByPerson(old) || undefined,
    abandoned: old.abandoned,
    updatedAt: old.updatedAt,
  };
}

function doubtOf(old: OldSubmit, { since, credential, streak }: OldDoubt): Doubt2 {
  return { since, credential, streak, resend: resendOf(old) };
}

function wasStoppedByPerson(old: OldSubmit): boolean {
  if (old.state === "withdrawn") return !old.held;
  if (old.state === "parked") return old.reason === "withdrawal_asked";
  return old.state === "in_doubt" && old.stop === "withdrawal";
}

/** Format 1 kept no history, but its state tells what happened last. */
function historyOf(old: OldSubmit): HistoryEntry[] {
  const last = (event: HistoryEntry["event"], reason?: string): HistoryEntry[] => [
    { at: old.updatedAt, attempt: old.attempt, event, reason },
  ];
  if (old.state === "parked") return last("parked", old.reason);
  if (old.state === "rejected") return last("rejected", old.failure.error.code);
  if (old.state !== "withdrawn") return wasStoppedByPerson(old) ? last("withdrawal_asked") : [];
  if (old.held) return last("withdrawn", old.held.cause.error.code);
  return old.abandoned ? last("abandoned") : last("withdrawn", "on_request");
}
