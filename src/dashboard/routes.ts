import type { Context, Hono } from "hono";
import { permit } from "../access/permissions.ts";
import type { Guarded } from "../api/route.ts";
import type { Services } from "../api/services.ts";
import { refusalAsPage } from "./sign_in.ts";

/** Adds the dashboard, which is loaded at the first page view so that a start pays nothing for it. */
export function addDashboard(app: Hono<Guarded>, services: Services): typeof refusalAsPage {
  let site: Promise<Hono> | undefined;
  const answer = async (c: Context<Guarded>): Promise<Response> => {
    // The pages show the whole workspace, and only their forms change anything.
    permit(c.env.caller, c.req.method === "POST" ? "manage" : "read_workspace");
    site ??= import("./site.tsx").then(({ createSite }) => createSite(services));
    return await (await site).fetch(c.req.raw, c.env);
  };
  app.get("/", answer);
  app.on(["GET", "POST"], "/dashboard/*", answer);
  return refusalAsPage;
}
