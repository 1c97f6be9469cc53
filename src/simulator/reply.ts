import { gzipSync } from "node:zlib";

/** An answer that a fault can still change before it becomes a `Response`. */
export interface Reply {
  status: number;
  headers?: Record<string, string>;
  json?: Record<string, unknown>;
  /** Sent as it is, where there is no `json`. */
  body?: string | ReadableStream<Uint8Array>;
  /** Sume's error code. */
  code?: string;
  /** Something in front of Sume answered, so none of Sume's headers are added. */
  foreign?: boolean;
}

/** What `Simulator.fetch` throws, or fails a body with, where Sume would drop the connection. */
export class ConnectionReset extends TypeError {
  override name = "ConnectionReset";
  /** How long the port refuses connections afterwards: 0 for not at all, or `Infinity`. */
  readonly closePortMs: number;

  constructor(closePortMs = 0) {
    super("Connection reset by peer");
    this.closePortMs = closePortMs;
  }
}

export function dataReply(data: Record<string, unknown>, status = 200): Reply {
  return { status, json: { data } };
}

interface Framing {
  gzip: boolean;
  /** Sends half of the body, and then fails the stream when this promise rejects. */
  breakOff?: () => Promise<never>;
}

export function toResponse(reply: Reply, { gzip, breakOff }: Framing): Response {
  const { status } = reply;
  const headers = new Headers(reply.headers);
  if (!reply.json) return new Response(reply.body, { status, headers });

  const plain = new TextEncoder().encode(JSON.stringify(reply.json));
  const bytes = gzip ? new Uint8Array(gzipSync(plain)) : plain;
  if (gzip) headers.set("content-encoding", "gzip");
  headers.set("content-type", "application/json");
  headers.set("content-length", String(bytes.length));
  if (!breakOff) return new Response(bytes, { status, headers });

  // With no read-ahead, the failure cannot overtake the half that was sent.
  const half = new ReadableStream<Uint8Array>({
    start: (controller): void => controller.enqueue(bytes.subarray(0, bytes.length >> 1)),
    pull: breakOff,
  }, { highWaterMark: 0 });
  return new Response(half, { status, headers });
}
