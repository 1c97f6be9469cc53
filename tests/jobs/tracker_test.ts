import { assert, assertEventNames } from "../support/mod.ts";
import { EVENTS_URL, keysOf, SECOND, virtualTest } from "../support/virtual_rig.ts";

/** Sume asks for so slow a poll that only a webhook can bring news in time. */
const WEBHOOKS = {
  env: { SUME_WEBHOOK_SECRET: "secret", ONCE_EVENTS_URL: EVENTS_URL },
  sume: {
    pollSeconds: 300,
    webhookSecrets: ["secret"],
    webhookUrl: "http://127.0.0.1:4/webhooks/sume",
  },
};

virtualTest("a webhook that comes during a poll is not answered by that poll", async (rig) => {
  rig.sume.addFaults({ kind: "hold", when: "after", method: "GET" });
  const { json } = await rig.submit("k");
  await rig.show("k");
  assert.equal(rig.sume.held, 1);
  rig.sume.finishJob(json.job.id);
  await rig.clock.sleep(100);
  rig.sume.release();
  await rig.clock.sleep(10 * SECOND);
  assert.deepEqual(rig.events.map(({ json }) => json.event), ["job.completed"]);
}, WEBHOOKS);

virtualTest(
  "each of a burst of webhooks is acted on, however long it waits its turn",
  async (rig) => {
    await rig.handOver(...keysOf("k", 100));
    await rig.clock.sleep(5 * SECOND);
    rig.sume.addFaults({ kind: "delay", ms: 200, method: "GET", times: "always" });
    for (const { jobId } of rig.sume.charges()) rig.sume.finishJob(jobId);
    await rig.clock.sleep(30 * SECOND);
    assert.equal(rig.events.length, 100);
  },
  WEBHOOKS,
);

virtualTest("a webhook settles a parked submit whose job it names", async (rig) => {
  rig.sume.addFaults(
    { kind: "error", code: "internal_error", retryable: false, when: "after" },
    { kind: "error", code: "insufficient_scope", path: "/v1/jobs" },
  );
  assert.equal((await rig.submit("k")).code, "submit_parked");
  const [{ jobId }] = rig.sume.charges();
  rig.sume.finishJob(jobId);
  await rig.clock.sleep(10 * SECOND);
  assert.equal(rig.events.length, 1);
  assertEventNames(rig.events[0].json.submit, "k");
  assert.partialDeepStrictEqual(await rig.show("k"), { state: "accepted", job: { id: jobId } });
}, WEBHOOKS);
