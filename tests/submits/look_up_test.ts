import { assert, assertOneCharge } from "../support/mod.ts";
import { HOUR, keysOf, MINUTE, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";

/** Each makes a doubtful send for the key "k", and then brings about one reason to stop sending. */
const REASONS: Record<string, (rig: VirtualRig) => Promise<void>> = {
  async key_window_passed(rig) {
    await doubtThenOutage(rig);
    await rig.stop();
    await rig.clock.sleep(HOUR);
    rig.refused = null;
    await rig.restart({ ONCE_KEY_WINDOW: "1h" });
  },
  async sume_key_changed(rig) {
    await doubtThenOutage(rig);
    await rig.stop();
    rig.refused = null;
    await rig.restart({ SUME_API_KEY: "second-key" });
  },
  async deadline_passed(rig) {
    rig.sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 400 });
    assert.equal((await rig.submit("k", {}, "wait=10")).code, "outcome_unknown");
    await rig.clock.sleep(5 * MINUTE - 100);
    assert.equal((await rig.show("k")).state, "in_doubt");
  },
  async refused_after_doubt(rig) {
    rig.sume.addFaults({ kind: "error", code: "insufficient_funds" });
    await rig.handOver("k");
  },
  async too_many_doubts(rig) {
    rig.sume.addFaults({ kind: "gateway", times: 9 });
    await rig.handOver("k");
  },
  async withdrawal_asked(rig) {
    await doubtThenOutage(rig);
    rig.refused = null;
    await rig.call("/submits/k/withdraw", {});
  },
};
const SENDS: Record<string, number> = {
  deadline_passed: 2,
  refused_after_doubt: 2,
  too_many_doubts: 10,
};

async function doubtThenOutage(rig: VirtualRig) {
  await rig.handOver("k");
  await rig.clock.sleep(50);
  rig.refused = [];
  await rig.clock.sleep(MINUTE);
  assert.equal((await rig.show("k")).state, "in_doubt");
}

for (const [reason, bringAbout] of Object.entries(REASONS)) {
  virtualTest(`${reason}: the job is adopted from the list, with no further send`, async (rig) => {
    rig.sume.addFaults({ kind: "reset", when: "after" });
    await bringAbout(rig);
    const submit = await rig.ended("k");
    assert.deepEqual([submit.state, submit.receipt], ["accepted", null]);
    assertOneCharge(rig.sume, "k", submit);
    assert.equal(rig.sends().length, SENDS[reason] ?? 1);
  });

  virtualTest(`${reason}: with no job in the list, the submit stays parked`, async (rig) => {
    rig.sume.addFaults({ kind: "reset" });
    await bringAbout(rig);
    assert.partialDeepStrictEqual(await rig.ended("k"), { state: "parked", reason, job: null });
    await rig.restart();
    await rig.clock.sleep(10 * MINUTE);
    assert.equal((await rig.show("k")).state, "parked");
    assert.equal(rig.sends().length, SENDS[reason] ?? 1);
  });
}

virtualTest(
  "a parked submit is sent again only for the same body, inside the window",
  async (rig) => {
    for (const key of ["soon", "late"]) {
      rig.sume.addFaults({ kind: "error", code: "internal_error", retryable: false });
      const answer = await rig.submit(key);
      assert.deepEqual([answer.status, answer.code], [409, "submit_parked"]);
      assert.equal(answer.json.error.details.last_error.code, "internal_error");
    }
    assert.equal((await rig.submit("soon", { body: {} })).code, "idempotency_conflict");
    assertOneCharge(rig.sume, "soon", (await rig.submit("soon")).json);

    await rig.clock.sleep(10 * MINUTE);
    assert.equal((await rig.submit("late")).code, "submit_parked");
    assert.equal(rig.sends("late").length, 1);
    await rig.call("/submits/late/resolve", { resend: true });
    assertOneCharge(rig.sume, "late", await rig.ended("late"));
  },
  { env: { ONCE_KEY_WINDOW: "10m" } },
);

virtualTest(
  "a look-up reads past the first page, and stops an hour before the send",
  async (rig) => {
    for (const key of keysOf("old", 250)) await rig.createDirectly(key);
    await rig.clock.sleep(HOUR + MINUTE);
    rig.sume.addFaults({ kind: "hold", when: "after", key: "k" });
    await rig.handOver("k");
    await rig.clock.sleep(100);
    for (const key of keysOf("new", 120)) await rig.createDirectly(key);
    await rig.call("/submits/k/withdraw", {});
    assertOneCharge(rig.sume, "k", await rig.ended("k"));
    assert.equal(rig.sume.sends({ path: "/v1/jobs" }).length, 2);

    rig.sume.addFaults({ kind: "error", code: "internal_error", retryable: false });
    assert.equal((await rig.submit("none")).code, "submit_parked");
    assert.equal(rig.sume.sends({ path: "/v1/jobs" }).length, 4);
  },
);

