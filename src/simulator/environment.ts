/** All that the simulator takes from outside, so that a caller can run it in virtual time. */
export interface Environment {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Calls `callback` once after `ms`, and returns a function that cancels the call. */
  setTimer(callback: () => void, ms: number): () => void;
  /** A number from 0 up to, but not including, 1. */
  random(): number;
  /** Carries webhooks. */
  fetch(request: Request): Promise<Response>;
}

export const realEnvironment: Environment = {
  now: (): number => Date.now(),
  setTimer(callback: () => void, ms: number): () => void {
    const timer = setTimeout(callback, ms);
    return (): void => clearTimeout(timer);
  },
  random: Math.random,
  fetch: (request: Request): Promise<Response> => fetch(request),
};
