import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener, type HttpBindings, RequestError } from "@hono/node-server";
import type { Handler } from "../api/app.ts";
import { errorResponse, failureResponse } from "../api/refusals.ts";
import { failure, invalid, messageOf } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import type { Log } from "../base/log.ts";
import { type ConnectionAllowance, ConnectionLimit, FOR_CALLERS } from "./connection_limit.ts";
import { streamBodyUncopied } from "./body_stream.ts";
import { UnreadAnswers } from "./unread_answers.ts";

export interface Listener {
  url: string;
  /** Takes no more connections, and gives the requests under way `graceMs` to be answered. */
  close(graceMs: number): Promise<void>;
}

const SERVER_OPTIONS = {
  // `SILENCE_MS` closes idle connections too. A limit of their own would cost two timers a request.
  keepAliveTimeout: 0,
  headersTimeout: LIMITS.bodySilenceMs,
  connectionsCheckingInterval: 5000,
  // An upload may take any time in all. Whoever reads a body limits its silences.
  requestTimeout: 0,
  maxHeaderSize: 64 * 1024,
};
/**
 * No call waits this long, so such a silence means that the caller or a download has stalled. It is
 * also longer than the idle limits of the usual clients and proxies, so that they close first.
 */
const SILENCE_MS = 2 * LIMITS.waitSeconds * 1000;
const BACKLOG = 4096;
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
  connections: ConnectionAllowance = FOR_CALLERS,
): Promise<Listener> {
  const hostname = host.includes(":") ? `[${host}]` : host;
  const errorHandler = (error: unknown): Response =>
    errorResponse(
      error instanceof RequestError ? invalid("url", `is not valid: ${messageOf(error)}.`) : error,
      log,
    );
  const answer = getRequestListener((request, node) => {
    const { incoming } = node as HttpBindings;
    const { "content-length": length, "transfer-encoding": encoding } = incoming.headers;
    if (encoding || Number(length) > LIMITS.smallBodyBytes) streamBodyUncopied(request, incoming);
    // The server's own `keys` would first copy and sort every header.
    request.headers.keys = () => Object.keys(incoming.headers).values();
    return handler(request, node);
  }, { hostname, errorHandler });
  const refuse = getRequestListener(tooManyConnections, { hostname, errorHandler });
  const limit = new ConnectionLimit(connections);
  const unread = new UnreadAnswers();

  const server = createServer(SERVER_OPTIONS, async (request, response) => {
    if (!limit.admit(request.socket, response)) return await refuse(request, response);
    await answer(request, response);
    unread.add(response);
  });
  server.setTimeout(SILENCE_MS).on("connection", (socket) => limit.add(socket));
  await once(server.listen({ host, port, backlog: BACKLOG }), "listening");
  server.on("error", (error) => log.failure("accepting a connection", error));
  return {
    url: `http://${hostname}:${(server.address() as AddressInfo).port}`,
    async close(graceMs: number): Promise<void> {
      const closeIdle = setInterval(() => limit.closeIdle(), CLOSE_IDLE_MS);
      const closeAll = setTimeout(() => server.closeAllConnections(), graceMs);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(closeIdle);
      clearTimeout(closeAll);
    },
  };
}

function tooManyConnections(): Response {
  const message = "Too many connections are open. This call sent nothing; repeat it shortly.";
  return failureResponse(failure("overloaded", message), undefined, { connection: "close" });
}
