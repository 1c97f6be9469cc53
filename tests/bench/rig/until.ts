import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `look` gives something, and fails with `what` if that takes too long. */
export async function until<T>(
  what: string,
  look: () => Promise<T | false | undefined> | T | false | undefined,
  { everyMs = 20, seconds = 60 } = {},
): Promise<T> {
  const deadline = performance.now() + seconds * 1000;
  while (performance.now() < deadline) {
    const found = await look();
    if (found) return found;
    await sleep(everyMs);
  }
  throw new Error(`Waited ${seconds} s for ${what}.`);
}
