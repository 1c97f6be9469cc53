import { assert, assertOneCharge } from "../support/mod.ts";
import { HOUR, keysOf, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";
import { allAccepted } from "./all_accepted.ts";

for (const status of [401, 402, 403, 404, 409, 429]) {
  for (const format of ["text", "json"] as const) {
    virtualTest(
      `three seconds of a gateway's ${status} in ${format} reject nothing`,
      async (rig) => {
        const keys = keysOf("k", 100);
        rig.sume.addFaults({ kind: "gateway", status, format, forMs: 3 * SECOND });
        await rig.handOver(...keys);
        const [hasty, patient] = await Promise.all([
          rig.submit("hasty", {}, "wait=1"),
          rig.submit("patient"),
        ]);
        assert.equal(hasty.json.error.retryable, true);
        assertOneCharge(rig.sume, "patient", patient.json);
        await allAccepted(rig, keys);
        assert.deepEqual(rig.sume.charges("hasty"), []);
        const refused = rig.sends().filter(({ fault }) => fault);
        assert(refused.length < 25, `${refused.length} sends met the gateway`);
        assert.deepEqual(await rig.scopes(), []);
      },
    );
  }
}

virtualTest("an outage's pause names what answered in Sume's place", async (rig) => {
  rig.sume.addFaults({ kind: "gateway", status: 404, times: "always" });
  await rig.handOver("a", "b", "c");
  await rig.clock.sleep(10 * MINUTE);
  const [{ scope, error }] = (await rig.call("/pauses")).json.pauses;
  assert.deepEqual([scope, error.details.upstream_status], ["outage", 404]);
  rig.sume.clearFaults();
  await allAccepted(rig, ["a", "b", "c"]);
});

virtualTest("a 200 that holds only an error is that error, and no receipt", async (rig) => {
  const answer = (key: string, code: string) => {
    const body = JSON.stringify({ error: { code, message: "No." } });
    rig.sume.addFaults({ kind: "answer", key, status: 200, body });
    return rig.submit(key);
  };
  const refused = await answer("refused", "invalid_request");
  assert.deepEqual([refused.status, refused.json.submit.state], [400, "rejected"]);
  assertOneCharge(rig.sume, "busy", (await answer("busy", "database_busy")).json);
  assert.equal(rig.sume.charges().length, 1);
});

for (const concurrencyLimitRetryable of [null, true, false]) {
  virtualTest(
    `Open's full queue is waited out when retryable is ${concurrencyLimitRetryable}`,
    async (rig) => {
      const keys = keysOf("k", 20);
      await rig.handOver(...keys);
      await rig.clock.sleep(SECOND);
      assert.deepEqual(await rig.scopes(), ["queue_full"]);
      await allAccepted(rig, keys);
      for (const key of keys) {
        assert(!(await rig.show(key)).sends.some(({ outcome }) => outcome === "doubt"));
      }
    },
    {
      sume: {
        maxUnfinishedJobs: 3,
        jobMs: 10 * SECOND,
        queueFullCode: "concurrency_limit_reached",
        concurrencyLimitRetryable,
      },
    },
  );
}

virtualTest("a provider that keeps failing leaves no doubt, so nothing is parked", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "provider_submission_failed", times: 15 });
  await rig.handOver("k");
  assertOneCharge(rig.sume, "k", await rig.ended("k"));
});

virtualTest("a 402 after a key that could not be checked is a plain rejection", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "api_key_auth_unavailable" });
  const { status, json } = await rig.submit("k");
  assert.deepEqual([status, json.submit.state, rig.sume.charges()], [402, "rejected", []]);
}, { sume: { balanceUsd: 0 } });

for (const [ending, shown] of [["cancelled", "canceled"], ["expired", "failed"]] as const) {
  virtualTest(`a job that ends as ${ending} has ended, so a new attempt may go`, async (rig) => {
    const { job } = (await rig.submit("k")).json;
    rig.sume.finishJob(job.id, ending);
    const { json } = await rig.call("/submits/k?until=finished", undefined, { prefer: "wait=60" });
    assert.equal(json.job.status, shown);
    assert.equal((await rig.submit("k", { attempt: 2 })).status, 200);
    await rig.clock.sleep(HOUR);
    assert.equal(rig.sume.charges().length, 2);
  });
}

virtualTest("one request that a gateway always refuses ends, and delays nobody", async (rig) => {
  rig.sume.addFaults({ kind: "gateway", status: 403, key: "blocked", times: "always" });
  await rig.handOver("blocked");
  for (const key of keysOf("k", 10)) {
    assert((await rig.submit(key)).tookMs < 100);
    await rig.clock.sleep(SECOND);
  }
  const { state, error } = await rig.show("blocked");
  assert.deepEqual([state, error.details.upstream_status], ["rejected", 403]);
  assert.equal(rig.sume.charges().length, 10);
});

virtualTest("a gateway's 404 for a job's reads does not end the following of it", async (rig) => {
  await rig.submit("k");
  rig.sume.addFaults({ kind: "gateway", status: 404, path: "/v1/jobs/*", forMs: 20 * MINUTE });
  await rig.clock.sleep(19 * MINUTE);
  assert.deepEqual((await rig.call("/submits?code=job_unreadable")).json.submits, []);
  await rig.clock.sleep(10 * MINUTE);
  assert.equal((await rig.show("k")).job.status, "completed");
  assert.equal(rig.sume.charges().length, 1);
}, { sume: { jobMs: MINUTE } });
