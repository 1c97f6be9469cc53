import { assert, type Json } from "../support/mod.ts";
import { HOUR, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";
import type { VirtualRig } from "../support/virtual_rig.ts";
import { assertBooksAgree, buy, buyElsewhere, handOver, MODELS, spent } from "./books.ts";

const OPTIONS = { sume: { models: MODELS, jobMs: SECOND }, longestMs: 100 * HOUR };

/** Every step's findings, each as its outcome and its key. */
async function reconcile(rig: VirtualRig, request: Json = {}): Promise<string[]> {
  const findings = [];
  let cursor;
  while (cursor !== null) {
    const { status, json, text }: Json = await rig.call("/reconcile", { ...request, cursor });
    assert.equal(status, 200, text);
    findings.push(...json.findings);
    cursor = json.next_cursor;
  }
  return findings.map(({ outcome, key, duplicates }) =>
    `${outcome} ${key}${duplicates ? " twice" : ""}`
  );
}

virtualTest("books that agree are left alone", async (rig) => {
  await buy(rig, "a");
  await rig.clock.sleep(MINUTE);
  const before = await rig.show("a");
  assert.deepEqual(await reconcile(rig, { adopt: true }), []);
  assert.deepEqual(await rig.show("a"), before);
}, OPTIONS);

virtualTest("reconciling settles what was in doubt, and sends nothing", async (rig) => {
  rig.sume.addFaults(
    { kind: "reset", when: "after", key: "parked" },
    { kind: "error", code: "invalid_request", key: "parked" },
    { kind: "error", code: "insufficient_scope", path: "/v1/jobs", times: "always" },
  );
  await handOver(rig, "parked");
  assert.equal((await rig.ended("parked")).state, "parked");
  assert.equal((await rig.call("/reconcile", {})).status, 403);
  rig.sume.clearFaults();
  assert.deepEqual(await reconcile(rig), ["settled parked"]);
  const { state, history } = await rig.show("parked");
  assert.deepEqual([state, history.at(-1).event], ["accepted", "adopted"]);
  assert.equal(rig.sends().length, 2);
  await rig.clock.sleep(MINUTE);
  await assertBooksAgree(rig, rig.sume);
}, OPTIONS);

for (const listShowsCost of [true, false]) {
  virtualTest(
    `reconciling corrects a cost that the list ${listShowsCost ? "shows" : "omits"}`,
    async (rig) => {
      rig.sume.configure({ listShowsCost, captureRatio: 2 });
      rig.sume.addFaults({
        kind: "error",
        code: "not_found",
        path: "/v1/jobs/*",
        forMs: 30 * MINUTE,
      });
      await buy(rig, "a");
      await rig.clock.sleep(30 * MINUTE + 1);
      assert.partialDeepStrictEqual(await spent(rig), [{ held_usd: "0.40" }]);
      assert.deepEqual(await reconcile(rig), ["corrected a"]);
      assert.partialDeepStrictEqual(await spent(rig), [{ charged_usd: "0.80", held_usd: "0.00" }]);
    },
    OPTIONS,
  );
}

virtualTest("a key's second job is reported and put in the books", async (rig) => {
  await buy(rig, "a", { tenant: "acme" });
  rig.sume.forgetKeys();
  await buyElsewhere(rig, "a");
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(await reconcile(rig), ["extra a twice", "agreed a twice"]);
  assert.partialDeepStrictEqual(await spent(rig, "tenant=acme"), [{ charged_usd: "0.80" }]);
  assert.equal((await buy(rig, "a")).json.job.id, rig.sume.charges("a")[0].jobId);
}, OPTIONS);

virtualTest(
  "an adopted key replays after Sume has forgotten it, unless the job contradicts the call",
  async (rig) => {
    const jobId = await buyElsewhere(rig, "old");
    await buyElsewhere(rig, null);
    await rig.clock.sleep(48 * HOUR);
    assert.deepEqual(await reconcile(rig), ["unknown null", "unknown old"]);
    assert.equal((await rig.call("/submits/old")).status, 404);
    assert.deepEqual(await reconcile(rig, { adopt: true, from: "2027-01-02" }), []);
    assert.deepEqual(await reconcile(rig, { adopt: true }), ["unknown null", "adopted old"]);
    assert.deepEqual(await reconcile(rig, { adopt: true }), ["unknown null"]);

    const { json } = await buy(rig, "old");
    assert.deepEqual([json.replayed, json.job.id], [true, jobId]);
    const proxied = await rig.call("/v1/video-router/generate", { model: "clip", prompt: "old" }, {
      "idempotency-key": "old",
    });
    assert.equal(proxied.json.data.job.id, jobId);
    assert.equal((await buy(rig, "old", { model: "film" })).code, "idempotency_conflict");
    const otherPrompt = { body: { model: "clip", prompt: "Another" } };
    assert.equal((await buy(rig, "old", otherPrompt)).code, "idempotency_conflict");
    assert.equal(rig.sume.charges().length, 2);
    assert.partialDeepStrictEqual((await rig.show("old")).history, [
      { event: "adopted", reason: "reconcile" },
    ]);
    assert.partialDeepStrictEqual(await spent(rig, "by=day"), [
      { day: "2027-01-01", charged_usd: "0.40" },
    ]);
  },
  OPTIONS,
);

virtualTest("later attempts are adopted under their submit's key", async (rig) => {
  await buy(rig, "known");
  const jobIds = [await buyElsewhere(rig, "known:attempt-2", "known")];
  await buyElsewhere(rig, "new");
  jobIds.push(await buyElsewhere(rig, "new:attempt-2", "new"));
  await rig.clock.sleep(MINUTE);
  await reconcile(rig, { adopt: true });
  rig.sume.forgetKeys();
  for (const [index, key] of ["known", "new"].entries()) {
    assert.equal((await buy(rig, key, { attempt: 2, force: true })).json.job.id, jobIds[index]);
    assert.equal((await buy(rig, key)).json.replayed, true);
    assert.deepEqual((await rig.show(key)).charges.map((c: Json) => c.attempt).sort(), [1, 2]);
  }
  assert.equal(rig.sume.charges().length, 4);
  await assertBooksAgree(rig, rig.sume);
}, OPTIONS);

virtualTest("a refused request's key is adopted for the request that Sume did run", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "invalid_request", key: "a" });
  await buy(rig, "a", { body: { model: "clip", prompt: "A mistake" } });
  const jobId = await buyElsewhere(rig, "a");
  assert.deepEqual(await reconcile(rig, { adopt: true }), ["adopted a"]);
  rig.sume.forgetKeys();
  assert.equal((await buy(rig, "a")).json.job.id, jobId);
}, OPTIONS);

