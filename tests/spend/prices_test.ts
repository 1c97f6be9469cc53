import { assert } from "../support/mod.ts";
import { keysOf, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";
import { buy, ESTIMATE, handOver, MODELS, order, ROUTER, setBudget, spent } from "./books.ts";

const OPTIONS = { sume: { models: MODELS } };

virtualTest("a submit under no budget makes no estimate", async (rig) => {
  await setBudget(rig, "tenants/globex", { day_usd: 1 });
  await buy(rig, "a", { tenant: "acme" });
  await handOver(rig, "b");
  await rig.ended("b");
  assert.deepEqual(rig.sume.sends({ path: ESTIMATE }), []);
  assert.partialDeepStrictEqual(await spent(rig), [{ held_usd: "0.80", unpriced: 0 }]);
}, OPTIONS);

virtualTest(
  "the estimate gets the rest of the body as written, once for equal requests",
  async (rig) => {
    await setBudget(rig, "workspace", { day_usd: 100 });
    const body = '{"seed":12345678901234567890,"model":"clip","prompt":"A kite"}';
    await Promise.all(
      keysOf("same", 5).map((key) => rig.call(ROUTER, body, { "idempotency-key": key })),
    );
    assert.deepEqual(
      rig.sume.sends({ path: ESTIMATE }).map(({ bodyText }) => bodyText),
      ['{"model":"clip","input":{"seed":12345678901234567890,"prompt":"A kite"}}'],
    );
    assert.equal(rig.sends().length, 5);
  },
  OPTIONS,
);

virtualTest("max_spend_usd stops what costs more, at both doors", async (rig) => {
  const proxied = (limit: string) =>
    rig.call(ROUTER, order("b").body, { "idempotency-key": "b", "once-max-spend-usd": limit });
  for (
    const { status, json } of [await buy(rig, "a", { max_spend_usd: 0.39 }), await proxied("0.39")]
  ) {
    assert.deepEqual([status, json.error.code], [422, "max_spend_exceeded"]);
    assert.match(json.error.message, /Set max_spend_usd to 0\.40/);
  }
  assert.equal(
    (await buy(rig, "a", { max_spend_usd: -1 })).json.error.details.field,
    "max_spend_usd",
  );
  assert.equal((await proxied("lots")).status, 400);
  assert.equal(rig.sends().length, 0);
  assert.equal((await buy(rig, "a", { max_spend_usd: "0.40" })).status, 200);
  assert.equal((await proxied("0.40")).status, 202);
}, OPTIONS);

virtualTest("an unknown price is refused, until the operator gives a figure", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: "2.50" });
  for (
    const { status, json } of [await rig.submit("no-model"), await buy(rig, "x", { model: "new" })]
  ) {
    assert.deepEqual([status, json.error.code, json.error.retryable], [
      422,
      "price_unknown",
      false,
    ]);
    assert.match(json.error.message, /ONCE_UNPRICED_USD/);
  }
  assert.equal(rig.sends().length, 0);
  await rig.restart({ ONCE_UNPRICED_USD: "2.00" });
  assert.equal((await rig.submit("no-model")).status, 200);
  // The hold of $0.40 has replaced the figure, so it fits once more, and then no longer.
  assert.equal((await rig.submit("second")).status, 200);
  assert.equal((await rig.submit("third")).json.error.details.requested_usd, "2.00");
}, OPTIONS);

virtualTest("a single run is priced by its own cap, and a bulk queue is not", async (rig) => {
  const priceAt = async (path: string) => {
    const body = { generation_spend_cap_usd: 12, model: "film" };
    return (await rig.submit("a", { path, body, dry_run: true, max_spend_usd: 500 })).json
      .price_usd;
  };
  assert.equal(await priceAt("/v1/formats/acme/promo/runs"), "12.00");
  assert.equal(await priceAt("/v1/formats/acme/promo/bulk-runs"), null);
  assert.equal(await priceAt(ROUTER), "5.00");
}, OPTIONS);

virtualTest("a dry run says what would happen, and stores nothing", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: "0.41" });
  await buy(rig, "paid");
  const would = async (key: string, model: string) => {
    const { status, json } = await buy(rig, key, { model, dry_run: true });
    assert.equal(status, 200);
    return [json.would, json.error?.code];
  };
  assert.deepEqual(await would("paid", "clip"), ["replay", undefined]);
  assert.deepEqual(await would("new", "clip"), ["refuse", "budget_exceeded"]);
  assert.deepEqual(await would("new", "icon"), ["send", undefined]);
  assert.equal((await buy(rig, "new", { model: "icon", dry_run: true })).json.price_usd, "0.004");
  assert.equal((await rig.call("/submits/new")).status, 404);
  assert.equal(rig.sends().length, 1);
}, OPTIONS);