for (
  const [differs, theirs] of [["input", { prompt: "Another" }], ["model", { model: "b" }]] as const
) {
  const path = "/v1/video-router/generate";
  const body = { model: "a", prompt: "A kite" };

  // Sume may run another model than was named, so only another prompt leaves the match unsure.
  const state = differs === "input" ? "parked" : "accepted";
  virtualTest(
    `a job under the key with another ${differs} leaves the submit ${state}`,
    async (rig) => {
      await rig.createDirectly("k", { ...body, ...theirs }, path);
      rig.sume.addFaults({ kind: "error", code: "internal_error", retryable: false });
      await rig.submit("k", { path, body });
      await rig.clock.sleep(10 * MINUTE);
      assert.equal((await rig.show("k")).state, state);
      assert.deepEqual([rig.sends().length, rig.sume.charges().length], [2, 1]);
    },
  );

  virtualTest(`a conflict over the ${differs} is the answer, even after doubt`, async (rig) => {
    const owner = await rig.createDirectly("k", { ...body, ...theirs }, path);
    rig.sume.addFaults({ kind: "gateway", status: 503 });
    const { status, json } = await rig.submit("k", { path, body });
    assert.equal(status, 409);
    assert.partialDeepStrictEqual(json, {
      error: { code: "idempotency_conflict", source: "sume" },
      submit: { state: "rejected", job: null, charges: [{ job_id: owner }] },
    });
    assert.equal(rig.sume.charges().length, 1);
  });
}

virtualTest(
  "what an outage parked adopts its job unaided once the list can be read",
  async (rig) => {
    const keys = keysOf("k", 30);
    for (const [n, key] of keys.entries()) {
      const when = n % 2 === 0 ? "after" : "before";
      rig.sume.addFaults({ kind: "error", code: "internal_error", retryable: false, key, when });
    }
    rig.sume.addFaults({ kind: "gateway", status: 504, path: "/v1/jobs", forMs: 20 * MINUTE });
    await rig.handOver(...keys);
    for (const key of keys) assert.equal((await rig.ended(key)).state, "parked");
    await rig.restart();
    await rig.clock.sleep(22 * MINUTE);
    for (const [n, key] of keys.entries()) {
      const submit = await rig.show(key);
      if (n % 2 === 0) assertOneCharge(rig.sume, key, submit);
      else {assert.partialDeepStrictEqual(submit, {
          state: "parked",
          charges: [{ state: "possible" }],
        });}
    }
    assert.equal(rig.sends().length, keys.length);
  },
  { sume: { jobMs: MINUTE } },
);

virtualTest("a list whose pages are huge is read in smaller ones", async (rig) => {
  rig.sume.addFaults({ kind: "hold", when: "after", key: "k" });
  await rig.handOver("k");
  await rig.clock.sleep(100);
  const prompt = "x".repeat(10 * 1024 * 1024);
  for (const key of keysOf("large", 10)) {
    await rig.clock.during(rig.createDirectly(key, { prompt }));
  }
  await rig.call("/submits/k/withdraw", {});
  assertOneCharge(rig.sume, "k", await rig.ended("k"));
});

virtualTest("a list that cannot be read parks the submit", async (rig) => {
  rig.sume.addFaults(
    { kind: "error", code: "internal_error", retryable: false, when: "after" },
    { kind: "gateway", path: "/v1/jobs", times: "always" },
  );
  assert.equal((await rig.submit("k")).code, "submit_parked");
  assert.equal(rig.sends().length, 1);
});

virtualTest("the key's own failed job ends doubt", async (rig) => {
  rig.sume.addFaults(
    { kind: "reset" },
    { kind: "error", code: "provider_submission_failed", retryable: false, when: "after" },
  );
  const answer = await rig.submit("k");
  assert.equal(answer.status, 502);
  assert.partialDeepStrictEqual(answer.json, {
    error: { code: "provider_submission_failed", details: { next_attempt: 2 } },
    submit: { state: "rejected", job: { id: rig.sume.charges("k")[0].jobId, status: "failed" } },
  });
});

virtualTest("doubtful sends during an outage do not count towards parking", async (rig) => {
  const keys = keysOf("k", 3);
  rig.sume.addFaults({ kind: "gateway", times: 45 });
  await rig.handOver(...keys);
  for (const key of keys) assertOneCharge(rig.sume, key, await rig.ended(key));
});
