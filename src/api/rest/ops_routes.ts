import { draining } from "../../base/errors.ts";
import { StoreUnavailable } from "../../store/errors.ts";
import { Status } from "../answers.ts";
import { type Route, route } from "../route.ts";
import type { Services } from "../services.ts";
import { createMetrics } from "./metrics.ts";

/** Monitors add queries of their own, such as to get past a cache. Here a query can do no harm. */
const POLLED = { method: "GET", raw: ["query"] } as const;

/** Health and metrics. */
export function opsRoutes(services: Services): Route[] {
  const { tasks, records } = services;
  const registry = createMetrics(services);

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
        if (tasks.stopping) throw draining();
        await records.store.probe().catch((cause) => Promise.reject(new StoreUnavailable(cause)));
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
