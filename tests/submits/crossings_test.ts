// Sequences in which two features meet, each of which works alone.
import { LIMITS } from "../../src/base/limits.ts";
import { sentKey } from "../../src/model/keys.ts";
import { assert, assertOneCharge, BODY, type Json, PAID_PATH } from "../support/mod.ts";
import { HOUR, keysOf, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";
import { assertTotalsMatchEntries, buy, MODELS, setBudget, spent } from "../spend/books.ts";
import { abandonWithJob, byContent, NO_LIST, pause, resume, withdraw } from "./steps.ts";

const QUICK_JOBS = { sume: { jobMs: SECOND } };

virtualTest("no line slips past a withdrawal that comes while its file arrives", async (rig) => {
  await pause(rig);
  const lines = keysOf("row", 600).map((key) => ({ key, path: PAID_PATH, body: BODY }));
  const text = lines.map((line) => JSON.stringify(line)).join("\n");
  const arriving = rig.call("/bulk/submit?batch=spring", text);
  while ((await rig.show("row-0")).state !== "queued");
  await rig.call("/bulk/withdraw", { batch: "spring" });
  assert.equal((await arriving).json.lines.at(-1).error.code, "submit_withdrawn");
  await resume(rig);
  await rig.clock.sleep(10 * MINUTE);
  assert.equal(rig.sends().length, 0);
  assert.equal((await rig.call("/batches/spring")).json.counts.waiting, 0);
});

virtualTest("a batch's withdrawal stops a retry that is still asking Sume", async (rig) => {
  rig.sume.finishJob((await rig.submit("k", { batch: "spring" })).json.job.id, "failed");
  await rig.clock.sleep(MINUTE);
  rig.sume.addFaults({ kind: "delay", ms: 3 * SECOND, path: "/v1/jobs/*" });
  const retry = rig.call("/bulk/retry", { batch: "spring", attempt: 2 });
  await rig.clock.sleep(SECOND);
  await rig.call("/bulk/withdraw", { batch: "spring" });
  await retry;
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.sends().map(({ key }) => key), ["k"]);
});

for (const end of ["accepted", "withdrawn"]) {
  virtualTest(
    `a submit that waited for hours, and is then ${end}, matches by content`,
    async (rig) => {
      await pause(rig);
      await byContent(rig, "turned-away");
      await rig.handOver("first");
      await rig.clock.sleep(2 * HOUR);
      if (end === "withdrawn") await withdraw(rig, "first");
      await resume(rig);
      assert.equal((await rig.ended("first")).state, end);
      const { code, json } = await byContent(rig, "second");
      if (end === "accepted") assertOneCharge(rig.sume, "first", json.data);
      else assert.deepEqual([code, rig.sends().length], ["submit_withdrawn", 0]);
      await rig.clock.sleep(HOUR + MINUTE);
      assert.equal((await byContent(rig, "third")).json.data.idempotency_hit, false);
    },
    QUICK_JOBS,
  );
}

virtualTest("equal calls under keys that were turned away before make one job", async (rig) => {
  await pause(rig);
  for (const key of ["a", "b"]) assert.equal((await byContent(rig, key)).code, "paused");
  await resume(rig);
  const answers = await Promise.all(["a", "b", "c"].map((key) => byContent(rig, key)));
  assert.equal(rig.sume.charges().length, 1);
  for (const { json } of answers) assert.equal(json.data.job.id, rig.sume.charges()[0].jobId);
});

virtualTest("a reopened submit whose old job turns up is not sent again", async (rig) => {
  await abandonWithJob(rig);
  await pause(rig);
  await rig.submit("k", { reopen: true }, "respond-async");
  await rig.clock.sleep(HOUR);
  rig.sume.forgetKeys();
  await resume(rig);
  assertOneCharge(rig.sume, "k", await rig.ended("k"));
}, QUICK_JOBS);

virtualTest("an erased submit whose job turns up stays erased", async (rig) => {
  await abandonWithJob(rig);
  await rig.call("/bulk/erase", { key: "k" });
  rig.sume.clearFaults();
  await rig.call("/reconcile", {});
  await rig.clock.sleep(MINUTE);
  const { job } = await rig.show("k");
  assert.equal(job.status, "completed");
  assert(!job.artifacts?.length, "The result was stored");
}, QUICK_JOBS);

virtualTest("reconciling gives a submit its job after a 409 that followed doubt", async (rig) => {
  rig.sume.addFaults(
    { kind: "reset", when: "after" },
    { kind: "error", code: "idempotency_in_progress", retryable: false },
    NO_LIST,
  );
  assert.equal((await rig.submit("k")).code, "submit_parked");
  rig.sume.clearFaults();
  await rig.call("/reconcile", {});
  assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
  assert.equal(rig.sends().length, 2);
}, QUICK_JOBS);

virtualTest(
  "an attempt that names the tenant for the first time is under its budget",
  async (rig) => {
    rig.sume.finishJob((await buy(rig, "k")).json.job.id, "failed");
    await setBudget(rig, "tenants/acme", { day_usd: "0.50" });
    await buy(rig, "other", { tenant: "acme" });
    const again = () => buy(rig, "k", { tenant: "acme", attempt: 2 });
    assert.equal((await again()).code, "budget_exceeded");
    await setBudget(rig, "tenants/acme", { day_usd: "1.00" });
    assert.equal((await again()).json.tenant, "acme");
    assert.partialDeepStrictEqual(await spent(rig, "by=tenant"), [
      { tenant: "acme", jobs: 3, held_usd: "0.80", refunded_usd: "0.40" },
    ]);
    await assertTotalsMatchEntries(rig);
  },
  { sume: { models: MODELS } },
);

