// Clients disagree on whether a base URL ends in `/v1` or a slash, and people type it either way.
import { looksLikeSumeRoute } from "../sume/paths.ts";

/** The path as it was meant, where a slip in the client's base URL has only one reading. */
export function meantPath(given: string): string {
  if (given.startsWith("/v1/") || given === "/submits") return given;
  const path = given.replace(/^\/+/, "/");
  return looksLikeSumeRoute(path) ? `/v1${path}` : path;
}

/** The path and query of a request, as they were meant. */
export function targetOf({ url }: Request): string {
  return meantPath(url.slice(url.indexOf("/", url.indexOf("//") + 2)));
}
