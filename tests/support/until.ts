import { setTimeout as sleep } from "node:timers/promises";

/** Long enough for a busy machine; only a failing test waits it out. */
export const PATIENCE_MS = 30_000;

/** Polls until `condition` gives something truthy, and returns that. */
export async function until<T>(
  condition: () => T | Promise<T>,
  timeoutMs = PATIENCE_MS,
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = performance.now() + timeoutMs;
  for (let waitMs = 2;; waitMs = Math.min(waitMs * 1.5, 50)) {
    const value = await condition();
    if (value) return value as Exclude<NonNullable<T>, false>;
    if (performance.now() > deadline) throw new Error(`Not so after ${timeoutMs} ms: ${condition}`);
    await sleep(waitMs);
  }
}
