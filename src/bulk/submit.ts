// Hands over the lines of a file. A file is run again and again, so a line is not an ordinary call:
// it leaves a rejected or parked submit alone, which a call would start again.
import { type Failure, failure, Refusal } from "../base/errors.ts";
import type { LINE_OUTCOMES } from "../model/bulk_outcomes.ts";
import { type Call, SubmitRefusal } from "../model/call.ts";
import { isSameId } from "../model/filter.ts";
import { keysOf } from "../model/keys.ts";
import { nextAttempt } from "../model/outcome.ts";
import { latest, type State, type Submit } from "../model/submit.ts";
import type { BulkDeps } from "./bulk.ts";
import { asBooked } from "./report.ts";

export interface LineOptions {
  /** The batch of each line that names none. */
  batch?: string;
  resubmitRejected?: boolean;
  reopen?: boolean;
  dryRun?: boolean;
  skipPrices?: boolean;
}

export interface LineResult {
  key: string | null;
  outcome: typeof LINE_OUTCOMES[number];
  state?: State;
  batch?: string;
  priceMicros?: number | null;
  failure?: Failure;
}

/** It throws only for a failure that the next line would meet too. */
export async function submitLine(
  deps: BulkDeps,
  line: Call,
  options: LineOptions,
): Promise<LineResult> {
  const call = {
    ...line,
    batch: line.batch ?? options.batch,
    reopen: line.reopen || options.reopen,
  };
  const live = await find(deps, call);
  const leftAlone = live && latest(live).number >= (call.attempt ?? 1) &&
    whyLeftAlone(deps, live, options);
  if (leftAlone) return { ...about(live), outcome: "left_alone", failure: leftAlone };
  try {
    if (options.dryRun) return await dryRun(deps, call, options);
    // A line that is known goes too, so that an edit of it is refused and not passed over.
    const until = deps.records.store.context.runtime.now();
    const { submit, replayed } = await deps.service.submit(call, { until, handsOver: true });
    return { ...about(submit), outcome: replayed ? "known" : "handed_over" };
  } catch (error) {
    if (!(error instanceof Refusal) || error.failure.error.retryable) throw error;
    const known = error instanceof SubmitRefusal ? about(error.submit) : { key: call.key };
    if (error.failure.error.code !== "submit_withdrawn") {
      return { ...known, outcome: "refused", failure: error.failure };
    }
    return { ...known, outcome: "left_alone", failure: WITHDRAWN };
  }
}

const WITHDRAWN = failure(
  "submit_withdrawn",
  "It was withdrawn, or its batch was. To send it, add --resubmit-withdrawn (reopen in the API).",
);

async function find({ records }: BulkDeps, call: Call): Promise<Submit | null> {
  for (const key of keysOf(call)) {
    const submit = await records.find(key);
    // The service says what is wrong with a line for another tenant's key.
    if (submit) {
      return !call.onlyTenant || isSameId(call.tenant, submit.tenant) ? submit : null;
    }
  }
  return null;
}

function whyLeftAlone(
  deps: BulkDeps,
  live: Submit,
  { resubmitRejected }: LineOptions,
): Failure | null {
  const attempt = latest(live);
  if (attempt.state === "parked") return failure("submit_parked", "It is parked. Use resolve.");
  if (attempt.state !== "rejected") return null;
  const next = nextAttempt(live);
  // Under the account pause, a key that Sume has refused would wait in line, where no retry finds it.
  if (resubmitRejected && !(next && deps.isAccountPaused())) return null;
  const how = next
    ? `use retry with attempt ${next}`
    : "add --resubmit-rejected (resubmit_rejected in the API)";
  return failure(
    "submit_rejected",
    `It was rejected with ${attempt.failure.error.code}. To send it again, ${how}.`,
  );
}

async function dryRun(
  { service }: BulkDeps,
  call: Call,
  { skipPrices }: LineOptions,
): Promise<LineResult> {
  const { key, would, priceMicros, failure } = await service.dryRun(call, {
    skipPrice: skipPrices,
  });
  if (would === "replay") return { key, outcome: "known" };
  // What is handed over is not refused for a full budget, but waits for room.
  if (failure && !failure.error.retryable) throw new Refusal(failure);
  return { key, outcome: "handed_over", priceMicros: asBooked(priceMicros), failure };
}

function about(submit: Submit): Pick<LineResult, "key" | "state" | "batch"> {
  return { key: submit.key, state: latest(submit).state, batch: submit.batch };
}
