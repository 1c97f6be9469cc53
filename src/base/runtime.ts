import type { HttpCall, HttpRequest } from "./http.ts";
import { createHttpClient } from "./http_client.ts";

/** Everything outside the process that the engine depends on, so that a test can hand in its own. */
export interface Runtime {
  /** Milliseconds since the Unix epoch. */
  now(): number;
  /** Milliseconds since an arbitrary moment. Unlike `now`, it never jumps. */
  monotonic(): number;
  /** A number in [0, 1). */
  random(): number;
  /** Calls `callback` once after `delayMs`, unless the returned function is called first. */
  timer(delayMs: number, callback: () => void): () => void;
  http(request: HttpRequest): HttpCall;
}

/** A longer delay overflows `setTimeout`, which then fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** The real clock and the real network. */
export const systemRuntime: Runtime = {
  now: Date.now,
  monotonic: () => performance.now(),
  random: Math.random,
  timer(delayMs: number, callback: () => void): () => void {
    const id = setTimeout(callback, Math.min(Math.max(Math.ceil(delayMs), 0), MAX_TIMER_MS));
    return () => clearTimeout(id);
  },
  http: createHttpClient(() => Deno.env.toObject()),
};

const LONG_STEP_BYTES = 2 * 1024 * 1024;
/** Time enough for a small submit's two commits and its send. */
const MAKE_WAY_MS = 4;

/** Lets other callers in between two long steps on a body of this size. */
export function makeWay(runtime: Runtime, size: number): Promise<void> | undefined {
  if (size > LONG_STEP_BYTES) return new Promise((resolve) => runtime.timer(MAKE_WAY_MS, resolve));
}

/** Settles as `work` does, or as `late` does once `delayMs` has passed. `work` carries on. */
export function within<T>(
  runtime: Runtime,
  delayMs: number,
  work: Promise<T>,
  late: () => T | Promise<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = runtime.timer(delayMs, () => resolve(late()));
    work.then((value) => (cancel(), resolve(value)), (error) => (cancel(), reject(error)));
  });
}
