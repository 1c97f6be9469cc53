import type { Budget } from "../base/budget.ts";
import type { Context } from "../base/context.ts";
import type { Config } from "../config.ts";
import type { Outbox } from "../jobs/outbox.ts";
import type { Poller } from "../jobs/poller.ts";
import type { Tracker } from "../jobs/tracker.ts";
import type { Activity } from "../submits/activity.ts";
import type { Engine } from "../submits/engine.ts";
import type { Operator } from "../submits/operator.ts";
import type { Records } from "../submits/records.ts";
import type { Gate } from "../sume/gate.ts";
import type { Relay } from "../sume/relay.ts";

/** The parts of a running sidecar that routes may use. */
export interface Services extends Context {
  config: Config;
  records: Records;
  engine: Engine;
  operator: Operator;
  gate: Gate;
  relay: Relay;
  poller: Poller;
  tracker: Tracker;
  outbox: Outbox | undefined;
  activity: Activity;
  /** Bytes of large bodies held for callers. */
  intake: Budget;
}