virtualTest("a run that was adopted from Sume's list replays for a look-alike id", async (rig) => {
  const key = "acme:cafe%CC%81:promo:v1";
  await rig.createDirectly(key);
  await rig.call("/reconcile", { adopt: true });
  const run = { tenant: "acme", order: "café", format: "promo", version: "v1" };
  const { json }: Json = await rig.submit("", { key: null, run });
  assertOneCharge(rig.sume, key, json);
  assert.equal(rig.sends().length, 1);
});

virtualTest("a withdrawal stops the rest of a bulk retry that is under way", async (rig) => {
  const keys = keysOf("row", 100);
  for (const key of keys) {
    rig.sume.finishJob((await rig.submit(key, { tenant: "acme" })).json.job.id, "failed");
  }
  await rig.clock.sleep(MINUTE);
  rig.sume.addFaults({ kind: "delay", ms: 3 * SECOND, path: "/v1/jobs/*", times: 64 });
  const retry = rig.call("/bulk/retry", { tenant: "acme", attempt: 2 });
  await rig.clock.sleep(SECOND);
  await rig.call("/bulk/withdraw", { tenant: "acme" });
  assert.equal((await retry).json.counts.stopped, keys.length);
  await rig.clock.sleep(SECOND);
  assert.equal(rig.sends().length, keys.length);
});

virtualTest("a record with the longest ids takes every attempt, each with a job", async (rig) => {
  const id = (last: string) => "🪁".repeat(LIMITS.idChars - 1) + last;
  const envelope = {
    key: null,
    run: { tenant: id("t"), order: id("o"), format: id("f"), version: id("v") },
    batch: id("b"),
    path: `${PAID_PATH}?q=`.padEnd(LIMITS.pathChars, "q"),
    body: { prompt: "凧".repeat(400) },
  };
  const headers = { "x-sume-a": "é".repeat(LIMITS.forwardedHeaderChars - 8) };
  for (let attempt = 1; attempt <= LIMITS.attemptsKept; attempt++) {
    const { json, text } = await rig.call("/submits", { ...envelope, attempt }, headers);
    assert(json.job, `Attempt ${attempt}: ${text.slice(0, 300)}`);
    rig.sume.finishJob(json.job.id, "failed");
    await rig.clock.sleep(5 * SECOND);
    assert.equal((await rig.show(json.key)).charges.at(-1).state, "refunded");
  }
});

virtualTest("a long key's later attempt that was adopted is not sent again", async (rig) => {
  const [known, unknown] = ["k", "u"].map((letter) => letter.repeat(LIMITS.keyChars));
  rig.sume.finishJob((await rig.submit(known)).json.job.id, "failed");
  rig.sume.finishJob(await rig.createDirectly(unknown), "failed");
  for (const key of [known, unknown]) await rig.createDirectly(sentKey({ key, attempt: 2 }));
  await rig.call("/reconcile", { adopt: true });
  rig.sume.forgetKeys();
  for (const key of [known, unknown]) {
    const { json } = await rig.submit(key, { attempt: 2 });
    assertOneCharge(rig.sume, sentKey({ key, attempt: 2 }), json);
    assert.equal(json.charges.length, 2);
  }
});

virtualTest(
  "an adopted job is booked to the tenant that its key or its call names",
  async (rig) => {
    const keys = ["acme:1:promo:v1", "plain", "only:like:a:run"];
    for (const key of keys) await rig.createDirectly(key);
    await rig.call("/reconcile", { adopt: true });
    await rig.clock.sleep(MINUTE);
    assert.equal((await rig.show(keys[0])).run.order, "1");
    for (const key of keys.slice(1)) {
      const { json } = await rig.submit(key, { tenant: "acme", batch: "spring" });
      assert.deepEqual([json.replayed, json.tenant, json.run], [true, "acme", undefined]);
      assert.equal((await rig.submit(key, { tenant: "other" })).code, "idempotency_conflict");
    }
    assert.deepEqual(
      (await spent(rig, "by=tenant")).map(({ tenant, charged_usd }) => [tenant, charged_usd]),
      [["acme", "1.20"]],
    );
    assert.equal((await rig.call("/batches/spring")).json.charged_usd, "0.80");
    await assertTotalsMatchEntries(rig);
  },
  QUICK_JOBS,
);

virtualTest(
  "a tenant's token replays its adopted run, and takes over no other job",
  async (rig) => {
    const admin = { authorization: "Bearer the-token-of-the-operator" };
    const made = await rig.call("/tokens", { name: "a", role: "submit", tenant: "acme" }, admin);
    const acme = { authorization: `Bearer ${made.json.token}` };
    const keys = ["acme:1:promo:v1", "other:1:promo:v1", "plain"];
    for (const key of keys) await rig.createDirectly(key);
    await rig.call("/reconcile", { adopt: true }, admin);
    for (const [index, key] of keys.entries()) {
      const { status, text } = await rig.call(
        "/submits",
        { key, path: PAID_PATH, body: BODY },
        acme,
      );
      assert.deepEqual([status, text.includes("job_")], index === 0 ? [200, true] : [409, false]);
    }
    assert.equal(rig.sends().length, keys.length);
  },
  { env: { ONCE_TOKEN: "the-token-of-the-operator" } },
);
