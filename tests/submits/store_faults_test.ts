import { assert } from "../support/assert.ts";
import { EVENTS_URL, SECOND, virtualTest } from "../support/virtual_rig.ts";

virtualTest("a caller gets its receipt though the store fails after Sume accepted", async (rig) => {
  rig.commitFault = { kind: "fails", writing: /"state":"accepted"/ };
  const { status, json } = await rig.submit("k");
  assert.equal(status, 200);
  assert.equal(rig.commitFault, null);
  assert.equal(json.receipt.data.job.id, rig.sume.charges("k")[0].jobId);
  assert.equal((await rig.ended("k")).job.id, json.job.id);
  assert.equal(rig.sends("k").length, 1);
});

virtualTest("a new attempt never gets the last one's unconfirmed receipt", async (rig) => {
  rig.commitFault = { kind: "unconfirmed", writing: /"state":"accepted"/ };
  const first = (await rig.submit("k")).json;
  rig.sume.finishJob(first.job.id, "failed");
  await rig.clock.sleep(50);
  const { json } = await rig.submit("k", { attempt: 2 });
  assert.equal(json.attempt, 2);
  assert.equal(json.job.id, rig.sume.charges("k:attempt-2")[0].jobId);
});

virtualTest("a refusal whose commit is unconfirmed still ends the wait", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "invalid_request" });
  rig.commitFault = { kind: "unconfirmed", writing: /"state":"rejected"/ };
  const { code, tookMs } = await rig.submit("k");
  assert.equal(code, "invalid_request");
  assert(tookMs < 6 * SECOND, `${tookMs} ms`);
});

virtualTest(
  "a hand-over whose commit is unconfirmed is sent once the store is back",
  async (rig) => {
    await rig.clock.sleep(SECOND);
    rig.commitFault = { kind: "unconfirmed", writing: /"state":"queued"/ };
    assert.equal((await rig.submit("k", {}, "respond-async")).code, "outcome_unknown");
    await rig.clock.sleep(2 * SECOND);
    assert.equal(rig.sume.charges("k").length, 1);
  },
);

virtualTest("a task whose commit fails is tried again within seconds", async (rig) => {
  rig.commitFault = { kind: "fails", writing: /^news /m };
  rig.sume.finishJob((await rig.submit("k")).json.job.id);
  await rig.clock.sleep(5 * SECOND);
  assert.equal(rig.commitFault, null);
  assert.deepEqual(rig.events.map(({ json }) => json.event), ["job.completed"]);
}, { env: { ONCE_EVENTS_URL: EVENTS_URL } });

virtualTest(
  "an attempt that leaves its body out is known by the body that it sent",
  async (rig) => {
    rig.sume.finishJob((await rig.submit("k")).json.job.id, "failed");
    rig.sume.addFaults(
      { kind: "delay", ms: SECOND, method: "GET" },
      { kind: "error", code: "invalid_request", key: "k:attempt-2" },
    );
    const bodiless = rig.call("/submits", { key: "k", attempt: 2 });
    await rig.clock.sleep(50);
    const edited = { attempt: 2, body: { prompt: "Another" } };
    assert.equal((await rig.submit("k", edited)).code, "invalid_request");
    const { job } = (await bodiless).json;
    assert.equal((await rig.submit("k", edited)).json.job?.id, job.id);
  },
);
