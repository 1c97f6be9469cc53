import { DatabaseSync } from "node:sqlite";
import {
  API_KEY,
  assert,
  assertOneCharge,
  type Door,
  DOORS,
  type Json,
  Receiver,
  startRig,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";

const TOKEN = "tracing-test-token";
const [SERVER, CLIENT] = [2, 3];
const CALLER_SPAN = "00f067aa0ba902b7";

Deno.test("with OTEL_DENO=true", async (t) => {
  await using collector = new Receiver();
  await using app = new Receiver();
  await using rig = await startRig({
    sume: { jobMs: 0 },
    env: {
      ONCE_TOKEN: TOKEN,
      ONCE_EVENTS_URL: app.url,
      SUME_WEBHOOK_SECRET: WEBHOOK_SECRET,
      OTEL_DENO: "true",
      OTEL_EXPORTER_OTLP_ENDPOINT: new URL(collector.url).origin,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_BSP_SCHEDULE_DELAY: "50",
      OTEL_BLRP_SCHEDULE_DELAY: "50",
      OTEL_METRIC_EXPORT_INTERVAL: "500",
    },
  });
  const { sume, sidecar } = rig;
  const spansOf = (traceId: string): Json[] =>
    collector.received.flatMap(({ json }) => json?.resourceSpans ?? [])
      .flatMap(({ scopeSpans }) => scopeSpans).flatMap(({ spans }) => spans)
      .filter((span) => span.traceId === traceId);

  /** Submits inside a new trace, which must then hold the call, its sends, and nothing else. */
  const assertTraced = async (key: string, sends: number, door: Door = "submit API") => {
    const traceId = crypto.randomUUID().replaceAll("-", "");
    const headers = {
      traceparent: `00-${traceId}-${CALLER_SPAN}-01`,
      authorization: `Bearer ${TOKEN}`,
    };
    assertOneCharge(sume, key, await sidecar.ask(door, key, { headers, body: { prompt: key } }));
    await until(() => spansOf(traceId).length > sends);
    const { [SERVER]: [call, ...others], [CLIENT]: children } = Object.groupBy(
      spansOf(traceId),
      ({ kind }) => kind,
    ) as Json;
    assert.deepEqual([call.parentSpanId, others], [CALLER_SPAN, []]);
    assert.deepEqual(
      children.map((span: Json) => span.parentSpanId),
      Array(sends).fill(call.spanId),
    );
    assert.deepEqual(
      sume.sends({ key }).map(({ headers }) => headers.traceparent),
      children.map(({ spanId }: Json) => `00-${traceId}-${spanId}-01`),
    );
  };

  await t.step("the first call's trace also shows the read of Sume's time", async () => {
    const traceId = crypto.randomUUID().replaceAll("-", "");
    const headers = { traceparent: `00-${traceId}-${CALLER_SPAN}-01` };
    assertOneCharge(sume, "first", await sidecar.ask("proxy", "first", { headers }));
    await until(() => spansOf(traceId).length === 3);
    const calls = spansOf(traceId).filter(({ kind }) => kind === CLIENT);
    assert.deepEqual(calls.map(({ name }) => name), ["GET", "POST"]);
  });

  await t.step("a submit is one trace, from its caller to Sume, through either door", async () => {
    for (const door of DOORS) await assertTraced(door, 1, door);
  });

  await t.step("submits that share a commit each keep their own trace", async () => {
    const keys = Array.from({ length: 50 }, (_, index) => `burst-${index}`);
    await Promise.all(keys.map((key) => assertTraced(key, 1)));
    // Keys that were stored in one commit have one version in the store.
    const database = new DatabaseSync(sidecar.kvPath, { readOnly: true });
    const { commits } = database
      .prepare("SELECT count(DISTINCT version) AS commits FROM kv WHERE instr(k, ?)")
      .get(new TextEncoder().encode("burst-")) as Json;
    database.close();
    assert(commits > 0 && commits < keys.length, `${commits} commits`);
  });

  await t.step("resends stay in the trace, after a lost answer and after a pause", async () => {
    sume.addFaults(
      { kind: "reset", when: "after", key: "lost" },
      { kind: "error", code: "rate_limited", retryAfter: 1, key: "limited" },
    );
    await Promise.all([assertTraced("lost", 2), assertTraced("limited", 2)]);
  });

  await t.step("handed-over submits are sent in traces of their own", async () => {
    const traceId = "1".repeat(32);
    const headers = { traceparent: `00-${traceId}-${CALLER_SPAN}-01`, prefer: "respond-async" };
    const traceIds = new Set([traceId]);
    for (const key of ["handed-1", "handed-2"]) {
      await sidecar.submit({ key }, { headers });
      traceIds.add((await until(() => sume.sends({ key })[0])).headers.traceparent.split("-")[1]);
    }
    assert.equal(traceIds.size, 3);
  });

  await t.step("no span, log or metric holds a credential or a prompt", async () => {
    const body = { prompt: "A private prompt" };
    await sidecar.ask("proxy", "last", { body, headers: { "x-api-key": API_KEY } });
    await until(() => app.taken.some(({ json }) => json.submit?.key === "last"));
    const from = collector.received.length;
    await assertTraced("flush", 1);
    for (const path of ["/v1/logs", "/v1/metrics"]) {
      await until(() => collector.received.slice(from).some((sent) => sent.path === path));
    }
    const exported = collector.received.map(({ text }) => text).join();
    assert(exported.includes(app.url) && exported.includes(sume.url));
    for (const secret of [API_KEY, TOKEN, WEBHOOK_SECRET, body.prompt]) {
      assert(!exported.includes(secret), secret);
    }
  });
});
