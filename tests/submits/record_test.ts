// What a submit knows: whose it is, what happened to it, and what it cost.
import { assert, assertOneCharge, BODY, type Json, PAID_PATH } from "../support/mod.ts";
import {
  HOUR,
  keysOf,
  MINUTE,
  SECOND,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";

const runOf = (tenant: string, order: string) => ({
  key: null,
  run: { tenant, order, format: "promo", version: "v1" },
});
const keysIn = async (rig: VirtualRig, query: Record<string, string>): Promise<string[]> => {
  const keys = [];
  for (let cursor = "";;) {
    const { json } = await rig.call(
      `/submits?${new URLSearchParams({ ...query, cursor, limit: "7" })}`,
    );
    keys.push(...json.submits.map(({ key }: Json) => key));
    if (!(cursor = json.next_cursor)) return keys;
  }
};
const states = async (rig: VirtualRig) =>
  (await rig.show("k")).charges.map(({ state }: Json) => state);
const UNSEEN_JOB = {
  kind: "error",
  code: "internal_error",
  retryable: false,
  when: "after",
} as const;
const NO_LIST = { kind: "gateway", path: "/v1/jobs", forMs: 10 * MINUTE } as const;

virtualTest("a tenant is named at either door, and a repeat may not name another", async (rig) => {
  const proxy = (headers = {}) => rig.call(PAID_PATH, BODY, { "idempotency-key": "k", ...headers });
  await proxy({ "once-tenant": "caf%C3%A9" });
  assert.equal((await rig.show("k")).tenant, "café");
  assert.equal((await proxy()).status, 202);
  assert.equal((await rig.submit("k", { tenant: "cafe\u0301 " })).status, 200);
  assert.deepEqual((await rig.submit("k", { tenant: "other" })).json.error.details.differences, [
    "tenant",
  ]);
  for (const bad of ["100%", "caf\xe9", "%20"]) {
    assert.equal((await proxy({ "once-tenant": bad })).status, 400);
  }
  assert.equal(
    (await rig.submit("", { ...runOf("a", "1"), tenant: "b" })).json.error.details.field,
    "tenant",
  );
  assert.equal(rig.sume.charges().length, 1);
});

virtualTest("look-alike ids are one submit, under the first spelling's key", async (rig) => {
  const spellings = ["cafe\u0301", "café", " café\t", "cafe\u0301\u00a0"];
  for (
    const identity of [
      (id: string) => runOf(id, id),
      (id: string) => ({ key: null, message: { id } }),
    ]
  ) {
    const answers = await Promise.all(spellings.map((id) => rig.submit("", identity(id))));
    for (const { json } of answers) assertOneCharge(rig.sume, answers[0].json.key, json);
  }
  assert.equal(rig.sume.charges().length, 2);
  assert.equal(rig.sume.charges()[0].key, "cafe%CC%81:cafe%CC%81:promo:v1");
  assert.equal((await keysIn(rig, {})).length, 2);
  assert.equal((await keysIn(rig, { tenant: "café" })).length, 1);
});

virtualTest("filters take ids as people write them, and search the whole store", async (rig) => {
  const long = "訂".repeat(1000);
  const first = (await rig.submit("", { ...runOf(long, "order-77"), batch: "春" })).json;
  assert.equal(first.run.tenant, long);
  const message = (await rig.submit("", { key: null, message: { id: 42 } })).json;
  rig.sume.finishJob(message.job.id, "failed");
  rig.sume.addFaults({ kind: "error", code: "model_not_found" });
  await rig.submit("refused", { tenant: "acme" });
  for (const order of keysOf("order-77", 600)) {
    await rig.submit("", runOf("acme", order), "respond-async");
  }
  await rig.clock.sleep(10 * SECOND);
  const { code } = (await rig.show(message.key)).job.error;
  for (
    const query of [{ tenant: long }, { order: "order-77" }, { batch: "春" }, {
      tenant: long,
      state: "accepted",
    }]
  ) {
    assert.deepEqual(await keysIn(rig, query), [first.key]);
  }
  for (const query of [{ message_id: "42" }, { job_status: "failed" }, { code }]) {
    assert.deepEqual(await keysIn(rig, query), [message.key]);
  }
  for (const query of [{ code: "model_not_found" }, { tenant: "acme", state: "rejected" }]) {
    assert.deepEqual(await keysIn(rig, query), ["refused"]);
  }
  assert.equal(new Set(await keysIn(rig, { tenant: "acme" })).size, 601);
}, { sume: { writeBudget: 1_000_000, pollSeconds: 5 } });

virtualTest("the stored request is shown as it was written, until retention", async (rig) => {
  const body = '{ "prompt":"A kite", "seed": 12345678901234567890 }';
  await rig.call("/submits", `{"message":{"id":"m"},"path":"${PAID_PATH}","body":${body}}`);
  const [key] = await keysIn(rig, {});
  assert.equal((await rig.call(`/submits/${key}/request`)).text, body);
  await rig.clock.sleep(12 * MINUTE);
  assert.equal((await rig.call(`/submits/${key}/request`)).status, 404);
  assert.deepEqual((await rig.show(key)).message, { id: "m", item: 0, purpose: "gen" });
}, { env: { ONCE_RETENTION: "10m" } });

virtualTest("an adopted job costs what Sume charged", async (rig) => {
  rig.sume.addFaults(UNSEEN_JOB);
  const { job } = (await rig.submit("k")).json;
  await rig.clock.sleep(MINUTE);
  assert.partialDeepStrictEqual(await rig.show("k"), {
    charges: [{ attempt: 1, job_id: job.id, state: "charged", usd: "0.40" }],
    history: [{ event: "adopted", reason: "look_up" }],
  });
}, { sume: { jobMs: 5 * SECOND } });

virtualTest(
  "a job that an abandoned attempt made after all is counted beside the next one's",
  async (rig) => {
    rig.sume.addFaults(UNSEEN_JOB, NO_LIST);
    await rig.submit("k");
    await rig.call("/submits/k/resolve", { abandon: true });
    await rig.submit("k", { attempt: 2 });
    assert.deepEqual(await states(rig), ["possible", "held"]);
    await rig.clock.sleep(15 * MINUTE);
    const { charges, history } = await rig.show("k");
    assert.deepEqual(
      charges,
      rig.sume.charges().map(({ jobId }, n) => ({
        attempt: n + 1,
        job_id: jobId,
        state: "charged",
        usd: "0.40",
      })),
    );
    assert.deepEqual(history.map(({ event }: Json) => event), [
      "parked",
      "abandoned",
      "attempt_started",
      "adopted",
    ]);
  },
  { sume: { jobMs: 5 * SECOND } },
);

for (
  const [ending, state, jobs] of [["completed", "rejected", 1], ["failed", "accepted", 2]] as const
) {
  virtualTest(
    `a queued attempt is ${state} if the abandoned one turns out to have a ${ending} job`,
    async (rig) => {
      rig.sume.addFaults(UNSEEN_JOB, NO_LIST);
      await rig.submit("k");
      const [{ jobId }] = rig.sume.charges();
      rig.sume.finishJob(jobId, ending);
      await rig.call("/submits/k/resolve", { abandon: true });
      await rig.call("/pauses/manual", {}, {}, "PUT");
      assert.equal((await rig.submit("k", { attempt: 2 }, "respond-async")).status, 202);
      await rig.clock.sleep(15 * MINUTE);
      await rig.call("/pauses/manual", undefined, {}, "DELETE");
      await rig.clock.sleep(MINUTE);
      assert.equal((await rig.show("k")).state, state);
      assert.equal(rig.sume.charges().length, jobs);
      if (state === "accepted") return;

      assert.equal((await rig.show("k")).error.code, "attempt_not_allowed");
      assert.equal((await rig.submit("k")).json.job.id, jobId);
      for (const attempt of [2, 3]) {
        assert.equal((await rig.submit("k", { attempt })).json.error.code, "attempt_not_allowed");
      }
      const retried = await rig.call("/bulk/retry", { state: "rejected", attempt: 3 });
      assert.equal(retried.json.counts.refused, 1);
      assert.equal(rig.sume.charges().length, 1);
      assert.equal((await rig.submit("k", { attempt: 2, force: true })).status, 200);
      assert.equal(rig.sume.charges().length, 2);
    },
    { sume: { jobMs: null } },
  );
}

for (const [keyTtlMs, jobs] of [[MINUTE, 2], [null, 1]] as const) {
  virtualTest(
    `a resend past the key window that leaves ${jobs} jobs shows ${jobs}`,
    async (rig) => {
      rig.sume.addFaults(UNSEEN_JOB, NO_LIST);
      await rig.submit("k");
      await rig.clock.sleep(2 * MINUTE);
      await rig.call("/submits/k/resolve", { resend: true });
      await rig.ended("k");
      assert.deepEqual(await states(rig), jobs === 2 ? ["possible", "held"] : ["charged"]);
      await rig.clock.sleep(HOUR);
      assert.equal(rig.sume.charges().length, jobs);
      assert.deepEqual(await states(rig), Array(jobs).fill("charged"));
    },
    { sume: { jobMs: 5 * SECOND, keyTtlMs }, env: { ONCE_KEY_WINDOW: "50s" } },
  );
}

virtualTest(
  "a forced attempt shows the job that held the key, and a refund shows as one",
  async (rig) => {
    const owner = await rig.createDirectly("k", { prompt: "Another" });
    await rig.submit("k");
    const { job } = (await rig.submit("k", { attempt: 2, force: true })).json;
    rig.sume.finishJob(owner);
    rig.sume.finishJob(job.id, "failed");
    await rig.clock.sleep(MINUTE);
    assert.deepEqual((await rig.show("k")).charges, [
      { attempt: 1, job_id: owner, state: "charged", usd: "0.40" },
      { attempt: 2, job_id: job.id, state: "refunded", usd: "0.40" },
    ]);
  },
);

virtualTest(
  "cancel withdraws what is queued, cancels a job, and says when it is too late",
  async (rig) => {
    const cancel = async (key: string) =>
      (await rig.call(`/submits/${key}/cancel`, {})).json.outcome;
    await rig.submit("running");
    rig.sume.finishJob((await rig.submit("done")).json.job.id);
    await rig.call("/pauses/manual", {}, {}, "PUT");
    await rig.handOver("queued");
    for (let round = 0; round < 2; round++) {
      assert.deepEqual([await cancel("queued"), await cancel("running"), await cancel("done")], [
        "withdrawn",
        "canceled",
        "too_late",
      ]);
    }
    assert.deepEqual(rig.sume.charges().map(({ refunded }) => refunded), [true, false]);
  },
  { sume: { cancelsRunningJobs: true } },
);

virtualTest("a new attempt that takes over the body keeps its max_spend_usd", async (rig) => {
  const request = { path: "/v1/video-router/generate", body: { model: "a", prompt: "A kite" } };
  assert.equal(
    (await rig.submit("k", { ...request, max_spend_usd: "0.10" })).code,
    "max_spend_exceeded",
  );
  assert.equal((await rig.call("/submits", { key: "k", attempt: 2 })).code, "max_spend_exceeded");
  assert.deepEqual(rig.sume.charges(), []);
});

for (const restarts of [false, true]) {
  virtualTest(
    `the first match by content finds a submit that came by its key${
      restarts ? ", after a restart" : ""
    }`,
    async (rig) => {
      const byContent = (body: Json) => rig.call(`/by-content${PAID_PATH}`, body);
      await rig.submit("old", { body: { prompt: "Old" } });
      await rig.clock.sleep(HOUR);
      await rig.submit("k");
      await byContent({ prompt: "Another" });
      await rig.submit("later", { body: { prompt: "Later" } });
      if (restarts) await rig.restart();
      assertOneCharge(rig.sume, "k", (await byContent(BODY)).json.data);
      assertOneCharge(rig.sume, "later", (await byContent({ prompt: "Later" })).json.data);
      assert.equal((await byContent({ prompt: "Old" })).json.data.idempotency_hit, false);
    },
    { sume: { jobMs: SECOND } },
  );
}
