import { assert, BODY, PAID_PATH, until } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

const RUNS = { path: "/v1/formats/promo/runs" };

Deno.test("a repeated key replays its job, with the status that the settings choose", async () => {
  for (const replayStatus of [200, 202] as const) {
    const { sume, create } = virtualSume({ replayStatus });
    const first = await create("k");
    const second = await create("k");
    assert.deepEqual([first.status, first.json.data.idempotency_hit], [202, false]);
    assert.deepEqual([second.status, second.json.data.idempotency_hit], [replayStatus, true]);
    assert.equal(second.json.data.job.id, first.json.data.job.id);
    assert.deepEqual([sume.sends({ key: "k" }).length, sume.charges("k").length], [2, 1]);
  }
});

Deno.test("every request with no key is charged", async () => {
  const { sume, post } = virtualSume();
  await post(PAID_PATH, BODY);
  await post(PAID_PATH, BODY);
  assert.equal(sume.charges().length, 2);
});

Deno.test("a key that is empty, too long or not ASCII is refused", async () => {
  const { sume, create } = virtualSume();
  for (const key of ["", "k".repeat(256), "ü"]) assert.equal((await create(key)).status, 400);
  assert.equal((await create("k".repeat(255))).status, 202);
  assert.equal(sume.charges().length, 1);
});

Deno.test("another payload or path under a key is a conflict that names the owner", async () => {
  const { create } = virtualSume();
  const { id } = (await create("k")).json.data.job;
  for (const answer of [await create("k", {}), await create("k", BODY, { path: "/v1/images" })]) {
    assert.equal(answer.status, 409);
    assert.equal(answer.json.error.details.job_id, id);
    assert.equal(answer.json.error.request_id, answer.headers.get("x-sume-request-id"));
  }
});

Deno.test("payloads compare as JSON values in which every digit counts, or as bytes", async () => {
  const pairs = [
    ['{"a":1,"b":"ü"}', '{ "b": "\\u00fc", "a": 1.0 }', 200],
    ['{"a":1200}', '{"a":1.2E3}', 200],
    ['{"a":-0.50}', '{"a":-5e-1}', 200],
    ['{"a":18014398509481984}', '{"a":18014398509481985}', 409],
    ['{"a":1e400}', '{"a":null}', 409],
    ['{"a":1}', '{"a":"1e0"}', 409],
    ['{"a":[1,2]}', '{"a":[2,1]}', 409],
    ['{"__proto__":1}', '{"__proto__":2}', 409],
  ] as const;
  for (const comparison of ["json", "bytes"] as const) {
    for (const [first, second, status] of pairs) {
      const { create } = virtualSume({ comparison });
      await create("k", first);
      assert.equal(
        (await create("k", second)).status,
        comparison === "json" ? status : 409,
        second,
      );
    }
  }
});

Deno.test("a receipt echoes numbers as they were written", async () => {
  const input = '{"seed":18014398509481985,"huge":1e400,"one":1.0}';
  assert((await virtualSume().create("k", input)).text.includes(`"input":${input}`));
});

Deno.test("a key that has expired or been forgotten is charged again", async () => {
  const { sume, create, pass } = virtualSume({ keyTtlMs: 1000 });
  await create("k");
  await pass(999);
  assert.equal((await create("k")).status, 200);
  await pass(1);
  assert.equal((await create("k")).status, 202);
  sume.forgetKeys();
  assert.equal((await create("k")).status, 202);
  assert.equal(sume.charges("k").length, 3);
});

Deno.test("a key belongs to the workspace or to one API key", async () => {
  for (const [keyScope, charges] of [["workspace", 1], ["api_key", 2]] as const) {
    const { sume, create } = virtualSume({ keyScope });
    await create("k");
    await create("k", BODY, { headers: { "x-api-key": "b" } });
    assert.equal(sume.charges("k").length, charges);
  }
});

Deno.test("a concurrent duplicate gets the chosen answer and never a second job", async () => {
  const answers = { replay: [200, true], wait: [200, true], unmarked: [202, false], busy: [409] };
  for (const concurrentDuplicate of ["replay", "wait", "unmarked", "busy"] as const) {
    const { sume, create, pass } = virtualSume({ concurrentDuplicate });
    sume.addFaults({ kind: "hold", when: "after" });
    const first = create("k");
    await until(() => sume.held);
    const second = create("k");
    await pass(10);
    assert.equal(sume.sends()[1].answer === null, concurrentDuplicate === "wait");
    sume.release();
    await first;
    const [status, hit] = answers[concurrentDuplicate];
    assert.equal((await second).status, status);
    assert.equal((await second).json.data?.idempotency_hit, hit);
    assert.equal((await create("k")).status, 200);
    assert.equal(sume.charges().length, 1);
  }
});

Deno.test("a 402 repeats after a top-up only where it spends the key", async () => {
  for (const [fundsRefusalSpendsKey, status] of [[true, 402], [false, 202]] as const) {
    const { sume, create } = virtualSume({ balanceUsd: 0, fundsRefusalSpendsKey });
    assert.equal((await create("k")).json.error.code, "insufficient_funds");
    sume.topUp(5);
    assert.equal((await create("k")).status, status);
    assert.equal((await create("other")).status, 202);
  }
});

Deno.test("a 400 repeats for a mended body only where it spends the key", async () => {
  for (const [badRequestSpendsKey, status] of [[true, 400], [false, 202]] as const) {
    const { create } = virtualSume({ badRequestSpendsKey });
    const router = { path: "/v1/image-router/generate" };
    assert.match((await create("k", { colour: 1 }, router)).json.error.message, /colour/);
    assert.equal((await create("k", BODY, router)).status, status);
  }
});

Deno.test("a run takes its key from the body, unless there is a header", async () => {
  const { sume, post, create } = virtualSume({ replayStatus: 202 });
  const body = { idempotency_key: "in-body" };
  assert.equal((await post(RUNS.path, body)).status, 202);
  assert.equal((await post(RUNS.path, body)).status, 200);
  await create("in-header", body, RUNS);
  assert.deepEqual(sume.charges().map(({ key }) => key), ["in-body", "in-header"]);
});

Deno.test("a replayed bulk key is a 202 with the old queue", async () => {
  const { sume, create } = virtualSume();
  const send = () => create("batch", { items: [{}, {}, {}] }, { path: "/v1/formats/p/bulk-runs" });
  const [first, second] = [await send(), await send()];
  assert.deepEqual([second.status, second.json.data.job.id], [202, first.json.data.job.id]);
  assert.deepEqual(sume.charges().map(({ usd }) => usd), [1.2]);
});
