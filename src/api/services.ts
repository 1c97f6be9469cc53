import type { Tokens } from "../access/tokens.ts";
import type { Semaphore } from "../base/semaphore.ts";
import type { Context } from "../base/context.ts";
import type { Config } from "../config.ts";
import type { Outbox } from "../jobs/outbox.ts";
import type { Poller } from "../jobs/poller.ts";
import type { Tracker } from "../jobs/tracker.ts";
import type { Spend } from "../spend/spend.ts";
import type { Stats } from "../submits/stats.ts";
import type { Engine } from "../submits/engine.ts";
import type { Operator } from "../submits/operator.ts";
import type { SubmitRepository } from "../submits/repository.ts";
import type { RateLimiter } from "../scheduler/rate_limiter.ts";
import type { Relay } from "../sume/relay.ts";

/** The parts of a running sidecar that routes may use. */
export interface Services extends Context {
  config: Config;
  tokens: Tokens;
  records: SubmitRepository;
  engine: Engine;
  operator: Operator;
  limiter: RateLimiter;
  relay: Relay;
  poller: Poller;
  tracker: Tracker;
  outbox: Outbox | undefined;
  stats: Stats;
  spend: Spend;
  /** Bytes of large bodies held for callers. */
  intake: Semaphore;
}
