// Keys and names go in the query string, because a path cannot hold "." or "..".
import type { Filter } from "../model/filter.ts";

export const PATHS = {
  overview: "/",
  search: "/dashboard/search",
  list: "/dashboard/submits",
  submit: "/dashboard/submit",
  spend: "/dashboard/spend",
  budgets: "/dashboard/budgets",
  batches: "/dashboard/batches",
  batch: "/dashboard/batch",
  events: "/dashboard/events",
  act: "/dashboard/act",
  style: "/dashboard/style.css",
  script: "/dashboard/refresh.js",
  icon: "/dashboard/icon.svg",
} as const;

export type Params = Record<string, string | number | null | undefined>;

export function linkTo(page: keyof typeof PATHS, params: Params = {}): string {
  return withParams(PATHS[page], params);
}

/** The link with more in its query. What is empty is left out. */
export function withParams(link: string, params: Params): string {
  const given = Object.entries(params).filter(([, value]) => (value ?? "") !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length === 0 ? link : `${link}${link.includes("?") ? "&" : "?"}${query}`;
}

/** A filter under the names that it has in a query. */
export function filterParams({ jobId, messageId, jobStatus, ...rest }: Filter): Params {
  return { ...rest, job_id: jobId, message_id: messageId, job_status: jobStatus };
}

export function listLink(filter: Filter): string {
  return linkTo("list", filterParams(filter));
}

export function isDashboardPath(path: string): boolean {
  return /^\/(dashboard(\/|$)|$)/.test(path);
}