const ESTIMATE_FAULTS = {
  "fails": { kind: "error", code: "internal_error" },
  "never answers": { kind: "stall" },
  "is a gateway's 404": { kind: "gateway", status: 404, format: "text" },
  "holds no amount": { kind: "answer", status: 200, body: '{"data":{}}' },
} as const;

for (const [name, fault] of Object.entries(ESTIMATE_FAULTS)) {
  virtualTest(
    `while the estimate ${name}, work under a budget waits, and other work goes`,
    async (rig) => {
      await setBudget(rig, "tenants/acme", { day_usd: 100 });
      rig.sume.addFaults({ ...fault, path: ESTIMATE, forMs: 3 * MINUTE });
      await handOver(rig, "handed", { tenant: "acme" });
      const { json } = await buy(rig, "waiting", { tenant: "acme" });
      assert.equal(json.error.retryable, true);
      const free = await buy(rig, "free");
      assert(free.status === 200 && free.tookMs < SECOND, `${free.status} in ${free.tookMs} ms`);
      assert.equal(rig.sends().length, 1);
      assert.equal((await rig.ended("handed")).state, "accepted");
      assert.equal((await buy(rig, "waiting", { tenant: "acme" })).status, 200);
    },
    { ...OPTIONS, env: { ONCE_UNPRICED_USD: "0.01" } },
  );
}

virtualTest("a slow estimate is waited for", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: 1 });
  rig.sume.addFaults({ kind: "delay", path: ESTIMATE, ms: 8 * SECOND });
  assert.equal((await buy(rig, "a")).status, 200);
}, OPTIONS);

virtualTest(
  "an estimate does not wait for the pause that its own submit is to probe",
  async (rig) => {
    await setBudget(rig, "workspace", { day_usd: 100 });
    rig.sume.addFaults({ kind: "error", code: "rate_limited", scope: "write", retryAfter: 120 });
    await buy(rig, "limited");
    await handOver(rig, "handed");
    await rig.clock.sleep(125 * SECOND);
    assert.equal((await rig.show("handed")).state, "accepted");

    rig.sume.addFaults({ kind: "error", code: "rate_limited", scope: "write", retryAfter: 120 });
    await buy(rig, "limited-again");
    await rig.clock.sleep(125 * SECOND);
    const { status, tookMs } = await buy(rig, "waiting");
    assert(status === 200 && tookMs < 2 * SECOND, `${status} in ${tookMs} ms`);
  },
  OPTIONS,
);

virtualTest("a backlog drains where estimates use up the same rate limit as sends", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: 100 });
  for (const key of keysOf("paced", 100)) await handOver(rig, key);
  await rig.clock.sleep(13 * MINUTE);
  assert.equal(rig.sume.charges().length, 100);
  assert(rig.sume.sends({ path: ESTIMATE }).length <= 110);
}, { sume: { models: MODELS, writeBudget: 20, jobMs: SECOND } });

virtualTest("estimates that never answer hold up no other tenant's backlog", async (rig) => {
  await setBudget(rig, "tenants/acme", { day_usd: 1000 });
  rig.sume.addFaults({ kind: "stall", path: ESTIMATE, times: "always" });
  for (const key of keysOf("priced", 300)) await handOver(rig, key, { tenant: "acme" });
  await rig.clock.sleep(MINUTE + 3 * SECOND);
  for (const key of keysOf("free", 50)) await handOver(rig, key);
  await rig.clock.sleep(5 * SECOND);
  assert.equal(rig.sume.charges().length, 50);
  assert((await buy(rig, "caller")).tookMs < SECOND);
}, OPTIONS);

virtualTest("a large backlog asks a failing estimate only now and then", async (rig) => {
  await setBudget(rig, "default", { day_usd: 1000 });
  rig.sume.configure({ jobMs: SECOND });
  rig.sume.addFaults({ kind: "error", code: "internal_error", path: ESTIMATE, forMs: 5 * MINUTE });
  for (const key of keysOf("priced", 200)) await handOver(rig, key, { tenant: key.slice(-1) });
  await rig.clock.sleep(4 * MINUTE);
  const asked = rig.sume.sends({ path: ESTIMATE }).length;
  assert(asked < 200, `${asked} estimates`);
  await rig.clock.sleep(90 * SECOND);
  assert.equal(rig.sume.charges().length, 200);
}, OPTIONS);
