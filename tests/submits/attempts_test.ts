import {
  API_KEY,
  assert,
  assertOneCharge,
  BODY,
  call,
  DOORS,
  type Json,
  PAID_PATH,
  startRig,
  until,
} from "../support/mod.ts";

const RUN_PATH = "/v1/formats/promo/runs";

Deno.test("attempts", async (t) => {
  await using rig = await startRig({ sume: { jobMs: null } });
  const { sume, sidecar } = rig;
  /** A call that leaves the path and the body to the previous attempt. */
  const attempt = (key: string, attempt: number, rest = {}) =>
    sidecar.call("/submits", { body: { key, attempt, ...rest } });
  async function assertNotAllowed(answer: Promise<Json>, why: RegExp) {
    const sent = sume.sends({ paid: true }).length;
    const { status, json: { error } } = await answer;
    assert.deepEqual([status, error?.code], [409, "attempt_not_allowed"]);
    assert.match(error.message, why);
    assert.equal(sume.sends({ paid: true }).length, sent);
  }

  for (const door of DOORS) {
    await t.step(`a run over its spend cap is retried with a higher one (${door})`, async () => {
      const key = `cap ${door}`;
      const ask = (key: string, cap: number) =>
        sidecar.ask(door, key, { path: RUN_PATH, body: { generation_spend_cap_usd: cap } });
      const finish = async (jobId?: string) => {
        sume.finishJob(jobId!);
        return (await sidecar.call(`/submits/${encodeURIComponent(key)}?until=finished`)).json;
      };
      const first = await ask(key, 5);
      assert.partialDeepStrictEqual(await finish(first.jobId), {
        job: { status: "failed", error: { code: "generation_spend_cap_exceeded" } },
        next_attempt: 2,
      });
      assertOneCharge(sume, key, await ask(key, 5));
      assert.equal((await ask(key, 50)).code, "idempotency_conflict");

      const second = await ask(`${key}:attempt-2`, 50);
      assert.equal(second.replayed, false);
      const done = await finish(second.jobId);
      assert.partialDeepStrictEqual(done, {
        key,
        attempt: 2,
        idempotency_key: `${key}:attempt-2`,
        job: { status: "completed" },
        attempts: [{ attempt: 1, job: { id: first.jobId, status: "failed" } }],
      });
      assert.equal(done.next_attempt, undefined);
      // The retry of the retry, and old messages that are still about.
      for (const [again, cap] of [[`${key}:attempt-2`, 50], [key, 5], [key, 50]] as const) {
        assertOneCharge(sume, `${key}:attempt-2`, await ask(again, cap));
      }
      assert.equal((await ask(`${key}:attempt-2`, 60)).code, "idempotency_conflict");
      for (const sent of [key, `${key}:attempt-2`]) {
        assert.equal(sume.sends({ key: sent }).length, 1);
      }
    });

    for (const spends of [true, false]) {
      const name = `a 402 that ${spends ? "spends" : "frees"} the key (${door})`;
      await t.step(`an order goes through after a top-up and ${name}`, async () => {
        sume.configure({ balanceUsd: 0, fundsRefusalSpendsKey: spends });
        const refused = await sidecar.ask(door, name);
        assert.deepEqual([refused.status, refused.code], [402, "insufficient_funds"]);
        assert.equal(refused.json.error.details.next_attempt, 2);
        sume.topUp(5);
        const charged = sume.charges().length;
        const retry = await sidecar.ask(door, `${name}:attempt-2`);
        assertOneCharge(sume, `${name}:attempt-2`, retry);
        // Were the first key sent again, a Sume that had freed it would charge.
        assert.equal((await sidecar.ask(door, name)).jobId, retry.jobId);
        assert.equal(sume.charges().length, charged + 1);
        assert.deepEqual(await sidecar.pauses(), []);
        sume.configure({ balanceUsd: 1000 });
      });
    }
  }

  await t.step("the next attempt waits until Sume reports the job dead", async () => {
    const { json } = await sidecar.submit({ key: "live" });
    await assertNotAllowed(attempt("live", 2), /queued|processing/);
    sume.finishJob(json.job.id, "canceled");
    await assertNotAllowed(attempt("live", 3, { force: true }), /next is 2/);

    const copies = await Promise.all(Array.from({ length: 10 }, () => attempt("live", 2)));
    for (const copy of copies) assertOneCharge(sume, "live:attempt-2", copy.json);
    assert.equal(copies.filter(({ json }) => !json.replayed).length, 1);
    const sends = sume.sends({ key: "live:attempt-2" });
    assert.deepEqual(sends.map(({ path, bodyText }) => [path, bodyText]), [
      [PAID_PATH, JSON.stringify(BODY)],
    ]);
  });

  await t.step("a job that cannot be read is not taken for dead", async () => {
    const { json } = await sidecar.submit({ key: "unread" });
    sume.addFaults({ kind: "error", code: "not_found", method: "GET", times: "always" });
    await assertNotAllowed(attempt("unread", 2), new RegExp(json.job.id));
    sume.clearFaults();
  });

  await t.step("force buys a second job after a completed one, once", async () => {
    sume.finishJob((await sidecar.submit({ key: "forced" })).json.job.id);
    await assertNotAllowed(attempt("forced", 2), /completed.*force/);
    for (const _ of [1, 2]) {
      const { json } = await attempt("forced", 2, { force: true, path: "/v1/images" });
      assertOneCharge(sume, "forced:attempt-2", json);
    }
    assert.equal(sume.sends({ key: "forced:attempt-2" })[0].path, "/v1/images");
  });

  await t.step("force does not pass an attempt that is in doubt or parked", async () => {
    sume.addFaults({ kind: "hold" }, { kind: "error", code: "internal_error", retryable: false });
    const waiting = sidecar.submit({ key: "doubt" });
    await until(() => sume.held);
    await sidecar.submit({ key: "parked" });
    await assertNotAllowed(attempt("doubt", 2, { force: true }), /in_doubt/);
    await assertNotAllowed(attempt("parked", 2, { force: true }), /parked/);
    sume.release();
    await waiting;
  });

  await t.step("after Sume's own conflict, the job that owns the key must be dead", async () => {
    const headers = { "x-api-key": API_KEY, "idempotency-key": "owned" };
    const owner = await call(sume.url + PAID_PATH, { headers, body: { prompt: "Other" } });
    const { status, json } = await sidecar.submit({ key: "owned" });
    assert.deepEqual([status, json.error.source, json.submit.state], [409, "sume", "rejected"]);
    await assertNotAllowed(attempt("owned", 2), new RegExp(owner.json.data.job.id));
    sume.finishJob(owner.json.data.job.id, "failed");
    assertOneCharge(sume, "owned:attempt-2", (await attempt("owned", 2)).json);
  });

  await t.step("a call for a superseded attempt sends the later attempt's body", async () => {
    sume.addFaults({ kind: "error", code: "model_not_found", times: 2 });
    await sidecar.submit({ key: "old", body: { n: 1 } });
    await attempt("old", 2, { body: { n: 2 } });
    for (const given of [1, undefined]) {
      const { json } = await sidecar.submit({ key: "old", attempt: given, body: { n: 3 } });
      assert.equal(json.error.code, "idempotency_conflict");
    }
    const { json } = await sidecar.submit({ key: "old", attempt: 1, body: { n: 1 } });
    assertOneCharge(sume, "old:attempt-2", json);
    assert.deepEqual(json.receipt.data.job.input, { n: 2 });
    assert.equal(sume.sends({ key: "old" }).length, 1);
  });

  await t.step("a key that the store has never seen takes any attempt", async () => {
    assert.equal((await attempt("new", 7)).status, 400);
    assertOneCharge(sume, "new:attempt-7", (await sidecar.submit({ key: "new", attempt: 7 })).json);
    assertOneCharge(sume, "new:attempt-7", (await sidecar.submit({ key: "new" })).json);
  });

  await t.step("the key sent for a long key's attempt means that same attempt", async () => {
    const key = "k".repeat(255);
    sume.finishJob((await sidecar.submit({ key })).json.job.id, "failed");
    const { json } = await attempt(key, 2);
    assert.match(json.idempotency_key, /^[0-9a-f]{64}:attempt-2$/);
    assertOneCharge(sume, json.idempotency_key, await sidecar.ask("proxy", json.idempotency_key));
  });
});
