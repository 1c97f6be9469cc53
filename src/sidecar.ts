import { createApi, type Handler } from "./api/app.ts";
import { createWebhookApp } from "./api/webhooks/webhook_app.ts";
import { createApp } from "./app.ts";
import { Clock } from "./base/clock.ts";
import { sha256 } from "./base/crypto.ts";
import type { Log } from "./base/log.ts";
import type { Runtime } from "./base/runtime.ts";
import { TaskGroup } from "./base/task_group.ts";
import { BulkService } from "./bulk/bulk.ts";
import type { Config } from "./config.ts";
import { addDashboard } from "./dashboard/routes.ts";
import { Outbox } from "./events/outbox.ts";
import { SubmitService } from "./intake/service.ts";
import { DECISIONS, type Decisions } from "./model/decisions.ts";
import type { Present } from "./model/key_window.ts";
import { STATES } from "./model/submit.ts";
import { CatchUp } from "./observe/catch_up.ts";
import { JobEvents } from "./observe/job_events.ts";
import { keepLookingUp } from "./observe/look_ups.ts";
import { Observer } from "./observe/observer.ts";
import { Poller } from "./observe/poller.ts";
import { Reconciler } from "./observe/reconciler.ts";
import { Scan } from "./observe/scan.ts";
import { Tracker } from "./observe/tracker.ts";
import { Batches } from "./records/batches.ts";
import { ContentIndex } from "./records/content_index.ts";
import { FoundJobs } from "./records/found_jobs.ts";
import { SubmitRepository } from "./records/repository.ts";
import { startRetention } from "./records/retention.ts";
import { Stats } from "./records/stats.ts";
import { Holds } from "./rules/holds.ts";
import { Pauses } from "./rules/pauses.ts";
import { Stops } from "./rules/stops.ts";
import { Tokens } from "./rules/tokens.ts";
import { watchAccount } from "./send/account_watch.ts";
import { Backlog } from "./send/backlog.ts";
import { Callers } from "./send/callers.ts";
import { Capacity } from "./send/capacity.ts";
import { RateLimiter } from "./send/rate_limiter.ts";
import { Workers } from "./send/workers.ts";
import { Spend } from "./spend/spend.ts";
import { warnIfKeyChanged } from "./store/key_change.ts";
import type { Kv } from "./store/open_kv.ts";
import { Payloads } from "./store/payloads.ts";
import { Store } from "./store/store.ts";
import { Client } from "./sume/client.ts";
import { JobReader } from "./sume/job_reader.ts";
import { Relay } from "./sume/relay.ts";

/** What a sidecar stands on. Nothing below this file reaches past these. */
export interface SidecarDeps {
  runtime: Runtime;
  log: Log;
  kv: Kv;
  /** Whether other sidecars may use the same KV. */
  shared: boolean;
  decisions?: Decisions;
}

/** A sidecar without its sockets. */
export interface Sidecar {
  api: Handler;
  webhooks: Handler | undefined;
  countRecords(): number;
  /** Takes up the stored work. Until then nothing is sent unless a caller asks. */
  start(): void;
  /** Takes no more work, and resolves when the sends under way have been stored. */
  stop(): Promise<void>;
}

/** Enough of a hash to notice a new Sume key, and too little to test guesses against. */
const CREDENTIAL_MARK_CHARS = 8;

