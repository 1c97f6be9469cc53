import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener, RequestError } from "@hono/node-server";
import type { Handler } from "./api/app.ts";
import { errorResponse } from "./api/refusals.ts";
import { invalid, messageOf } from "./base/errors.ts";
import type { Log } from "./base/log.ts";

export interface Listener {
  url: string;
  /** Takes no more connections, and gives the requests under way `graceMs` to be answered. */
  close(graceMs: number): Promise<void>;
}

/** Longer than the idle limits of the usual clients and load balancers, so that they close first. */
const KEEP_ALIVE_MS = 120_000;
const HEAD_BYTES = 64 * 1024;
const CLOSE_IDLE_MS = 20;

/**
 * Serves `handler` on a port. A request's `signal` aborts if, and only if, its caller hangs up.
 * This uses `node:http`, because `Deno.serve` refuses the offer of HTTP/2 that Java's client makes,
 * misses hang-ups, and cannot limit its connections.
 */
export async function listen(
  host: string,
  port: number,
  handler: Handler,
  log: Log,
): Promise<Listener> {
  const hostInUrl = host.includes(":") ? `[${host}]` : host;
  const onRequest = getRequestListener(handler, {
    hostname: hostInUrl,
    errorHandler: (error) =>
      errorResponse(
        error instanceof RequestError
          ? invalid("url", `is not valid: ${messageOf(error)}.`)
          : error,
        log,
      ),
  });
  const server = createServer({
    keepAliveTimeout: KEEP_ALIVE_MS,
    maxHeaderSize: HEAD_BYTES,
    // An upload may take any time in all. Whoever reads a body limits its silences.
    requestTimeout: 0,
  }, onRequest);
  await once(server.listen({ host, port, backlog: 4096 }), "listening");
  server.on("error", (error) => log.failure("accepting a connection", error));
  return {
    url: `http://${hostInUrl}:${(server.address() as AddressInfo).port}`,
    async close(graceMs: number): Promise<void> {
      const closeIdle = setInterval(() => server.closeIdleConnections(), CLOSE_IDLE_MS);
      const closeAll = setTimeout(() => server.closeAllConnections(), graceMs);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(closeIdle);
      clearTimeout(closeAll);
    },
  };
}
