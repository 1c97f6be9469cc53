import type { JsonObject } from "../base/json.ts";
import { factsOf } from "../model/facts.ts";
import { isHandedOver, latest, type Submit } from "../model/submit.ts";
import type { Change } from "../store/change.ts";

export interface NewEvent {
  event: string;
  /** With `event`, it makes the event's id, which is the same on every delivery. */
  subject: unknown[];
  /** What a person would call it by: a submit's key, a job's id or a budget. */
  about: string;
  body: JsonObject;
}

/** Where events are stored, in the commit that causes them, until they are delivered. */
export interface EventSink {
  add(change: Change, event: NewEvent): void;
}

/** The `submit` member of an event. */
export function submitInEvent(submit: Submit, attempt = latest(submit).number): JsonObject {
  return { key: submit.key, attempt, ...factsOf(submit) };
}

/** Nobody is waiting to hear how a handed-over submit ends, so each ending with no job is an event. */
export function addEndingEvent(
  change: Change,
  events: EventSink,
  before: Submit | null,
  after: Submit,
): void {
  const attempt = latest(after);
  const { state, number, updatedAt } = attempt;
  if (!after.owesEvents || !isHandedOver(attempt) || !before || latest(before).state === state) {
    return;
  }
  if (state !== "rejected" && state !== "parked" && state !== "withdrawn") return;
  const event = `submit.${state}`;
  const body = {
    event,
    status: "ERROR",
    error: state === "withdrawn" ? undefined : attempt.failure?.error,
    reason: state === "parked" ? attempt.reason : undefined,
    submit: submitInEvent(after),
  };
  events.add(change, { event, subject: [after.key, number, updatedAt], about: after.key, body });
}
