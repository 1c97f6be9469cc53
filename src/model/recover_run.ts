import { Refusal } from "../base/errors.ts";
import { type Run, runKey } from "./keys.ts";

/**
 * The ids from which a run's key was derived, or undefined if no ids give this key. The key of a
 * message, and that of a run with very long ids, is a hash from which nothing can be recovered.
 */
export function recoverRun(key: string): Run | undefined {
  const parts = key.split(":");
  if (parts.length !== 4) return undefined;
  try {
    const [tenant, order, format, version] = parts.map(decodeURIComponent);
    const run = { tenant, order, format, version };
    return runKey(run) === key ? run : undefined;
  } catch (error) {
    if (error instanceof URIError || error instanceof Refusal) return undefined;
    throw error;
  }
}
