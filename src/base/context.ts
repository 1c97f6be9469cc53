import type { Lifetime } from "./lifetime.ts";
import type { Log } from "./log.ts";
import type { Runtime } from "./runtime.ts";

/** What every long-lived part is handed. */
export interface Context {
  runtime: Runtime;
  log: Log;
  lifetime: Lifetime;
}
