import { dataReply } from "../reply.ts";
import { ACCOUNT_ROUTES } from "./account_routes.ts";
import { CATALOG_ROUTES } from "./catalog_routes.ts";
import { FILE_ROUTES, STORAGE_ROUTES } from "./file_routes.ts";
import { JOB_ROUTES } from "./job_routes.ts";
import type { Route, Routes } from "./route.ts";

export interface FoundRoute {
  answer: Route;
  /** Whether it answers a caller who gives no API key. */
  isPublic: boolean;
}

const HEALTH_ROUTES: Routes = { "GET (/v1)?/health": () => dataReply({ status: "ok" }) };

const ROUTES = [
  ...compile({ ...JOB_ROUTES, ...ACCOUNT_ROUTES, ...FILE_ROUTES }, { isPublic: false }),
  ...compile({ ...CATALOG_ROUTES, ...STORAGE_ROUTES, ...HEALTH_ROUTES }, { isPublic: true }),
];

/** Finds one of the routes that cost nothing. */
export function findRoute(method: string, pathname: string): FoundRoute | undefined {
  const line = `${method === "HEAD" ? "GET" : method} ${pathname}`;
  return ROUTES.find(({ pattern }) => pattern.test(line));
}

function compile(
  routes: Routes,
  { isPublic }: { isPublic: boolean },
): (FoundRoute & { pattern: RegExp })[] {
  return Object.entries(routes)
    .map(([line, answer]) => ({ pattern: new RegExp(`^${line}$`), answer, isPublic }));
}
