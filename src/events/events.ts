import type { JsonObject } from "../base/json.ts";
import type { Change } from "../store/change.ts";
import { factsOf } from "../model/facts.ts";
import { isHandedOver, type Submit } from "../model/submit.ts";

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
export function submitInEvent(submit: Submit, attempt = submit.attempt): JsonObject {
  return { key: submit.key, attempt, ...factsOf(submit) };
}

/** Nobody is waiting to hear how a handed-over submit ends, so each ending with no job is an event. */
export function addEndingEvent(
  change: Change,
  events: EventSink,
  before: Submit | null,
  after: Submit,
): void {
  if (!after.owesEvents || !isHandedOver(after) || !before || before.state === after.state) return;
  if (after.state !== "rejected" && after.state !== "parked" && after.state !== "withdrawn") return;
  const { key, attempt, updatedAt } = after;
  const event = `submit.${after.state}`;
  const body = {
    event,
    status: "ERROR",
    error: after.state === "withdrawn" ? undefined : after.failure?.error,
    reason: after.state === "parked" ? after.reason : undefined,
    submit: submitInEvent(after),
  };
  events.add(change, { event, subject: [key, attempt, updatedAt], about: key, body });
}
