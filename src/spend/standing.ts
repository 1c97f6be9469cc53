import { type Failure, failure, retryableIn } from "../base/errors.ts";
import { type Standing, standingView } from "../model/budget.ts";
import { MAKE_ROOM, WAIT_FOR_ROOM } from "../model/shown.ts";
import { toUsd } from "../base/money.ts";

const OWNERS = { workspace: "The workspace's", default: "The default", tenant: "This tenant's" };
const PER = { month: "a month", day: "a day", hour: "an hour" };

/** The refusal of a submit that costs `micros` and does not fit. */
export function budgetExceeded(standing: Standing, micros: number, now: number): Failure {
  const { limit, used, unpriced, resetsAt } = standing;
  const budget = `${OWNERS[limit.budget]} budget is $${toUsd(limit.micros)} ${PER[limit.period]}`;
  const price = `this costs $${toUsd(micros)}`;
  const details = { ...standingView(standing), requested_usd: toUsd(micros) };
  if (micros > limit.micros) {
    const message = `${budget} and ${price}, so it can never fit. Nothing was sent. ${MAKE_ROOM}`;
    const refusal = failure("budget_exceeded", message, details);
    return { ...refusal, error: { ...refusal.error, retryable: false } };
  }
  const unknown = unpriced > 0 ? `, room is kept for ${unpriced} of unknown cost` : "";
  const message = `${budget}, $${toUsd(used)} is used${unknown}, and ${price}. Nothing was sent. ` +
    WAIT_FOR_ROOM;
  return retryableIn(failure("budget_exceeded", message, details), (resetsAt ?? now) - now);
}

export function maxSpendExceeded(micros: number, maxMicros: number): Failure {
  return failure(
    "max_spend_exceeded",
    `This costs $${toUsd(micros)} and max_spend_usd is ${toUsd(maxMicros)}, so nothing was sent. ` +
      `Set max_spend_usd to ${toUsd(micros)} or more, or ask for something cheaper.`,
    { max_spend_usd: toUsd(maxMicros), price_usd: toUsd(micros) },
  );
}
