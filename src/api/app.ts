import type { IncomingMessage } from "node:http";
import { Hono } from "hono";
import { getPathNoStrict } from "hono/utils/url";
import type { App } from "../app.ts";
import { NOBODY } from "../model/permissions.ts";
import { failure } from "../base/errors.ts";
import { meantPath } from "./base_url.ts";
import { guard } from "./guard.ts";
import { originOf } from "./origin.ts";
import { errorResponse, failureResponse } from "./refusals.ts";
import { addRoute, type Guarded } from "./route.ts";
import { allRoutes } from "./routes.ts";
import { checkRepeats } from "./single_value.ts";

/** `node` is the request as the server read it, with each header's lines still apart. */
export type Handler = (
  request: Request,
  node?: { incoming: Pick<IncomingMessage, "rawHeaders"> },
) => Response | Promise<Response>;

/** What anyone may ask, so that probes need no credential. */
const PROBES = /^https?:\/\/[^/]*\/(healthz|readyz)(\?|$)/;

/** A router that answers every error in Sume's envelope. `help` is said of an unknown route. */
export function createRouter({ log }: App, help: (request: Request) => string): Hono<Guarded> {
  const router = new Hono<Guarded>({ getPath: (request) => meantPath(getPathNoStrict(request)) });
  router.onError((error) => errorResponse(error, log));
  // Hono's middleware for a 405 would run on every call, the paid ones included.
  router.notFound((c) => {
    const allowed = [...new Set(router.routes.map(({ method }) => method))]
      .filter((method) => router.router.match(method, c.req.path)[0].length > 0);
    return allowed.length === 0
      ? failureResponse(failure("not_found", `No such route. ${help(c.req.raw)}`))
      : failureResponse(
        failure("method_not_allowed", `Use ${allowed.join(" or ")} here.`),
        undefined,
        { allow: allowed.join(", ") },
      );
  });
  return router;
}

/** Turns the guard's refusal into what a browser should show, where the request was for a page. */
type RefusalAsPage = (request: Request, refusal: Response) => Response;

/** The main port. `addPages` adds routes that are not part of the API. */
export function createApi(
  app: App,
  addPages: (router: Hono<Guarded>) => RefusalAsPage,
): Handler {
  const router = createRouter(app, (request) => {
    const origin = originOf(request);
    return `${origin}/openapi.json lists them. Sume's own are under ${origin}/v1, so give that ` +
      "as the base URL to a client that does not add /v1 by itself.";
  });
  for (const route of allRoutes(app)) addRoute(router, route);
  const refusalAsPage = addPages(router);
  // The guard stands before the router, so no route can be added without it.
  return (request, node) => {
    try {
      const isProbe = ["GET", "HEAD"].includes(request.method) && PROBES.test(request.url);
      const caller = isProbe ? NOBODY : guard(request, app);
      if (node && request.headers.get("idempotency-key")?.includes(",")) {
        checkRepeats("Idempotency-Key", node.incoming.rawHeaders);
      }
      return router.fetch(request, { app: app.as(caller) });
    } catch (error) {
      return refusalAsPage(request, errorResponse(error, app.log));
    }
  };
}
