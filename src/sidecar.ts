import { Tokens } from "./access/tokens.ts";
import { Semaphore } from "./base/semaphore.ts";
import { Clock } from "./base/clock.ts";
import { sha256 } from "./base/crypto.ts";
import { TaskGroup } from "./base/task_group.ts";
import { LIMITS } from "./base/limits.ts";
import type { Log } from "./base/log.ts";
import type { Runtime } from "./base/runtime.ts";
import type { Config } from "./config.ts";
import { addDashboard } from "./dashboard/routes.ts";
import { createApi, type Handler } from "./api/app.ts";
import type { Services } from "./api/services.ts";
import { createWebhookApp } from "./api/webhooks/webhook_app.ts";
import { Outbox } from "./jobs/outbox.ts";
import { Poller } from "./jobs/poller.ts";
import { Tracker } from "./jobs/tracker.ts";
import { warnIfKeyChanged } from "./store/key_change.ts";
import { Spend } from "./spend/spend.ts";
import { Payloads } from "./store/payloads.ts";
import { Store } from "./store/store.ts";
import { Stats } from "./submits/stats.ts";
import { Engine } from "./submits/engine.ts";
import { Operator } from "./submits/operator.ts";
import { SubmitRepository } from "./submits/repository.ts";
import { startRetention } from "./submits/retention.ts";
import { STATES } from "./submits/submit.ts";
import { Client } from "./sume/client.ts";
import { RateLimiter } from "./scheduler/rate_limiter.ts";
import { JobReader } from "./sume/job_reader.ts";
import { watchAccount } from "./scheduler/account_watch.ts";
import { Pauses } from "./scheduler/pauses.ts";
import { Relay } from "./sume/relay.ts";
import type { Kv } from "./store/open_kv.ts";

/** What a sidecar stands on. Nothing below this file reaches past these. */
export interface SidecarDeps {
  runtime: Runtime;
  log: Log;
  kv: Kv;
  /** Whether other sidecars may use the same KV. */
  shared: boolean;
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
  { runtime: machine, log, kv, shared }: SidecarDeps,
): Promise<Sidecar> {
  const clock = new Clock(machine);
  const runtime = { ...machine, now: clock.now };
  const tasks = new TaskGroup(runtime, log);
  const context = { runtime, clock, log, tasks };

  const store = await Store.open(context, kv, { shared, upstream: config.upstream });
  const records = new SubmitRepository(store, new Payloads(store));

  const pauses = new Pauses(
    store,
    sha256(store.salt, config.apiKey).slice(0, CREDENTIAL_MARK_CHARS),
  );
  const limiter = new RateLimiter(context, pauses);
  const client = new Client(context, config);
  const relay = new Relay(context, client, limiter);
  const jobs = new JobReader(relay);
  await limiter.start();

  const spend = await Spend.open(context, { store, relay, config, addEvent: undefined });

  const engine = new Engine(context, {
    records,
    client,
    limiter,
    jobs,
    keyWindowMs: config.keyWindowMs,
  });
  const operator = new Operator(context, engine, records, jobs);
  const stats = new Stats(context, records);
  engine.sender.onSend = (verdict, tookMs) => stats.sent(verdict, tookMs);

  const poller = new Poller(context, records, jobs);
  const outbox = config.eventsUrl === undefined
    ? undefined
    : new Outbox(records, { url: config.eventsUrl, secret: config.eventsSecret });
  const tracker = new Tracker(context, {
    records,
    poller,
    lookUp: engine.lookUp,
    operator,
    outbox,
  });

  const intake = new Semaphore(LIMITS.intakeBytes);
  const services: Services = {
    ...context,
    config,
    tokens: await Tokens.open(context, store, config.token !== undefined),
    records,
    engine,
    operator,
    limiter,
    relay,
    poller,
    tracker,
    outbox,
    stats,
    spend,
    intake,
  };
  return {
    api: createApi(services, addDashboard),
    webhooks: config.webhookSecret ? createWebhookApp(services, config.webhookSecret) : undefined,
    countRecords: () => STATES.reduce((sum, state) => sum + store.count(state), 0),
    start(): void {
      tasks.track("noting the Sume key", warnIfKeyChanged(store, pauses.credential));
      for (const part of [engine.workers, records.payloads, tracker, outbox, spend]) part?.start();
      watchAccount(context, limiter, relay);
      startRetention(records, config.retentionMs);
    },
    stop: () => tasks.stop().then(() => store.close()),
  };
}
