import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { CONTROL_PATH, controlApi } from "./control_api.ts";
import { ConnectionReset } from "./reply.ts";
import type { SettingsInput } from "./settings.ts";
import { Simulator } from "./simulator.ts";

export type SimulatorOptions = SettingsInput & {
  /** Any free port unless set. */
  port?: number;
};

const HOST = "127.0.0.1";

/** Starts a simulated Sume on loopback. */
export async function startSimulator(options: SimulatorOptions = {}): Promise<SimulatorServer> {
  const server = new SimulatorServer(options);
  await server.openPort();
  return server;
}

/** Uses `node:http`, because `Deno.serve` cannot reset a connection. */
export class SimulatorServer extends Simulator {
  readonly #controls = controlApi(this);
  // Idle connections stay open, so that the only ones to die are those that a fault kills.
  readonly #server = createServer(
    { keepAliveTimeout: 0, requestTimeout: 0 },
    (incoming, outgoing) => this.#serve(incoming, outgoing),
  );
  #port: number;
  #reopening: ReturnType<typeof setTimeout> | undefined;

  constructor({ port = 0, ...settings }: SimulatorOptions) {
    super(settings);
    this.#port = port;
  }

  get url(): string {
    return `http://${HOST}:${this.#port}`;
  }

  get listening(): boolean {
    return this.#server.listening;
  }

  /** Listens, on the same port as before if there was one. */
  async openPort(): Promise<void> {
    clearTimeout(this.#reopening);
    if (this.listening) return;
    await once(this.#server.listen({ host: HOST, port: this.#port, backlog: 4096 }), "listening");
    this.#port = (this.#server.address() as AddressInfo).port;
  }

  /**
   * Drops every connection and refuses new ones. Jobs run on, and the state is kept. A child that
   * this process is spawning just then holds the port for a moment longer, and resets its callers.
   */
  async closePort(): Promise<void> {
    clearTimeout(this.#reopening);
    if (!this.listening) return;
    const closed = once(this.#server.close(), "close");
    this.#server.closeAllConnections();
    await closed;
  }

  stop(): Promise<void> {
    this.cancelTimers();
    return this.closePort();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const hangUp = new AbortController();
    outgoing.on("close", () => outgoing.writableEnded || hangUp.abort());
    try {
      const request = toRequest(incoming, this.url, hangUp.signal);
      const response = incoming.url?.startsWith(CONTROL_PATH)
        ? await this.#controls.fetch(request)
        : await this.fetch(request);
      await writeResponse(response, outgoing, hangUp.signal);
    } catch (error) {
      const { socket } = incoming;
      if (!(error instanceof ConnectionReset)) {
        if (!socket.destroyed) console.error("The simulator failed on a request:", error);
        socket.destroy();
        return;
      }
      // A reset could discard the half of a body that the client has not read yet.
      if (outgoing.headersSent) socket.destroy();
      else if (!socket.destroyed) socket.resetAndDestroy();
      if (error.closePortMs > 0) this.#closePortFor(error.closePortMs);
    }
  }

  #closePortFor(ms: number): void {
    this.closePort();
    if (ms < Infinity) this.#reopening = setTimeout(() => this.openPort(), ms);
  }
}

function toRequest(incoming: IncomingMessage, origin: string, signal: AbortSignal): Request {
  const { method, rawHeaders } = incoming;
  const headers: [string, string][] = [];
  for (let i = 0; i < rawHeaders.length; i += 2) headers.push([rawHeaders[i], rawHeaders[i + 1]]);
  const body = method === "GET" || method === "HEAD" ? null : ReadableStream.from(incoming);
  return new Request(origin + incoming.url, { method, headers, body, signal });
}

async function writeResponse(
  response: Response,
  outgoing: ServerResponse,
  signal: AbortSignal,
): Promise<void> {
  signal.throwIfAborted();
  outgoing.sendDate = false;
  outgoing.writeHead(response.status, Object.fromEntries(response.headers));
  for await (const chunk of response.body ?? []) {
    signal.throwIfAborted();
    await new Promise((flushed) => outgoing.write(chunk, flushed));
  }
  outgoing.end();
}
