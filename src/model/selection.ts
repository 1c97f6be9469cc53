// Which submits an action on many is for.
import { invalid } from "../base/errors.ts";
import type { Filter } from "./filter.ts";
import { checkId } from "./keys.ts";
import type { State } from "./submit.ts";

/** Names submits one by one, or by a filter. */
export type Selection = { keys: string[] } | { filter: Filter };

const UNSETTLED: State[] = ["queued", "in_doubt", "parked"];

/** Reads what a caller gave: keys or filters, but not both. */
export function selectionOf(keys: string[] | undefined, filter: Filter): Selection {
  if (keys === undefined) return { filter: checkedFilter(filter) };
  if (keys.length > 0 && Object.values(filter).every((value) => value === undefined)) {
    return { keys };
  }
  throw invalid("key", "must name at least one submit, and goes with no other filter.");
}

/** An empty filter, or an empty value in one, would reach further than anybody meant. */
export function checkedFilter(filter: Filter): Filter {
  const given = Object.entries(filter).filter(([, value]) => value !== undefined);
  if (given.length === 0) {
    throw invalid("request", "must hold at least one filter, such as batch or tenant.");
  }
  for (const [name, value] of given) checkId(name.replace(/[A-Z]/, "_$&").toLowerCase(), value);
  return filter;
}

/** Whether the filter names just what was withdrawn or canceled, which a retry then takes. */
export function asksForStopped({ state, jobStatus }: Filter): boolean {
  return state === "withdrawn" || jobStatus === "canceled";
}

/** Whether a submit that has not settled can match, so that a withdrawal may have work to do. */
export function mayMatchUnsettled({ state, jobStatus, problem }: Filter): boolean {
  return (state === undefined || UNSETTLED.includes(state)) && !jobStatus && !problem;
}

/** A filter for the part of a list that a retry can change, or null if no part can be. */
export function retriablePart(filter: Filter): Filter | null {
  const { state, jobStatus } = filter;
  if (state !== undefined && UNSETTLED.includes(state)) return null;
  if (jobStatus) return jobStatus === "failed" || jobStatus === "canceled" ? filter : null;
  return state === "accepted" ? { ...filter, jobStatus: "failed" } : filter;
}

/** The batch that the filter names, if it names nothing else. */
export function wholeBatch({ batch, ...others }: Filter): string | undefined {
  return Object.values(others).every((value) => value === undefined) ? batch : undefined;
}
