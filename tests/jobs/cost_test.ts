import { assert, BODY, PAID_PATH } from "../support/mod.ts";
import { EVENTS_URL, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";

const sume = { jobMs: SECOND, captureRatio: 0.5 };

virtualTest("a run that is read at a route of its own gets its result and cost", async (rig) => {
  await rig.submit("k", { path: "/v1/formats/promo/runs" });
  await rig.clock.sleep(MINUTE);
  const { job, charges } = await rig.show("k");
  assert.equal(job.artifacts.length, 1);
  assert.partialDeepStrictEqual(charges, [{ state: "charged", usd: "0.20" }]);
}, { sume: { ...sume, runReadRoute: "format-runs" } });

virtualTest("a job that is adopted from a list with no costs gets its cost", async (rig) => {
  rig.sume.addFaults({ kind: "stall", when: "after" }, { kind: "error", code: "model_not_found" });
  await rig.handOver("k");
  await rig.clock.sleep(15 * MINUTE);
  assert.partialDeepStrictEqual((await rig.show("k")).charges, [{ state: "charged", usd: "0.20" }]);
}, { sume: { ...sume, listShowsCost: false, captureMs: 2 * MINUTE } });

virtualTest(
  "a job that held the key, and then turns out to be ours, has its event",
  async (rig) => {
    const headers = { "x-api-key": "a", "idempotency-key": "k" };
    const request = { method: "POST", headers, body: JSON.stringify(BODY) };
    await rig.clock.during(rig.sume.fetch(new Request(`http://127.0.0.1:1${PAID_PATH}`, request)));
    assert.equal((await rig.submit("k", { body: { prompt: "Another" } })).status, 409);
    await rig.clock.sleep(MINUTE);
    assert.equal((await rig.submit("k")).status, 200);
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(rig.events.map(({ json }) => json.job_id), [rig.sume.charges()[0].jobId]);
  },
  { sume, env: { ONCE_EVENTS_URL: EVENTS_URL } },
);
