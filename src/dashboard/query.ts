// Reads what a link or a form gives. A field that was left empty counts as not given.
import * as v from "valibot";
import { check, filterOf, FILTERS, Text } from "../api/schemas.ts";
import { invalid } from "../base/errors.ts";
import type { Filter } from "../model/filter.ts";

export type Fields = Record<string, string | undefined>;

const ListFilter = v.object({ ...FILTERS, problem: v.optional(Text) });

export function readFields(encoded: string): Fields {
  return Object.fromEntries([...new URLSearchParams(encoded)].filter(([, value]) => value !== ""));
}

export function required(fields: Fields, name: string): string {
  return check(v.object({ [name]: Text }, "is required"), fields)[name];
}

export function oneOf<T extends string>(fields: Fields, name: string, choices: readonly T[]): T {
  const Choice = v.picklist(choices, `must be one of ${choices.join(", ")}`);
  return check(v.object({ [name]: Choice }, "is required"), fields)[name];
}

/** A misspelt name is refused, since a list or an action without it would reach further. */
export function refuseUnknown(fields: Fields, besidesFilters: string[]): void {
  const known = [...Object.keys(ListFilter.entries), ...besidesFilters];
  const unknown = Object.keys(fields).find((name) => !known.includes(name));
  if (unknown !== undefined) throw invalid(unknown, "is in the link, and is not known here.");
}

export function readFilter(fields: Fields): Filter {
  return filterOf(check(ListFilter, fields));
}
