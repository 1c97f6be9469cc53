import type { Tokens } from "../rules/tokens.ts";
import type { Context } from "../base/context.ts";
import type { Config } from "../config.ts";
import type { JobEvents } from "../observe/job_events.ts";
import type { Outbox } from "../events/outbox.ts";
import type { Poller } from "../observe/poller.ts";
import type { Tracker } from "../observe/tracker.ts";
import type { WaitReasons } from "../send/wait_reasons.ts";
import type { Spend } from "../spend/spend.ts";
import type { Reconciler } from "../observe/reconciler.ts";
import type { Stats } from "../records/stats.ts";
import type { SubmitService } from "../intake/service.ts";
import type { Batches } from "../records/batches.ts";
import type { BulkService } from "../bulk/bulk.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { RateLimiter } from "../send/rate_limiter.ts";
import type { JobReader } from "../sume/job_reader.ts";
import type { Relay } from "../sume/relay.ts";

/** The parts of a running sidecar that the app is made of. */
export interface Core extends Context {
  config: Config;
  tokens: Tokens;
  records: SubmitRepository;
  submits: SubmitService;
  bulk: BulkService;
  batches: Batches;
  jobs: JobReader;
  limiter: RateLimiter;
  waits: WaitReasons;
  relay: Relay;
  poller: Poller;
  tracker: Tracker;
  jobEvents: JobEvents;
  outbox: Outbox;
  stats: Stats;
  spend: Spend;
  reconciler: Reconciler;
}
