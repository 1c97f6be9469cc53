import { createHash } from "node:crypto";
import { isDashboardPath } from "./links.ts";

/** The style sheet is behind the same sign-in, so this page carries the little that it needs. */
const STYLE = "html{color-scheme:light dark}body{max-width:34rem;margin:4rem auto;padding:0 1rem;" +
  "font:1rem/1.5 Inter,system-ui,sans-serif}h1{font-size:1.375rem}";

const SIGN_IN = `<h1>Sign in to sume-once</h1>
<p>Your browser gave no password, or one that this sidecar does not take. Reload the page to try again.</p>
<p>Give any user name. The password is the sidecar's <code>ONCE_TOKEN</code>, or a token made with it.</p>`;

const NOT_FROM_HERE = `<h1>This request was refused</h1>
<p>Nothing was done. The dashboard takes forms only from its own pages. Without <code>ONCE_TOKEN</code>,
it also answers only at <code>127.0.0.1</code> and <code>localhost</code>.</p>`;

/** The guard's refusal as a page, if a browser asked for the dashboard. Otherwise `refusal` itself. */
export function refusalAsPage(request: Request, refusal: Response): Response {
  const { status } = refusal;
  const wantsPage = request.headers.get("accept")?.includes("text/html") &&
    isDashboardPath(new URL(request.url).pathname);
  if (!wantsPage || (status !== 401 && status !== 403)) return refusal;
  const styleHash = createHash("sha256").update(STYLE).digest("base64");
  const headers = new Headers(refusal.headers);
  headers.set("content-type", "text/html; charset=utf-8");
  headers.set("cache-control", "no-store");
  headers.set(
    "content-security-policy",
    `default-src 'none'; style-src 'sha256-${styleHash}'; frame-ancestors 'none'`,
  );
  const page = `<!DOCTYPE html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Refused · sume-once</title><style>${STYLE}</style>
<main>${status === 401 ? SIGN_IN : NOT_FROM_HERE}</main></html>`;
  return new Response(page, { status, headers });
}
