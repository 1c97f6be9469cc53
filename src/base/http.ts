// The sidecar's own interface for outgoing HTTP. It has no Request, Response or Headers objects,
// because making them would cost more than the rest of a send.

export interface HttpRequest {
  origin: string;
  /** Begins with a slash, and includes the query. */
  path: string;
  method: string;
  /** The names are in lower case. A streamed body is chunked unless `content-length` is here. */
  headers: Record<string, string>;
  body?: Uint8Array | AsyncIterable<Uint8Array> | null;
  /** Asked once a connection is ready, just before the first byte is written. */
  mayLeave?: () => boolean;
}

/** The headers of an answer. Names are asked for, and listed, in lower case. */
export interface ReplyHeaders extends Iterable<[string, string]> {
  get(name: string): string | null;
}

export interface HttpResponse {
  status: number;
  /** These describe the decoded body: `content-length` is there only if it is that body's length. */
  headers: ReplyHeaders;
  /** Must be read to its end, or left with `return`, which closes the connection. */
  body: AsyncIterable<Uint8Array>;
}

/** One request, which is written at most once. A redirect is an answer like any other. */
export interface HttpCall {
  /** Resolves when the head has arrived. */
  response: Promise<HttpResponse>;
  /**
   * Gives up on a call that takes too long: `response`, or the rest of its body, fails with
   * `reason`. Later calls to that origin use new connections.
   */
  abort(reason: Error): void;
}

/** Proof that no byte of a request was written. After any other error, it may have arrived. */
export class NotSent extends Error {}
