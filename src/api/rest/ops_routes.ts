import type { Hono } from "hono";
import { draining, refuse } from "../../base/errors.ts";
import { StoreUnavailable } from "../../store/errors.ts";
import { SCOPES } from "../../scheduler/pauses.ts";
import { createMetrics } from "./metrics.ts";
import type { Services } from "../services.ts";
import { pauseView } from "../views.ts";

/** What anyone may ask, so that probes need no credential. */
export const OPEN_PATHS = /^https?:\/\/[^/]*\/(healthz|readyz)(\?|$)/;

/** Health, pauses, metrics and the OpenAPI document. */
export function addOpsRoutes(app: Hono, services: Services): void {
  const { runtime, tasks, records, limiter } = services;
  const pauses = (): Response =>
    Response.json({
      pauses: limiter.pauses.list().map((pause) => pauseView(pause, runtime.now())),
    });

  app.get("/healthz", (c) => c.json({ status: "alive" }));

  app.get("/readyz", async (c) => {
    if (tasks.stopping) throw draining();
    await records.store.probe().catch((cause) => Promise.reject(new StoreUnavailable(cause)));
    return c.json({ status: "ready" });
  });

  app.get("/pauses", pauses);

  app.delete("/pauses/:scope", async (c) => {
    const scope = SCOPES.find((name) => name === c.req.param("scope"));
    if (!scope) throw refuse("not_found", `The scope must be one of ${SCOPES.join(", ")}.`);
    await limiter.lift(scope);
    return pauses();
  });

  // Loaded when first asked for, since most sidecars never are.
  app.get("/openapi.json", async (c) => {
    const { document } = await import("../openapi/document.ts");
    return c.json(document(services.config.token !== undefined));
  });

  const registry = createMetrics(services);
  app.get(
    "/metrics",
    async (c) => c.body(await registry.metrics(), 200, { "content-type": registry.contentType }),
  );
}
