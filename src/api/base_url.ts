// Clients disagree on whether a base URL ends in `/v1` or a slash, and people type it either way.
import { looksLikeSumeRoute } from "../model/sume_terms.ts";
import { originOf } from "./origin.ts";

/** A client whose base URL ends so has its paid calls matched by content. */
export const BY_CONTENT = "/by-content";

/** The path as it was meant, where a slip in the client's base URL has only one reading. */
export function meantPath(given: string): string {
  if (given.startsWith("/v1/") || given === "/submits") return given;
  const path = given.replace(/^\/+/, "/");
  if (path.startsWith(`${BY_CONTENT}/`)) {
    // Nothing but Sume's routes lies under this prefix.
    return `${BY_CONTENT}/v1${path.slice(BY_CONTENT.length).replace(/^\/+v1(?=[/?]|$)/, "")}`;
  }
  return looksLikeSumeRoute(path) ? `/v1${path}` : path;
}

/** The path and query of a request, as they were meant. */
export function targetOf({ url }: Request): string {
  return meantPath(url.slice(url.indexOf("/", url.indexOf("//") + 2)));
}

/** The sidecar's base URL as the caller has it, for the URLs in an answer from Sume. */
export function baseUrlOf(request: Request): string {
  return originOf(request) + (targetOf(request).startsWith(`${BY_CONTENT}/`) ? BY_CONTENT : "");
}
