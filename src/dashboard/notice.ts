// What an action came to, carried to the page that follows it. It travels in a cookie, so any
// replica can show it, and no link can make the dashboard say something that did not happen.
import type { Context } from "hono";
import { getCookie, setCookie } from "hono/cookie";
import * as v from "valibot";
import { tryParse } from "../base/json.ts";
import { withParams } from "./links.ts";

const Notice = v.object({ tone: v.picklist(["good", "warn"]), text: v.string() });
export type Notice = v.InferOutput<typeof Notice>;

const COOKIE = "once_notice";
const KEEP_SECONDS = 60;

/** Redirects to `next`, which alone will show the notice. */
export function redirectWithNotice(c: Context, next: string, notice: Notice): Response {
  const id = crypto.randomUUID().slice(0, 8);
  setCookie(c, COOKIE, id + JSON.stringify(notice), {
    path: "/",
    httpOnly: true,
    sameSite: "Lax",
    maxAge: KEEP_SECONDS,
  });
  return c.redirect(withParams(next, { done: id }), 303);
}

export function noticeFor(c: Context): Notice | undefined {
  const [id, cookie] = [c.req.query("done"), getCookie(c, COOKIE)];
  if (!id || !cookie?.startsWith(id)) return undefined;
  const notice = tryParse(cookie.slice(id.length));
  return v.is(Notice, notice) ? notice : undefined;
}