virtualTest("a queued attempt is not sent once an earlier one's job is adopted", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "invalid_request", key: "a" });
  await buy(rig, "a");
  const jobId = await buyElsewhere(rig, "a");
  await rig.call("/pauses/manual", {}, {}, "PUT");
  await handOver(rig, "a", { attempt: 2 });
  assert.deepEqual(await reconcile(rig, { adopt: true }), ["adopted a"]);
  await rig.call("/pauses/manual", undefined, {}, "DELETE");
  await rig.clock.sleep(MINUTE);
  assert.equal((await rig.show("a")).error.code, "attempt_not_allowed");
  assert.equal((await buy(rig, "a")).json.job.id, jobId);
  assert.equal(rig.sume.charges().length, 1);
}, OPTIONS);

virtualTest("reconciling among live sends counts each job once", async (rig) => {
  rig.sume.configure({ submitMs: [0, 2000] });
  const buying = Promise.all(Array.from({ length: 40 }, async (_, index) => {
    await rig.clock.sleep(index * 100);
    assert.equal((await buy(rig, `live-${index}`)).status, 200);
  }));
  for (let round = 0; round < 20; round++) {
    const findings = await reconcile(rig, { adopt: true });
    assert.deepEqual(findings.filter((finding) => !finding.startsWith("corrected")), []);
    await rig.clock.sleep(300);
  }
  await buying;
  await rig.clock.sleep(MINUTE);
  await assertBooksAgree(rig, rig.sume);
}, OPTIONS);
