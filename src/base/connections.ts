import { type Dispatcher, Pool } from "undici";

/**
 * The connections to one origin. Each carries one request at a time, and there is no limit on
 * their number, so a request never waits behind another and a silent connection fails only its own.
 */
export function openConnections(
  origin: string,
  _env: Record<string, string | undefined>,
): Dispatcher {
  // Callers set their own time limits.
  return new Pool(origin, { allowH2: false, headersTimeout: 0, bodyTimeout: 0 });
}
