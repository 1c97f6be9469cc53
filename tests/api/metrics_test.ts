import { assert, Receiver, type Sidecar, startRig, until } from "../support/mod.ts";

const ALERTS = new URL("../../docs/examples/alerts.yml", import.meta.url);

async function scrape(sidecar: Sidecar): Promise<Record<string, number>> {
  const { text, headers } = await sidecar.call("/metrics");
  assert.match(headers.get("content-type")!, /^text\/plain; version=0\.0\.4/);
  const samples = text.split("\n").filter((line) => line && !line.startsWith("#"));
  return Object.fromEntries(samples.map((line) => line.split(" ")).map(([k, n]) => [k, Number(n)]));
}

Deno.test("the metrics", async (t) => {
  await using app = new Receiver();
  app.respond = () => 500;
  await using rig = await startRig({ sume: { jobMs: null }, env: { ONCE_EVENTS_URL: app.url } });
  const { sume, sidecar } = rig;
  const first = await scrape(sidecar);
  const handOver = (key: string) =>
    sidecar.submit({ key, body: { prompt: key } }, { headers: { prefer: "respond-async" } });
  const ask = (key: string, prompt = key) => sidecar.ask("proxy", key, { body: { prompt } });
  /** Asserts that `act` moves these series by these amounts, and no others apart from times and money. */
  const assertMoves = async (act: () => Promise<unknown>, expected: Record<string, number>) => {
    const before = await scrape(sidecar);
    await act();
    const moves = Object.entries(await scrape(sidecar))
      .map(([name, value]) => [name, value - before[name]] as const)
      .filter(([name, move]) => move !== 0 && !/_seconds|^once_spend_usd/.test(name));
    assert.deepEqual(Object.fromEntries(moves), expected);
  };

  await t.step("all start at zero, and are named once_*", () => {
    assert.deepEqual(new Set(Object.values(first)), new Set([0]));
    for (const name of Object.keys(first)) assert.match(name, /^once_/);
  });

  await t.step("count calls by outcome and sends by verdict", async () => {
    sume.addFaults({ kind: "reset", when: "after", key: "a" }, {
      kind: "error",
      code: "invalid_request",
      key: "b",
    });
    await assertMoves(async () => {
      for (const key of ["a", "a", "a", "b"]) await ask(key);
      await ask("a", "Another prompt");
    }, {
      'once_submits_total{outcome="accepted"}': 1,
      'once_submits_total{outcome="replayed"}': 2,
      'once_submits_total{outcome="rejected"}': 1,
      'once_submits_total{outcome="conflict"}': 1,
      'once_sends_total{verdict="doubt"}': 1,
      'once_sends_total{verdict="accepted"}': 1,
      'once_sends_total{verdict="rejected"}': 1,
      'once_records{state="accepted"}': 1,
      'once_records{state="rejected"}': 1,
    });
  });

  await t.step("time every call and send", async () => {
    const metrics = await scrape(sidecar);
    assert.equal(metrics.once_submit_duration_seconds_count, 5);
    assert.equal(metrics.once_send_duration_seconds_count, sume.sends({ paid: true }).length);
    assert(metrics.once_submit_duration_seconds_sum > 0);
  });

  await t.step(
    "count a request that comes again under a fresh key",
    () =>
      assertMoves(() => ask("fresh", "a"), {
        "once_suspect_keys_total": 1,
        'once_submits_total{outcome="accepted"}': 1,
        'once_sends_total{verdict="accepted"}': 1,
        'once_records{state="accepted"}': 1,
      }),
  );

  await t.step("show a parked submit and its undelivered event", async () => {
    sume.addFaults({ kind: "reset" }, { kind: "error", code: "invalid_request" });
    await assertMoves(() => handOver("p").then(() => sidecar.untilState("p", "parked")), {
      'once_submits_total{outcome="handed_over"}': 1,
      'once_sends_total{verdict="doubt"}': 1,
      'once_sends_total{verdict="rejected"}': 1,
      'once_records{state="parked"}': 1,
      "once_parked": 1,
      "once_outbox_events": 1,
    });
  });

  await t.step("show a pause, and the backlog that ages behind it", async () => {
    sume.addFaults({ kind: "error", code: "rate_limited", scope: "write", retryAfter: 600 });
    const startedAt = Date.now();
    await assertMoves(() => ask("w").then(() => handOver("q")), {
      'once_submits_total{outcome="withdrawn"}': 1,
      'once_submits_total{outcome="handed_over"}': 1,
      'once_sends_total{verdict="rate_limited"}': 1,
      'once_records{state="withdrawn"}': 1,
      'once_records{state="queued"}': 1,
      'once_waiting{reason="pause"}': 1,
      'once_paused{scope="write"}': 1,
      "once_backlog": 1,
    });
    const age = await until(async () => (await scrape(sidecar)).once_backlog_oldest_age_seconds);
    assert(age > 0 && age <= (Date.now() - startedAt) / 1000);
  });

  await t.step("have gained no series from all this", async () => {
    assert.deepEqual(Object.keys(await scrape(sidecar)), Object.keys(first));
  });

  await t.step("include all that the example alerts use", async () => {
    const used = new Set((await Deno.readTextFile(ALERTS)).match(/\bonce_\w+(\{.*?\})?/g));
    assert(used.size >= 3);
    // A bare name stands for all of its series.
    const known = Object.keys(first).flatMap((series) => [series, series.split("{")[0]]);
    for (const name of used) assert(known.includes(name), name);
  });

  await t.step("keep what is stored across a SIGKILL", async () => {
    const stored = async () =>
      Object.entries(await scrape(sidecar)).filter(([name]) => !/_total|_seconds/.test(name));
    const before = await stored();
    await sidecar.restart();
    assert.deepEqual(await stored(), before);
  });
});
