import type { App } from "../../app.ts";
import { OWNER } from "../../model/permissions.ts";
import { Status } from "../answers.ts";
import { type Route, route } from "../route.ts";
import { createMetrics } from "./metrics.ts";

/** Monitors add queries of their own, such as to get past a cache. Here a query can do no harm. */
const POLLED = { method: "GET", raw: ["query"] } as const;

/** Health and metrics. */
export function opsRoutes(app: App): Route[] {
  const registry = createMetrics(app.as(OWNER));

  return [
    route({
      ...POLLED,
      path: "/healthz",
      id: "checkAlive",
      summary: "Whether the process is alive",
      needs: "probe",
      answer: Status,
      handle: () => ({ status: "alive" }),
    }),
    route({
      ...POLLED,
      path: "/readyz",
      id: "checkReady",
      summary: "Whether the store takes a write and no stop has begun",
      needs: "probe",
      answer: Status,
      async handle() {
        await app.checkReady();
        return { status: "ready" };
      },
    }),
    route({
      ...POLLED,
      path: "/metrics",
      id: "showMetrics",
      summary: "Show metrics, as Prometheus reads them",
      needs: "read_workspace",
      mediaTypes: ["text/plain"],
      handle: async () =>
        new Response(await registry.metrics(), {
          headers: { "content-type": registry.contentType },
        }),
    }),
  ];
}
