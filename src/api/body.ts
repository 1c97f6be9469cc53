import { Semaphore } from "../base/semaphore.ts";
import { invalid, type Refusal, refuse } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { makeWay, type Runtime, within } from "../base/runtime.ts";
import { type Bytes, concat } from "../base/text.ts";

/** What a port's bodies are read with. `bodyMemory` counts their bytes until they are stored. */
interface Reading {
  runtime: Runtime;
  bodyMemory: Semaphore;
}

/** The first bytes of every body in this process, while they arrive and wait for their turn. */
const arriving = new Semaphore(LIMITS.arrivingBytes);
/** A body that could wait counts this many times over, so that only a few are handled at once. */
const WAITING_WEIGHT = 4;

/**
 * Reads a request's body, and keeps it counted against the limits on memory until `use` ends.
 * When there is no room, a body of modest size waits for its turn, and a larger one is refused.
 */
export async function withBody<T>(
  reading: Reading,
  request: Request,
  maxBytes: number,
  use: (bytes: Bytes) => T | Promise<T>,
): Promise<T> {
  const { runtime } = reading;
  const declared = Number(request.headers.get("content-length") ?? NaN);
  if (declared > maxBytes) throw tooLarge(maxBytes);
  if (declared <= LIMITS.uncountedBytes) return use(await inTime(runtime, request.bytes()));

  const room = new Room(reading);
  try {
    const bytes = declared <= LIMITS.smallBodyBytes && room.growTo(declared)
      ? await inTime(runtime, request.bytes())
      : await readCounting(chunksOf(runtime, request), room, maxBytes);
    await room.waitForTurn();
    await makeWay(runtime, bytes.length);
    return await use(bytes);
  } finally {
    room.leave();
  }
}

/** Bytes count as they arrive, so that a stalled caller cannot hold room by only declaring a size. */
async function readCounting(
  body: AsyncIterable<Uint8Array>,
  room: Room,
  maxBytes: number,
): Promise<Bytes> {
  let chunks: Uint8Array[] | null = [];
  let size = 0;
  for await (const chunk of body) {
    if ((size += chunk.length) > maxBytes) throw tooLarge(maxBytes);
    if (chunks && room.growTo(size)) chunks.push(chunk);
    else {
      // A refused body is still read to its end, or the caller could see a reset and not the answer.
      chunks = null;
      room.leave();
    }
  }
  if (!chunks) throw crowded();
  return concat(chunks.splice(0));
}

/** The memory that one body holds: first in `arriving`, and then in `bodyMemory`. */
class Room {
  #inArriving = 0;
  #inMemory = 0;

  constructor(private readonly reading: Reading) {}

  /** Takes room for a body that has reached this size, if there is room now. */
  growTo(size: number): boolean {
    if (size <= LIMITS.uncountedBytes) return true;
    if (size <= LIMITS.waitingBodyBytes) {
      if (!arriving.tryTake(size - this.#inArriving)) return false;
      this.#inArriving = size;
    } else {
      if (!this.reading.bodyMemory.tryTake(size - this.#inMemory)) return false;
      this.#enterMemory(size);
    }
    return true;
  }

  async waitForTurn(): Promise<void> {
    if (this.#inArriving === 0) return;
    const { runtime, bodyMemory } = this.reading;
    const amount = this.#inArriving * WAITING_WEIGHT;
    const turn = bodyMemory.take(amount);
    await within(runtime, LIMITS.bodySilenceMs, turn, () => {
      turn.then(() => bodyMemory.give(amount));
      return Promise.reject(crowded());
    });
    this.#enterMemory(amount);
  }

  leave(): void {
    this.reading.bodyMemory.give(this.#inMemory);
    this.#enterMemory(0);
  }

  #enterMemory(amount: number): void {
    arriving.give(this.#inArriving);
    [this.#inArriving, this.#inMemory] = [0, amount];
  }
}

function crowded(): Refusal {
  const message = "Too many bodies are in memory. This call sent nothing; repeat it shortly.";
  return refuse("overloaded", message);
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
