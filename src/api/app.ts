import { Hono } from "hono";
import { failure } from "../base/errors.ts";
import { guard } from "./guard.ts";
import { addOpsRoutes, OPEN_PATHS } from "./rest/ops_routes.ts";
import { addProxyRoutes } from "./proxy/proxy_routes.ts";
import { errorResponse, failureResponse } from "./refusals.ts";
import type { Services } from "./services.ts";
import { addSubmitRoutes } from "./rest/submit_routes.ts";

export type Handler = (request: Request) => Response | Promise<Response>;

/** A Hono app that answers every error, unknown routes included, in Sume's envelope. */
export function createApp({ log }: Services): Hono {
  const app = new Hono({ strict: false });
  app.onError((error) => errorResponse(error, log));
  app.notFound((c) => {
    const allowed = [...new Set(app.routes.map(({ method }) => method))]
      .filter((method) => app.router.match(method, c.req.path)[0].length > 0);
    return allowed.length === 0
      ? failureResponse(
        failure("not_found", "No such route. /openapi.json on the main port lists them."),
      )
      : failureResponse(
        failure("method_not_allowed", `Use ${allowed.join(" or ")} here.`),
        undefined,
        { allow: allowed.join(", ") },
      );
  });
  return app;
}

/** The main port. `addPages` adds routes that are not part of the API. */
export function createApi(
  services: Services,
  addPages: (app: Hono, services: Services) => void,
): Handler {
  const app = createApp(services);
  addSubmitRoutes(app, services);
  addProxyRoutes(app, services);
  addOpsRoutes(app, services);
  addPages(app, services);
  // The guard stands before the router, so no route can be added without it.
  return (request) => {
    try {
      if (!["GET", "HEAD"].includes(request.method) || !OPEN_PATHS.test(request.url)) {
        guard(request, services.config);
      }
    } catch (error) {
      return errorResponse(error, services.log);
    }
    return app.fetch(request);
  };
}
