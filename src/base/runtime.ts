/** Everything outside the process that the engine depends on, so that a test can hand in its own. */
export interface Runtime {
  /** Milliseconds since the Unix epoch. */
  now(): number;
  /** A number in [0, 1). */
  random(): number;
  /** Calls `callback` once after `delayMs`, unless the returned function is called first. */
  timer(delayMs: number, callback: () => void): () => void;
  fetch(url: string, init: RequestInit): Promise<Response>;
}

/** A longer delay overflows `setTimeout`, which then fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemRuntime: Runtime = {
  now: Date.now,
  random: Math.random,
  timer(delayMs: number, callback: () => void): () => void {
    const id = setTimeout(callback, Math.min(Math.ceil(delayMs), MAX_TIMER_MS));
    return () => clearTimeout(id);
  },
  fetch: (url, init) => fetch(url, init),
};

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
