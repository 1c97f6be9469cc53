import type { Context, Hono } from "hono";
import type { Guarded } from "../api/route.ts";
import { refusalAsPage } from "./sign_in.ts";

/** Adds the dashboard, which is loaded at the first page view so that a start pays nothing for it. */
export function addDashboard(router: Hono<Guarded>): typeof refusalAsPage {
  let site: Promise<Hono<Guarded>> | undefined;
  const answer = async (c: Context<Guarded>): Promise<Response> => {
    site ??= import("./site.tsx").then(({ createSite }) => createSite());
    return await (await site).fetch(c.req.raw, c.env);
  };
  router.get("/", answer);
  router.on(["GET", "POST"], "/dashboard/*", answer);
  return refusalAsPage;
}
