import { normaliseId } from "../base/ids.ts";
import { chargeFor, jobOf } from "./charges.ts";
import { codeOf } from "./outcome.ts";
import { problemOf } from "./problem.ts";
import { latest, type State, type Submit } from "./submit.ts";

/** The fields by which submits can be listed, newest first. */
export const FACETS = {
  order: (submit) => submit.ids?.run?.order,
  messageId: (submit) => submit.ids?.message?.id,
  problem: problemOf,
  batch: (submit) => submit.batch,
  code: codeOf,
  tenant: (submit) => submit.tenant,
  jobStatus: (submit) => jobOf(submit)?.status,
} as const satisfies Record<string, (submit: Submit) => string | undefined>;
export type Facet = keyof typeof FACETS;
/** Those that usually match fewest submits come first. */
export const FACET_NAMES = Object.keys(FACETS) as Facet[];

/** Picks submits. Every field that is given must match. Ids are as people write them. */
export interface Filter extends Partial<Record<Facet, string>> {
  state?: State;
  prefix?: string;
  jobId?: string;
}

export function matches(filter: Filter, submit: Submit): boolean {
  const { state, prefix, jobId } = filter;
  if (state !== undefined && latest(submit).state !== state) return false;
  if (prefix !== undefined && !submit.key.startsWith(prefix)) return false;
  if (jobId !== undefined && !chargeFor(submit, jobId)) return false;
  return FACET_NAMES.every((facet) =>
    filter[facet] === undefined || isSameId(filter[facet], FACETS[facet](submit))
  );
}

export function isSameId(a: string | undefined, b: string | undefined): boolean {
  return a === b || (a !== undefined && b !== undefined && normaliseId(a) === normaliseId(b));
}
