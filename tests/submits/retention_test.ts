import { assert, type Json } from "../support/mod.ts";
import { keysOf, MINUTE, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";

const SHORT = { env: { ONCE_RETENTION: "10m" }, sume: { pollSeconds: 50 } };
const withPrompt = (prompt: string) => ({ body: { prompt } });

async function storeHolds(rig: VirtualRig, text: string): Promise<boolean> {
  const entries = await rig.clock.during(Array.fromAsync(rig.kv.list<Json>({ prefix: [] })));
  return entries.some(({ value }) =>
    (value instanceof Uint8Array ? new TextDecoder().decode(value) : value).includes(text)
  );
}

virtualTest("retention drops the bodies of settled submits, and of no others", async (rig) => {
  rig.sume.addFaults(
    { kind: "error", code: "invalid_request", key: "rejected", details: { got: "old-prompt" } },
    { kind: "error", code: "internal_error", retryable: false, key: "parked" },
    { kind: "error", code: "provider_capacity_exceeded", retryAfter: 3000, key: "withdrawn" },
    { kind: "error", code: "provider_capacity_exceeded", retryAfter: 3000, key: "queued" },
  );
  const settled = [...keysOf("k", 250), "rejected", "withdrawn"];
  await Promise.all(settled.map((key) => rig.submit(key, withPrompt("old-prompt"))));
  await rig.submit("large", withPrompt("old-prompt".repeat(50_000)));
  await rig.submit("parked", withPrompt("parked-prompt"));
  await rig.submit("queued", withPrompt("queued-prompt"), "respond-async");
  await rig.clock.sleep(9 * MINUTE);
  assert((await rig.show("k-0")).receipt);
  await rig.submit("young", withPrompt("young-prompt"));

  await rig.restart();
  await rig.clock.sleep(3 * MINUTE);
  assert(!await storeHolds(rig, "old-prompt"));
  for (const key of ["parked", "queued", "young"]) assert(await storeHolds(rig, `${key}-prompt`));
  await rig.clock.sleep(10 * MINUTE);
  assert(!await storeHolds(rig, "young-prompt"));
}, SHORT);

virtualTest("after retention a new attempt needs its body again", async (rig) => {
  const { json } = await rig.submit("k");
  rig.sume.finishJob(json.job.id, "failed");
  await rig.clock.sleep(12 * MINUTE);
  const bare = await rig.call("/submits", { key: "k", attempt: 2 });
  assert.deepEqual([bare.status, bare.json.error.details.field], [400, "body"]);
  assert.equal((await rig.submit("k", { attempt: 2 })).json.idempotency_key, "k:attempt-2");

  await rig.clock.sleep(12 * MINUTE);
  assert.partialDeepStrictEqual((await rig.submit("k")).json, { attempt: 2, receipt: null });
  assert.equal(rig.sends().length, 2);
}, SHORT);

virtualTest(
  "a job's result that is first read after retention is not kept for good",
  async (rig) => {
    const { json } = await rig.submit("k");
    await rig.clock.sleep(12 * MINUTE);
    rig.sume.finishJob(json.job.id);
    await rig.clock.sleep(MINUTE);
    const late = await rig.show("k");
    assert.equal(late.job.artifacts.length, 1);
    assert.equal(late.updated_at, json.updated_at);
    await rig.clock.sleep(12 * MINUTE);
    assert(!await storeHolds(rig, "files/download"));
  },
  SHORT,
);
