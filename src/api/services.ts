import type { Tokens } from "../access/tokens.ts";
import type { Semaphore } from "../base/semaphore.ts";
import type { Context } from "../base/context.ts";
import type { Config } from "../config.ts";
import type { JobEvents } from "../jobs/job_events.ts";
import type { Outbox } from "../jobs/outbox.ts";
import type { Poller } from "../jobs/poller.ts";
import type { Tracker } from "../jobs/tracker.ts";
import type { WaitReasons } from "../scheduler/wait_reasons.ts";
import type { Spend } from "../spend/spend.ts";
import type { Reconciler } from "../jobs/reconciler.ts";
import type { Stats } from "../submits/stats.ts";
import type { SubmitService } from "../submits/service.ts";
import type { Batches } from "../submits/batches.ts";
import type { BulkService } from "../submits/bulk.ts";
import type { SubmitRepository } from "../submits/repository.ts";
import type { RateLimiter } from "../scheduler/rate_limiter.ts";
import type { JobReader } from "../sume/job_reader.ts";
import type { Relay } from "../sume/relay.ts";

/** The parts of a running sidecar that routes may use. */
export interface Services extends Context {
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
  /** Bytes of large bodies held for callers. */
  intake: Semaphore;
}
