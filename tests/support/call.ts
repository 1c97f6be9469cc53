import { isLoopback } from "../../src/simulator/is_loopback.ts";
import { assert } from "./assert.ts";

// deno-lint-ignore no-explicit-any
export type Json = any;

export interface Answer {
  status: number;
  headers: Headers;
  bytes: Uint8Array;
  text: string;
  /** Undefined where the body is not JSON. */
  json: Json;
}

export interface CallOptions {
  /** POST with a body and GET without one, unless set. */
  method?: string;
  headers?: Record<string, string>;
  /** Text, bytes and streams go as they are; anything else as JSON. */
  body?: unknown;
  signal?: AbortSignal;
}

/** Makes exactly one HTTP call, on loopback, and reads its whole answer. */
export async function call(url: string, options: CallOptions = {}): Promise<Answer> {
  assert(isLoopback(url), `Tests call loopback only, not ${url}`);
  const { body, signal, method = body === undefined ? "GET" : "POST" } = options;
  const headers = new Headers(options.headers);
  if (body !== undefined && !headers.has("content-type")) {
    headers.set("content-type", "application/json");
  }
  return readAnswer(
    await fetch(url, { method, headers, body: toBody(body), signal, redirect: "manual" }),
  );
}

export async function readAnswer(response: Response): Promise<Answer> {
  const { status, headers } = response;
  const bytes = await response.bytes();
  const text = new TextDecoder().decode(bytes);
  const isJson = text !== "" && /json\b/.test(headers.get("content-type") ?? "");
  return { status, headers, bytes, text, json: isJson ? JSON.parse(text) : undefined };
}

export function jsonText(body: unknown): string {
  return typeof body === "string" ? body : JSON.stringify(body);
}

// Deno's fetch repeats a POST by itself when a pooled connection dies, unless the body is a Blob.
function toBody(body: unknown): BodyInit | undefined {
  if (body === undefined || body instanceof ReadableStream) return body;
  return new Blob([body instanceof Uint8Array ? body as Uint8Array<ArrayBuffer> : jsonText(body)]);
}
