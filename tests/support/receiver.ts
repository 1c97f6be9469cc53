import type { Json } from "./call.ts";

export interface Received {
  at: number;
  method: string;
  path: string;
  headers: Headers;
  text: string;
  /** Undefined where the body is not JSON. */
  json: Json;
  /** Undefined until it has been answered. */
  status?: number;
}

/** An app's endpoint for events or webhooks, on loopback, that keeps all it receives. */
export class Receiver {
  readonly received: Received[] = [];
  /** Picks the status of each answer. A test may replace it at any time. */
  respond: (received: Received) => number | Promise<number> = () => 200;
  readonly #stop = new AbortController();
  readonly #server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, signal: this.#stop.signal, onListen() {} },
    (request) => this.#receive(request),
  );
  readonly url = `http://127.0.0.1:${this.#server.addr.port}/events`;

  /** What was answered with a 2xx. */
  get taken(): Received[] {
    return this.received.filter(({ status }) => status !== undefined && status < 300);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stop.abort();
    await this.#server.finished;
  }

  async #receive(request: Request): Promise<Response> {
    const { method, url } = request;
    const headers = new Headers(request.headers);
    // A sender that is killed in mid-request has delivered nothing.
    const text = await request.text().catch(() => undefined);
    if (text === undefined) return new Response(null, { status: 400 });
    const json = headers.get("content-type")?.includes("json") ? JSON.parse(text) : undefined;
    const path = new URL(url).pathname;
    const received: Received = { at: Date.now(), method, path, headers, text, json };
    this.received.push(received);
    received.status = await this.respond(received);
    return new Response(null, { status: received.status });
  }
}
