import { Budget } from "./base/budget.ts";
import { sha256 } from "./base/crypto.ts";
import { Lifetime } from "./base/lifetime.ts";
import { LIMITS } from "./base/limits.ts";
import type { Log } from "./base/log.ts";
import type { Runtime } from "./base/runtime.ts";
import type { Config } from "./config.ts";
import { addDashboard } from "./dashboard/routes.ts";
import { createApi, type Handler } from "./http/app.ts";
import type { Services } from "./http/services.ts";
import { createWebhookApp } from "./http/webhook_app.ts";
import { Outbox } from "./jobs/outbox.ts";
import { Poller } from "./jobs/poller.ts";
import { Tracker } from "./jobs/tracker.ts";
import { Payloads } from "./store/payloads.ts";
import { Store } from "./store/store.ts";
import { Activity } from "./submits/activity.ts";
import { Engine } from "./submits/engine.ts";
import { Operator } from "./submits/operator.ts";
import { Records } from "./submits/records.ts";
import { startRetention } from "./submits/retention.ts";
import { Client } from "./sume/client.ts";
import { Gate } from "./sume/gate.ts";
import { JobReader } from "./sume/job_reader.ts";
import { Pauses } from "./sume/pauses.ts";
import { Relay } from "./sume/relay.ts";
import type { Kv } from "./store/open_kv.ts";

/** What a sidecar stands on. Nothing below this file reaches past these. */
export interface Ground {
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
  /** Takes up the stored work. Until then nothing is sent unless a caller asks. */
  start(): void;
  /** Takes no more work, and resolves when the sends under way have been stored. */
  stop(): Promise<void>;
}

/** Enough of a hash to notice a new Sume key, and too little to test guesses against. */
const CREDENTIAL_MARK_CHARS = 8;

export async function createSidecar(
  config: Config,
  { runtime, log, kv, shared }: Ground,
): Promise<Sidecar> {
  const lifetime = new Lifetime(runtime, log);
  const context = { runtime, log, lifetime };

  const store = await Store.open(context, kv, { shared, upstream: config.upstream });
  const records = new Records(store, new Payloads(store));

  const pauses = new Pauses(
    store,
    sha256(store.salt, config.apiKey).slice(0, CREDENTIAL_MARK_CHARS),
  );
  const gate = new Gate(context, pauses);
  const client = new Client(runtime, config);
  const relay = new Relay(context, client, gate);
  const jobs = new JobReader(relay);
  await pauses.start();

  const engine = new Engine(context, {
    records,
    client,
    gate,
    jobs,
    keyWindowMs: config.keyWindowMs,
  });
  const operator = new Operator(context, engine, records, jobs);
  const activity = new Activity(context, records);
  engine.sender.onSend = (verdict, tookMs) => activity.sent(verdict, tookMs);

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

  const intake = new Budget(LIMITS.intakeBytes);
  const services: Services = {
    ...context,
    config,
    records,
    engine,
    operator,
    gate,
    relay,
    poller,
    tracker,
    outbox,
    activity,
    intake,
  };
  return {
    api: createApi(services, addDashboard),
    webhooks: config.webhookSecret ? createWebhookApp(services, config.webhookSecret) : undefined,
    start(): void {
      for (const part of [engine.drivers, records.payloads, tracker, outbox]) part?.start();
      startRetention(records, config.retentionMs);
    },
    stop: () => lifetime.stop().then(() => store.close()),
  };
}
