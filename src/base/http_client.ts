import { pipeline, type Transform } from "node:stream";
import { createBrotliDecompress, createGunzip } from "node:zlib";
import type { Dispatcher } from "undici";
import manifest from "../../deno.json" with { type: "json" };
import { openConnections } from "./connections.ts";
import { messageOf } from "./errors.ts";
import {
  type HttpCall,
  type HttpRequest,
  type HttpResponse,
  NotSent,
  type ReplyHeaders,
} from "./http.ts";

type RawHeaders = Record<string, string | string[] | undefined>;

const USER_AGENT = `sume-once/${manifest.version}`;
const DECODERS = new Map<unknown, () => Transform>([
  ["gzip", createGunzip],
  ["br", createBrotliDecompress],
]);
/** A connection is not read further while this much of its answer waits for the reader. */
const UNREAD_BYTES = 64 * 1024;

/** Makes real HTTP calls. `env` holds the settings for proxies and certificates. */
export function createHttpClient(
  env: () => Record<string, string | undefined>,
): (request: HttpRequest) => HttpCall {
  const byOrigin = new Map<string, Dispatcher>();
  return (request) => {
    const { origin, path, method, body } = request;
    const headers = {
      "user-agent": USER_AGENT,
      "accept": "*/*",
      // A part of a compressed body could not be decoded.
      "accept-encoding": request.headers.range ? "identity" : "gzip, br",
      ...request.headers,
    };
    const connections = byOrigin.getOrInsertComputed(origin, () => openConnections(origin, env()));
    // When one connection goes silent, its idle fellows probably have too. Busy ones may finish.
    const exchange = new Exchange(request, () => {
      if (byOrigin.get(origin) !== connections) return;
      byOrigin.delete(origin);
      connections.close().catch(() => {});
    });
    // Undici takes an async iterable as a body, although its types leave that out.
    connections.dispatch({ origin, path, method, headers, body: body as Uint8Array }, exchange);
    return exchange;
  };
}

/** Turns undici's callbacks for one request into a promise of its head and an iterator of its body. */
class Exchange implements HttpCall, Dispatcher.DispatchHandler, AsyncIterableIterator<Uint8Array> {
  readonly #head = Promise.withResolvers<HttpResponse>();
  readonly response = this.#head.promise;
  /** Null until the request starts to be written. */
  #controller: Dispatcher.DispatchController | null = null;
  #unread: Uint8Array[] = [];
  #unreadBytes = 0;
  #outcome: "complete" | Error | null = null;
  #wakeReader: (() => void) | null = null;

  constructor(private readonly request: HttpRequest, private readonly onSilence: () => void) {}

  abort(reason: Error): void {
    if (this.#outcome) return;
    this.#stop(reason);
    if (this.#controller) this.onSilence();
  }

  #stop(reason: Error): void {
    if (this.#outcome) return;
    this.onResponseError(null, reason);
    this.#controller?.abort(reason);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    if (this.request.mayLeave?.() === false) this.#stop(new Error("The request was held back."));
    if (this.#outcome instanceof Error) controller.abort(this.#outcome);
    else this.#controller = controller;
  }

  onResponseStart(_controller: unknown, status: number, headers: RawHeaders): void {
    if (status < 200) return;
    const decoder = DECODERS.get(headers["content-encoding"]);
    if (decoder) {
      delete headers["content-encoding"];
      delete headers["content-length"];
    }
    const hasBody = this.request.method !== "HEAD" && status !== 204 && status !== 304;
    const body = decoder && hasBody ? decode(this, decoder()) : this;
    this.#head.resolve({ status, headers: new HeaderRecord(headers), body });
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Uint8Array): void {
    this.#unread.push(chunk);
    if ((this.#unreadBytes += chunk.length) >= UNREAD_BYTES) controller.pause();
    this.#wakeReader?.();
  }

  onResponseEnd(): void {
    this.#outcome ??= "complete";
    this.#wakeReader?.();
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.#outcome ??= error;
    this.#head.reject(this.#controller ? error : new NotSent(messageOf(error), { cause: error }));
    this.#wakeReader?.();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  async next(): Promise<IteratorResult<Uint8Array>> {
    while (true) {
      const value = this.#unread.shift();
      if (value) {
        this.#unreadBytes -= value.length;
        return { done: false, value };
      }
      if (this.#outcome === "complete") return { done: true, value: undefined };
      if (this.#outcome) throw this.#outcome;
      await new Promise<void>((resolve) => {
        this.#wakeReader = resolve;
        this.#controller?.resume();
      });
    }
  }

  return(): Promise<IteratorResult<Uint8Array>> {
    this.#stop(new Error("The rest of the answer is not wanted."));
    return Promise.resolve({ done: true, value: undefined });
  }
}

function decode(body: AsyncIterable<Uint8Array>, decoder: Transform): AsyncIterable<Uint8Array> {
  // A failure reaches the reader through the decoder, so the pipeline's callback has no work.
  pipeline(body, decoder, () => {});
  return decoder.once("close", () => body[Symbol.asyncIterator]().return?.());
}

class HeaderRecord implements ReplyHeaders {
  constructor(private readonly raw: RawHeaders) {}

  get(name: string): string | null {
    const value = this.raw[name];
    return typeof value === "string" ? value : Array.isArray(value) ? value.join(", ") : null;
  }

  [Symbol.iterator](): Iterator<[string, string]> {
    return Object.keys(this.raw).map((name): [string, string] => [name, this.get(name) ?? ""])
      .values();
  }
}
