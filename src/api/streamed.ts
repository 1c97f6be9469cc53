// Answers that are written as they become known.
import { toBytes } from "../base/text.ts";

export const JSON_LINES_TYPE = "application/jsonl";

export function jsonLine(value: unknown): string {
  return `${JSON.stringify(value)}\n`;
}

/** A body that takes each next part only when the caller has read the one before. */
export function streamOf(parts: AsyncIterable<string>): ReadableStream<Uint8Array> {
  return ReadableStream.from(async function* (): AsyncGenerator<Uint8Array> {
    for await (const part of parts) yield toBytes(part);
  }());
}
