import type { Clock } from "./clock.ts";
import type { TaskGroup } from "./task_group.ts";
import type { Log } from "./log.ts";
import type { Runtime } from "./runtime.ts";

/** What every long-lived part is handed. */
export interface Context {
  /** Its `now` is that of `clock`. */
  runtime: Runtime;
  clock: Clock;
  log: Log;
  tasks: TaskGroup;
}
