import type { CallToolResult } from "@modelcontextprotocol/server";
import { type Failure, failure, Refusal } from "../../base/errors.ts";
import { toUsd } from "../../base/money.ts";
import { SubmitRefusal } from "../../model/call.ts";
import { chargesOf } from "../../model/charges.ts";
import type { Submit } from "../../model/submit.ts";

const INTERNAL = failure("internal_error", "The sidecar failed; its log says why.");
const TELL_USER = "Stop, and tell the user.";

/** The advice that differs from the usual, which follows from whether the error is retryable. */
const NEXT_STEPS: Record<string, string> = {
  budget_exceeded: `${TELL_USER} Only a person can raise a budget, and rewording does not help.`,
  max_spend_exceeded: "Ask for something cheaper. Raise max_spend_usd only if the user allows it.",
  price_unknown: "Call models, and use a listed model's id as body.model, with its path.",
  idempotency_conflict: "If this is a new order, leave idempotency_key out. If it is a repeat, " +
    "send exactly the first call's path and body.",
  submit_parked: `${TELL_USER} Do not order it again in any wording: a person must resolve it.`,
  possible_repeat: `${TELL_USER} It may have a job already, so do not order it in any wording.`,
  submit_withdrawn: `${TELL_USER} Someone stopped this on purpose, so do not order it again.`,
  insufficient_funds: `${TELL_USER} The Sume balance needs a top-up.`,
  api_key_spend_limit_exceeded: `${TELL_USER} The Sume key's spend limit needs raising.`,
  forbidden: TELL_USER,
};

/** An error as a model needs it: the code, whether money was spent, and what to do next. */
export function errorResult(thrown: unknown): CallToolResult {
  const cause = thrown instanceof Refusal ? thrown.failure : INTERNAL;
  const submit = thrown instanceof SubmitRefusal ? thrown.submit : undefined;
  const { code, message, details } = cause.error;
  const lines = [
    // Sume's message is put on one line, so that it cannot pass for the other two.
    `${code}: ${message}`.replace(/\s+/g, " "),
    `Money: ${moneySpent(cause, submit)}`,
    `Next: ${nextStep(cause)}`,
  ];
  const more = JSON.stringify({ key: submit?.key, details });
  const texts = [lines.join("\n"), ...more === "{}" ? [] : [more]];
  return { isError: true, content: texts.map((text) => ({ type: "text", text })) };
}

function moneySpent({ source, error: { code } }: Failure, submit: Submit | undefined): string {
  const charges = (submit ? chargesOf(submit) : []).filter(({ state }) => state !== "refunded");
  const isUnknown = source === "once" && ["internal_error", "outcome_unknown"].includes(code);
  if (isUnknown || charges.some(({ state }) => state === "possible")) {
    return "This order may have been charged. That is not known yet.";
  }
  if (charges.length === 0) return "Nothing was spent.";
  const earlier = charges.map(({ job, micros }) =>
    `${job?.id ?? "a job"}${micros === null ? "" : ` ($${toUsd(micros)})`}`
  );
  return `Nothing was spent by this call. Its key has already paid for ${earlier.join(", ")}.`;
}

function nextStep({ error }: Failure): string {
  if (Object.hasOwn(NEXT_STEPS, error.code)) return NEXT_STEPS[error.code];
  if (!error.retryable) return "Change what the message names. The same call would fail again.";
  return `Wait ${Math.ceil(error.retry_after_seconds ?? 1)} s, then repeat the call with exactly ` +
    "the same arguments. That cannot charge twice.";
}
