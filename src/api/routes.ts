import * as v from "valibot";
import type { App } from "../app.ts";
import { mcpRoutes } from "./mcp/mcp_routes.ts";
import { proxyRoutes } from "./proxy/proxy_routes.ts";
import { batchRoutes } from "./rest/batch_routes.ts";
import { budgetRoutes } from "./rest/budget_routes.ts";
import { bulkRoutes } from "./rest/bulk_routes.ts";
import { eventRoutes } from "./rest/event_routes.ts";
import { opsRoutes } from "./rest/ops_routes.ts";
import { pauseRoutes } from "./rest/pause_routes.ts";
import { reconcileRoutes } from "./rest/reconcile_routes.ts";
import { spendRoutes } from "./rest/spend_routes.ts";
import { submitRoutes } from "./rest/submit_routes.ts";
import { tokenRoutes } from "./rest/token_routes.ts";
import { type Route, route } from "./route.ts";

/** Every route of the API on the main port. */
export function allRoutes(app: App): Route[] {
  const routes: Route[] = [
    ...submitRoutes(),
    ...bulkRoutes(),
    ...batchRoutes(),
    ...eventRoutes(),
    ...pauseRoutes(),
    ...spendRoutes(),
    ...budgetRoutes(),
    ...reconcileRoutes(),
    ...tokenRoutes(),
    ...opsRoutes(app),
    ...proxyRoutes(),
    ...mcpRoutes(),
    route({
      method: "GET",
      path: "/openapi.json",
      id: "showOpenApi",
      summary: "Show this document",
      needs: "read",
      answer: v.looseObject({}),
      async handle() {
        // Loaded when first asked for, since most sidecars never are.
        const { document } = await import("./openapi/document.ts");
        return document(routes, app.config.token !== undefined);
      },
    }),
  ];
  return routes;
}
