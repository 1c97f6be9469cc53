import { invalid } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";

/** Free POSTs that change the account itself. An answer may hold a secret, so none is ever stored. */
const ACCOUNT_POSTS = ["workspaces/select", "webhooks/signing-secret/rotate"];

/** Sume's paid routes follow no pattern, so the free ones are listed and all others count as paid. */
const FREE_POSTS = new RegExp(`^/v1/(${
  [
    "jobs/[\\w-]+/cancel",
    "jobs/[\\w-]+/webhook/redeliver",
    "open/estimate",
    "generation/admission-preview",
    "files/generate-upload-url",
    "files/upload",
    "assets",
    "assets/upload-url",
    "assets/[\\w-]+/complete",
    "webhooks/test-deliveries",
    ...ACCOUNT_POSTS,
  ].join("|")
})(\\?|$)`);

/** How Sume's known routes begin, after `/v1`. None of the sidecar's own routes begins so. */
const SUME_ROUTES = new RegExp(`^/(${
  [
    "assets|balance|files|formats|generation|images|jobs|models|open|workspaces",
    "webhooks/(signing-secret|test-deliveries)",
    "[\\w-]+-router",
    "[\\w-]+-\\d+\\.\\d+",
  ].join("|")
})([/?]|$)`);

/** The forms of the paid routes that are known. There may be others. */
const MAKES_JOB = new RegExp(`^/v1/(${
  [
    "images",
    "([\\w-]+-router|[\\w-]+-\\d+\\.\\d+)/[\\w-]+",
    "(?!jobs/|format-runs/|assets/|files/|webhooks/|workspaces/|[\\w-]*keys/)[^?]+/(generate|runs|bulk[\\w-]*)",
  ].join("|")
})(\\?|$)`);

const ALREADY_NORMAL = /^\/v1(?!\/v1\b)(\/[\w-][\w.-]*)+$/;

/** Takes a path from `normalisePath`. */
export function isFreePost(path: string): boolean {
  return FREE_POSTS.test(path);
}

/** Whether a POST to this path, from `normalisePath`, is known to do nothing but make a job. */
export function makesJob(path: string): boolean {
  return MAKES_JOB.test(path);
}

/** Whether a path that lacks `/v1` can only be meant for Sume. */
export function looksLikeSumeRoute(path: string): boolean {
  return SUME_ROUTES.test(path);
}

/** As `normalisePath`, for a request whose answer will be stored. */
export function normalisePaidPath(given: string): string {
  const path = normalisePath(given);
  const [route, query] = path.split("?");
  // Sume might ignore it, and charge a caller who thought that it was safe.
  const ours = query && /(?:^|&)(dry_run|max_spend_usd)(?:[=&]|$)/.exec(query)?.[1];
  if (ours) throw invalid(ours, "is not taken in a query. Give it as a field of POST /submits.");
  if (ACCOUNT_POSTS.includes(route.slice("/v1/".length))) {
    throw invalid(
      "path",
      `is free and changes the account, so it is not stored. POST to it directly.`,
    );
  }
  return path;
}

/**
 * One spelling for a path and query: what is matched, compared and sent. Throws unless it stays
 * under `/v1/` however the upstream reads it.
 */
export function normalisePath(given: string): string {
  const tooLong = (): Error => invalid("path", `must be at most ${LIMITS.pathChars} characters.`);
  const outside = (): Error =>
    invalid("path", "must be a path under /v1/, such as /v1/video-1.0/generate, with no host.");
  if (given.length > LIMITS.pathChars) throw tooLong();
  if (ALREADY_NORMAL.test(given)) return given;
  if (!/^\/[^#\p{Cc}]*$/u.test(given) || /^[^?]*\\/.test(given)) throw outside();

  const url = new URL(`http://upstream${given}`);
  const path = url.pathname
    .replace(/%[0-9a-f]{2}/gi, (escape) => {
      const character = String.fromCharCode(parseInt(escape.slice(1), 16));
      return /[\w.~-]/.test(character) ? character : escape.toUpperCase();
    })
    .replace(/\/+/g, "/")
    .replace(/\/$/, "")
    // A base URL that ends in /v1, in a client that adds /v1 itself.
    .replace(/^(\/v1)+(?=\/|$)/, "/v1");
  // A server that decodes before it resolves would take `..%2F` for a step up.
  if (!path.startsWith("/v1/") || /(\/|%2F|%5C)(\.|%2E)+(\/|%2F|%5C|;|$)/i.test(path)) {
    throw outside();
  }
  if (path.length + url.search.length > LIMITS.pathChars) throw tooLong();
  return path + url.search;
}

/** The path and query of a URL that Sume gave, or null unless it is under the upstream's `/v1/`. */
export function upstreamPath(url: unknown, upstream: string): string | null {
  if (typeof url !== "string" || !url.startsWith(`${upstream}/v1/`)) return null;
  try {
    return normalisePath(url.slice(upstream.length));
  } catch {
    return null;
  }
}

export function jobPath(id: string, suffix = ""): string {
  return `/v1/jobs/${encodeURIComponent(id)}${suffix}`;
}
