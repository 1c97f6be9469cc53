import type { Semaphore } from "../base/semaphore.ts";
import { invalid, type Refusal, refuse } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { makeWay, type Runtime, within } from "../base/runtime.ts";
import { type Bytes, concat } from "../base/text.ts";

/** Reads a request's body, and keeps it counted against the memory limit until `use` ends. */
export async function withBody<T>(
  { runtime, intake }: { runtime: Runtime; intake: Semaphore },
  request: Request,
  maxBytes: number,
  use: (bytes: Bytes) => T | Promise<T>,
): Promise<T> {
  const declared = Number(request.headers.get("content-length") ?? NaN);
  if (declared > maxBytes) throw tooLarge(maxBytes);
  if (declared <= LIMITS.smallBodyBytes) return use(await inTime(runtime, request.bytes()));

  // Bytes count as they arrive, so that a stalled caller cannot hold room by only declaring a size.
  let [size, held, crowded] = [0, 0, false];
  try {
    const chunks: Uint8Array[] = [];
    for await (const value of chunksOf(runtime, request)) {
      if ((size += value.length) > maxBytes) throw tooLarge(maxBytes);
      // A refused body is still read to its end, or the caller could see a reset and not the answer.
      if (crowded) continue;
      chunks.push(value);
      if (size <= LIMITS.smallBodyBytes) continue;
      crowded = !intake.tryTake(size - held);
      if (crowded) {
        intake.give(held);
        chunks.length = 0;
      }
      held = crowded ? 0 : size;
    }
    if (crowded) {
      throw refuse(
        "overloaded",
        "Too many large bodies are in memory. This call sent nothing; repeat it shortly.",
      );
    }
    const bytes = concat(chunks.splice(0));
    await makeWay(runtime, size);
    return await use(bytes);
  } finally {
    intake.give(held);
  }
}

/** A request's body as it arrives. Throws a `Refusal` if the caller stalls or breaks off. */
export async function* chunksOf(runtime: Runtime, request: Request): AsyncGenerator<Uint8Array> {
  const reader = request.body?.getReader();
  while (reader) {
    const { value } = await inTime(runtime, reader.read());
    if (!value) return;
    yield value;
  }
}

export function tooLarge(maxBytes: number): Refusal {
  const message =
    `The body is over ${maxBytes} bytes. Upload a large file by itself, and send its URL.`;
  return refuse("payload_too_large", message);
}

/** One read of a body, which the caller may neither stall nor break off. */
function inTime<T>(runtime: Runtime, read: Promise<T>): Promise<T> {
  return within(runtime, LIMITS.bodySilenceMs, read.catch(brokenOff), stalled);
}

function brokenOff(): never {
  throw invalid("body", "was cut off before its end. Nothing was sent; send it again.");
}

function stalled(): Promise<never> {
  const message = `No more of the body came for ${LIMITS.bodySilenceMs / 1000} s. Send it again.`;
  return Promise.reject(refuse("request_timeout", message));
}
