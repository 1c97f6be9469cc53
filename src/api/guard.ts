import { Buffer } from "node:buffer";
import type { App } from "../app.ts";
import { type Caller, OWNER } from "../model/permissions.ts";
import { refuse } from "../base/errors.ts";
import { isLoopback } from "../base/is_loopback.ts";

/** Who is calling. Throws unless the request may use the sidecar. */
export function guard(request: Request, app: App): Caller {
  const { token } = app.config;
  const { headers } = request;
  const host = headers.get("host") ?? new URL(request.url).host;

  // With no token, a page whose name has been pointed at 127.0.0.1 would count as same-origin.
  if (!token && !isLoopback(host)) {
    throw refuse("forbidden", "Call the sidecar as 127.0.0.1 or localhost, or set ONCE_TOKEN.");
  }
  if (isCrossSite(request, host)) {
    throw refuse("forbidden", "Web pages may not call the sidecar. Call it from your server.");
  }

  const header = headers.get("x-api-key");
  const authorization = headers.get("authorization");
  if (header === null && authorization === null) {
    if (!token) return OWNER;
    throw refuse("unauthorized", "Send ONCE_TOKEN as a Bearer token or in x-api-key.");
  }
  const first = header === null ? OWNER : callerFor(header, app);
  const second = authorization === null ? OWNER : callerFor(secretIn(authorization), app);
  // An SDK may send its Sume key beside the token that it was given. The lesser rights count.
  if (first === OWNER) return second;
  if (second === OWNER || second === first) return first;
  throw refuse("unauthorized", "x-api-key and Authorization hold different tokens. Send one.");
}

function callerFor(credential: string, app: App): Caller {
  const caller = app.callerFor(credential);
  if (caller) return caller;
  // Another account's key is refused, or its owner would spend this account's balance unawares.
  throw refuse(
    "unauthorized",
    "The credential must be this sidecar's ONCE_TOKEN or its Sume key, or a token that was made " +
      "with one of them and has not been revoked.",
  );
}

/** Browsers mark where a request comes from, and a page cannot forge the marks. */
function isCrossSite({ headers, method, url }: Request, host: string): boolean {
  const site = headers.get("sec-fetch-site");
  if (site === null) {
    const origin = headers.get("origin");
    return origin !== null && URL.parse(origin)?.host !== host.toLowerCase();
  }
  if (site === "same-origin" || site === "none") return false;
  // A link to the dashboard, as in an alert, opens a page that the linking site cannot read.
  const followsLink = method === "GET" && headers.get("sec-fetch-dest") === "document";
  return !(followsLink && /^\/(dashboard\/|$)/.test(new URL(url).pathname));
}

function secretIn(authorization: string): string {
  const [, scheme = "", value = ""] = /^(bearer|basic) +(\S+)$/i.exec(authorization) ?? [];
  if (scheme.toLowerCase() !== "basic") return value;
  const userAndPassword = Buffer.from(value, "base64").toString();
  return userAndPassword.slice(userAndPassword.indexOf(":") + 1);
}
