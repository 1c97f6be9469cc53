import pMap from "p-map";
import { draining, invalid } from "../base/errors.ts";
import type { BulkItem } from "./report.ts";
import { type Filter, isSameId } from "../model/filter.ts";
import { checkId } from "../model/keys.ts";
import { eachPage } from "../records/listing.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { SubmitService } from "../intake/service.ts";
import type { State, Submit } from "../model/submit.ts";

/** Names submits one by one, or by a filter. */
export type Selection = { keys: string[] } | { filter: Filter };

export interface BulkOptions {
  dryRun?: boolean;
  /** Set for a caller that may see nothing but this tenant's submits. */
  onlyTenant?: string;
  /** Hears of each submit as it is dealt with. */
  onItem?(item: BulkItem): void;
  /** Aborts when the caller hangs up. Only a withdrawal goes on after that. */
  signal?: AbortSignal;
}

/** Enough that one commit takes many changes, and few enough that callers get their turn. */
export const AT_ONCE = 128;

const UNSETTLED: State[] = ["queued", "in_doubt", "parked"];

/** Reads what a caller gave: keys or filters, but not both. */
export function selectionOf(keys: string[] | undefined, filter: Filter): Selection {
  if (keys === undefined) return { filter: checked(filter) };
  if (keys.length > 0 && Object.values(filter).every((value) => value === undefined)) {
    return { keys };
  }
  throw invalid("key", "must name at least one submit, and goes with no other filter.");
}

/** An empty filter, or an empty value in one, would reach further than anybody meant. */
function checked(filter: Filter): Filter {
  const given = Object.entries(filter).filter(([, value]) => value !== undefined);
  if (given.length === 0) {
    throw invalid("request", "must hold at least one filter, such as batch or tenant.");
  }
  for (const [name, value] of given) checkId(name.replace(/[A-Z]/, "_$&").toLowerCase(), value);
  return filter;
}

/** The filter, kept to what the caller may see. Null if that leaves nothing. */
export function narrowed(filter: Filter, onlyTenant: string | undefined): Filter | null {
  checked(filter);
  if (onlyTenant === undefined) return filter;
  return isSameId(filter.tenant ?? onlyTenant, onlyTenant)
    ? { ...filter, tenant: onlyTenant }
    : null;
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

/** The selected submits, a page at a time. An unknown key is a 404 before any page. */
export async function* selected(
  { records, service }: { records: SubmitRepository; service: SubmitService },
  selection: Selection,
  { onlyTenant, signal }: BulkOptions,
): AsyncGenerator<Submit[]> {
  if ("keys" in selection) {
    const found = await pMap(selection.keys, (key) => service.find(key, onlyTenant));
    yield [...new Map(found.map((submit) => [submit.id, submit])).values()];
    return;
  }
  const filter = narrowed(selection.filter, onlyTenant);
  for await (const page of filter ? eachPage(records, filter) : []) {
    if (records.store.context.tasks.stopping) throw draining();
    if (signal?.aborted) return;
    yield page;
  }
}