export async function createSidecar(
  config: Config,
  { runtime: machine, log, kv, shared, decisions = DECISIONS }: SidecarDeps,
): Promise<Sidecar> {
  const clock = new Clock(machine);
  const runtime = { ...machine, now: clock.now };
  const tasks = new TaskGroup(runtime, log);
  const context = { runtime, clock, log, tasks };

  const store = await Store.open(context, kv, { shared, upstream: config.upstream });
  const older = store.migration && await import("./records/older_formats/migrate.ts");
  await older?.beginMigration(store, kv);
  const holds = new Holds(runtime);
  const payloads = new Payloads(store);
  const { eventsUrl: url, eventsSecret: secret } = config;
  const outbox = new Outbox(
    store,
    payloads,
    holds,
    url === undefined ? undefined : { url, secret },
  );

  const pauses = await Pauses.open(
    store,
    sha256(store.salt, config.apiKey).slice(0, CREDENTIAL_MARK_CHARS),
  );
  const limiter = new RateLimiter(context, pauses);
  const client = new Client(context, config);
  const relay = new Relay(context, client, limiter);
  const jobs = new JobReader(relay);
  limiter.start();

  const addEvent = outbox.addIfWanted;
  const spend = await Spend.open(context, { store, relay, holds, config, addEvent });
  const records = new SubmitRepository({ store, payloads, spend, events: outbox });
  await older?.migrate({ records, spend, config, kv });
  const catchUp = await CatchUp.open(context, { store, limiter }, config.keyWindowMs);
  const stops = await Stops.open(store);
  const stats = new Stats(context, records);
  const { maySend, match } = decisions;
  const present = (): Present => {
    const sumeNow = clock.sumeNow();
    return {
      owner: store.owner,
      at: clock.now(),
      monotonic: Math.floor(runtime.monotonic()),
      sumeAt: sumeNow === null ? null : Math.floor(sumeNow),
      credential: pauses.credential,
      latest: clock.latest(),
      hasHeardSume: clock.hasHeardSume,
      keyWindowMs: config.keyWindowMs,
    };
  };

  const found = new FoundJobs(records, match, config.repeatWindowMs);
  const observer = new Observer(context, { records, found, spend, match });
  const scan = new Scan(context, { records, jobs, observer });
  const poller = new Poller(context, observer, jobs);
  const jobEvents = new JobEvents(context, records, outbox);
  const tracker = new Tracker(context, { records, poller, observer, jobEvents });
  const reconciler = new Reconciler(context, { scan, jobs, spend });

  const core = { records, spend, stops, stats, jobs, present, callers: new Callers() };
  const capacity = await Capacity.open(store, relay, holds, pauses.credential);
  const workers = new Workers(context, { ...core, client, limiter, capacity, scan, maySend });
  const backlog = new Backlog(context, { records, limiter, workers, spend, capacity, holds });
  const submits = new SubmitService(context, {
    ...core,
    workers,
    observer,
    match,
    poller,
    contents: await ContentIndex.open(records, config.repeatWindowMs),
    found,
    owesEvents: outbox.isOn,
    whyBehind: () => limiter.pauses.get("catch_up")?.cause,
  });
  const bulk = new BulkService({
    records,
    stops,
    service: submits,
    workers,
    events: outbox,
    isAccountPaused: () => pauses.get("account") !== undefined,
  });

  const tokens = await Tokens.open(context, store, {
    ownerHasToken: config.token !== undefined,
    isUnchecked: () => pauses.get("restored") !== undefined,
  });
  const app = createApp({
    ...context,
    config,
    tokens,
    records,
    submits,
    bulk,
    batches: new Batches(records),
    jobs,
    jobEvents,
    limiter,
    waits: backlog.waits,
    relay,
    poller,
    tracker,
    outbox,
    stats,
    spend,
    reconciler,
  });
  return {
    api: createApi(app, addDashboard),
    webhooks: config.webhookSecret ? createWebhookApp(app, config.webhookSecret) : undefined,
    countRecords: () => STATES.reduce((sum, state) => sum + store.count(state), 0),
    start(): void {
      tasks.track("noting the Sume key", warnIfKeyChanged(store, pauses.credential));
      for (const part of [workers, capacity, payloads, tracker, outbox, spend]) {
        part.start();
      }
      keepLookingUp(context, records, scan);
      bulk.start();
      watchAccount(context, limiter, relay);
      catchUp.start({ scan, hasTokens: () => tokens.size > 0 }, () => {
        backlog.start();
        startRetention(records, jobs, config.retentionMs);
      });
    },
    stop: () => tasks.stop().then(() => store.close()),
  };
}
