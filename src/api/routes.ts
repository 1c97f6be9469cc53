import * as v from "valibot";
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
import type { Services } from "./services.ts";

/** Every route of the API on the main port. */
export function allRoutes(services: Services): Route[] {
  const routes: Route[] = [
    ...submitRoutes(services),
    ...bulkRoutes(services),
    ...batchRoutes(services),
    ...eventRoutes(services),
    ...pauseRoutes(services),
    ...spendRoutes(services),
    ...budgetRoutes(services),
    ...reconcileRoutes(services),
    ...tokenRoutes(services),
    ...opsRoutes(services),
    ...proxyRoutes(services),
    ...mcpRoutes(services),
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
        return document(routes, services.config.token !== undefined);
      },
    }),
  ];
  return routes;
}
