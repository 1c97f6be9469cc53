import { assert, assertOneCharge, BODY, PAID_PATH } from "../support/mod.ts";
import { gaps, HOUR, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";

const NO_CAPACITY = { kind: "error", code: "provider_capacity_exceeded" } as const;

virtualTest("a submit that cannot reach Sume in its wait is withdrawn for good", async (rig) => {
  rig.refused = [];
  const answer = await rig.submit("k");
  assert.equal(answer.status, 503);
  assert.partialDeepStrictEqual(answer.json, {
    error: { code: "sume_unreachable", retryable: true, source: "once" },
    submit: { key: "k", state: "withdrawn" },
  });
  assert(Number(answer.headers.get("retry-after")) >= 1);
  assert(answer.tookMs > 15 * SECOND && answer.tookMs <= 45 * SECOND);

  rig.refused = null;
  await rig.restart();
  await rig.clock.sleep(10 * MINUTE);
  assert.deepEqual(rig.sume.sends(), []);
  const again = await rig.submit("k", { body: { prompt: "Another" } });
  assert.equal(again.json.replayed, false);
  assertOneCharge(rig.sume, "k", again.json);
});

virtualTest("a withdrawal after back-off answers with Sume's own error", async (rig) => {
  rig.sume.addFaults({ ...NO_CAPACITY, times: "always" });
  const answer = await rig.submit("k", {}, "wait=5");
  assert.equal(answer.status, 503);
  assert.partialDeepStrictEqual(answer.json, {
    error: { code: "provider_capacity_exceeded", retryable: true, source: "sume" },
    submit: { state: "withdrawn" },
  });
  assert(answer.tookMs <= 5 * SECOND);
  const sent = rig.sends().length;
  await rig.clock.sleep(MINUTE);
  assert.equal(rig.sends().length, sent);
});

virtualTest(
  "a pause that outlasts the wait is answered at once, with the time left",
  async (rig) => {
    rig.sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 100 });
    const first = await rig.submit("first");
    assert(first.tookMs < SECOND);
    await rig.clock.sleep(40 * SECOND);
    const second = await rig.call(PAID_PATH, BODY, { "idempotency-key": "second" });
    assert.equal(second.tookMs, 0);
    for (const [answer, seconds] of [[first, 100], [second, 60]] as const) {
      assert.equal(answer.status, 429);
      assert.equal(answer.headers.get("retry-after"), String(seconds));
      assert.partialDeepStrictEqual(answer.json, {
        error: { code: "rate_limited", retry_after_seconds: seconds, source: "sume" },
        submit: { state: "withdrawn" },
      });
    }
    await rig.clock.sleep(5 * MINUTE);
    assert.equal(rig.sends().length, 1);
  },
);

virtualTest("a wait that Sume asks of one request binds its resubmit too", async (rig) => {
  rig.sume.addFaults({ ...NO_CAPACITY, retryAfter: 100 });
  assert.equal((await rig.submit("k")).json.submit.state, "withdrawn");
  assert.equal((await rig.submit("other")).status, 200);
  await rig.restart();
  assert.equal((await rig.submit("k", {}, "wait=200")).status, 200);
  assert(gaps(rig.sends("k"))[0] >= 100 * SECOND);
});

virtualTest("the longest wait of any caller keeps the submit alive", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 60 });
  const patient = rig.submit("k", {}, "wait=90");
  await rig.clock.sleep(SECOND);
  const hasty = await rig.submit("k", {}, "wait=2");
  assert.equal(hasty.status, 504);
  assert.equal(hasty.json.submit.state, "queued");
  assertOneCharge(rig.sume, "k", (await patient).json);
});

virtualTest("a wait that ends in doubt is a retryable 504, and the submit goes on", async (rig) => {
  rig.sume.addFaults({ kind: "stall", when: "after" });
  const answer = await rig.submit("k");
  assert.deepEqual([answer.status, answer.tookMs], [504, 45 * SECOND]);
  assert.partialDeepStrictEqual(answer.json, {
    error: { code: "outcome_unknown", retryable: true },
    submit: { state: "in_doubt" },
  });
  assert(answer.headers.has("retry-after"));
  assertOneCharge(rig.sume, "k", await rig.ended("k"));
  const [gap] = gaps(rig.sends());
  assert(gap >= 60 * SECOND && gap < 61 * SECOND, `The send timed out after ${gap} ms`);
});

virtualTest("Prefer: wait is honoured up to 300 seconds", async (rig) => {
  rig.sume.addFaults({ kind: "stall", times: "always" });
  const answers = await Promise.all(
    ["wait=7", "handling=lenient, WAIT=7", "wait=9999"].map((prefer) =>
      rig.submit("k", {}, prefer)
    ),
  );
  assert.deepEqual(answers.map(({ tookMs }) => tookMs / SECOND), [7, 7, 300]);
});

virtualTest("a submit that is handed over has no deadline", async (rig) => {
  rig.refused = [];
  await rig.handOver("k");
  // A plain caller that joins and gives up does not take it back.
  assert.equal((await rig.submit("k")).code, "outcome_unknown");
  await rig.clock.sleep(HOUR / 2);
  assert.equal((await rig.show("k")).state, "queued");
  rig.refused = null;
  assertOneCharge(rig.sume, "k", await rig.ended("k"));
});

virtualTest("a deadline that passes while the sidecar is down still withdraws", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 10 });
  const waiting = rig.submit("k");
  await rig.clock.sleep(SECOND);
  await rig.stop();
  assert.equal((await waiting).json.error.retryable, true);
  await rig.clock.sleep(MINUTE);
  await rig.restart();
  assert.equal((await rig.ended("k")).state, "withdrawn");
  assert.equal(rig.sends().length, 1);
});

virtualTest("resends back off, and the history of sends stays bounded", async (rig) => {
  rig.sume.addFaults({ ...NO_CAPACITY, times: 40 });
  await rig.handOver("k");
  const { sends } = await rig.ended("k");
  assert.equal(rig.sends().length, 41);
  for (const [index, gap] of gaps(rig.sends()).entries()) {
    const ceiling = Math.min(250 * 2 ** index, 30 * SECOND);
    assert(gap >= ceiling / 2 && gap <= ceiling + 20, `Gap ${index} was ${gap} ms`);
  }
  assert(sends.length < 41);
  assert.equal(sends.at(-1).outcome, "accepted");
});
