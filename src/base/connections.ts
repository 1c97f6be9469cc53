import type { Socket } from "node:net";
import { buildConnector, type Dispatcher, EnvHttpProxyAgent, Pool } from "undici";
import { isLoopback } from "./is_loopback.ts";

type WriteCallback = (error?: Error | null) => void;

/** Shorter than the usual gateways keep an idle connection, so that a send seldom meets a closing one. */
const IDLE_MS = 30_000;
/** How long a failed write is kept quiet, for an answer that came before it to be read. */
const EARLY_ANSWER_MS = 1000;

/** The connections to one origin, through the proxy that `env` names for it, if any. */
export function openConnections(
  origin: string,
  env: Record<string, string | undefined>,
): Dispatcher {
  const { protocol, host } = new URL(origin);
  const setting = (name: string): string | undefined => env[name] || env[name.toLowerCase()];
  const given = setting(protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY") ??
    setting("ALL_PROXY");
  if (!given || isLoopback(host)) return openPool(origin, {});
  const proxy = given.includes("://") ? given : `http://${given}`;
  return new EnvHttpProxyAgent({
    httpProxy: proxy,
    httpsProxy: proxy,
    noProxy: setting("NO_PROXY") ?? "",
    allowH2: false,
    factory: openPool,
  });
}

/**
 * Each connection carries one request at a time, and there is no limit on their number. So a
 * request never waits behind another, and a connection that goes silent fails only its own.
 */
function openPool(origin: string | URL, options: Pool.Options): Dispatcher {
  const connect = typeof options.connect === "function"
    ? options.connect
    : buildConnector({ allowH2: false });
  return new Pool(origin, {
    allowH2: false,
    keepAliveTimeout: IDLE_MS,
    keepAliveMaxTimeout: IDLE_MS,
    // Whoever makes a call sets its time limit.
    headersTimeout: 0,
    bodyTimeout: 0,
    connect: (target, callback) =>
      connect({ ...target, allowH2: false } as buildConnector.Options, (...result) => {
        if (result[1]) keepEarlyAnswer(result[1]);
        callback(...result);
      }),
  });
}

/**
 * A server may answer 413 and close while the body is still being written. The failed write or the
 * reset would destroy the socket with that answer unread, and a refusal would look like a loss.
 */
function keepEarlyAnswer(socket: Socket): void {
  const [write, writev] = [socket._write.bind(socket), socket._writev?.bind(socket)];
  const later = (callback: WriteCallback): WriteCallback => (error) => {
    if (!error || socket.destroyed) return callback(error);
    const timer = setTimeout(callback, EARLY_ANSWER_MS, error);
    socket.once("close", () => clearTimeout(timer));
  };
  socket._write = (chunk, encoding, callback) => write(chunk, encoding, later(callback));
  if (writev) socket._writev = (chunks, callback) => writev(chunks, later(callback));

  const destroy = socket.destroy.bind(socket);
  socket.destroy = (error?: NodeJS.ErrnoException) => {
    if (error?.syscall === "read" && socket.readableLength > 0) socket.emit("readable");
    return destroy(error);
  };
}
