import { normaliseId } from "../base/ids.ts";
import { type Facet, FACET_NAMES, FACETS } from "../records/indexes.ts";
import type { State, Submit } from "./submit.ts";

/** Picks submits. Every field that is given must match. Ids are as people write them. */
export interface Filter extends Partial<Record<Facet, string>> {
  state?: State;
  prefix?: string;
  jobId?: string;
}

export function matches(filter: Filter, submit: Submit): boolean {
  const { state, prefix, jobId } = filter;
  if (state !== undefined && submit.state !== state) return false;
  if (prefix !== undefined && !submit.key.startsWith(prefix)) return false;
  if (jobId !== undefined && !submit.charges.some((entry) => entry.jobId === jobId)) return false;
  return FACET_NAMES.every((facet) =>
    filter[facet] === undefined || isSameId(filter[facet], FACETS[facet](submit))
  );
}

export function isSameId(a: string | undefined, b: string | undefined): boolean {
  return a === b || (a !== undefined && b !== undefined && normaliseId(a) === normaliseId(b));
}
