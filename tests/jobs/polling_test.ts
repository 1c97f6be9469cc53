import { assert, BODY, type Json, PAID_PATH } from "../support/mod.ts";
import {
  EVENTS_URL,
  gaps,
  HOUR,
  keysOf,
  MINUTE,
  SECOND,
  UPSTREAM,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";

/** The read with which a sidecar asks Sume the time is no poll. */
const ASKS_TIME = "/v1/jobs/none/status";
const polls = (rig: VirtualRig) =>
  rig.sume.sends({ method: "GET" }).filter(({ path }) =>
    path.endsWith("/status") && path !== ASKS_TIME
  );
const finished = (rig: VirtualRig, seconds: number) =>
  rig.call("/submits/k?until=finished", undefined, { prefer: `wait=${seconds}` });

virtualTest("every job is followed unasked, until its cost is final", async (rig) => {
  const { json } = await rig.submit("k");
  await rig.clock.sleep(5 * MINUTE);
  const reads = rig.sume.sends({ method: "GET" }).length;
  const { submits } = (await rig.call("/submits?job_status=completed")).json;
  assert.deepEqual(submits[0].charges, [{
    attempt: 1,
    job_id: json.job.id,
    state: "charged",
    usd: "0.30",
  }]);
  assert.equal(submits[0].updated_at, json.updated_at);
  await rig.clock.sleep(HOUR);
  assert.equal(rig.sume.sends({ method: "GET" }).length, reads);
}, { sume: { jobMs: MINUTE, captureMs: 5 * SECOND, captureRatio: 0.75 } });

virtualTest("a job that goes on for hours is read ever more slowly", async (rig) => {
  await rig.submit("k");
  await rig.clock.sleep(5 * HOUR);
  const between = gaps(polls(rig));
  assert(between[0] < 2.1 * SECOND && between.at(-1)! >= 10 * MINUTE, `${between.at(-1)}`);
}, { sume: { pollSeconds: 2 } });

virtualTest("a result that comes after the status is waited for, and kept whole", async (rig) => {
  await rig.submit("k");
  const { job } = (await finished(rig, 60)).json;
  assert.equal(job.artifacts.length, 1);
  assert.match(job.result.poster_url, /^http/);
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.events.map(({ json }) => json.payload), [job.result]);
}, { sume: { jobMs: SECOND, resultDelayMs: 5 * SECOND }, env: { ONCE_EVENTS_URL: EVENTS_URL } });

for (const [outcome, status] of [["cancelled", "canceled"], ["expired", "failed"]] as const) {
  virtualTest(
    `a job that ends as ${outcome} has ended, and allows another attempt`,
    async (rig) => {
      await rig.submit("k");
      assert.partialDeepStrictEqual((await finished(rig, 60)).json, {
        job: { status },
        next_attempt: 2,
      });
      assert.equal((await rig.submit("k", { attempt: 2 })).status, 200);
    },
    { sume: { jobMs: SECOND, jobOutcome: outcome } },
  );
}

virtualTest("a replay at the proxy shows the job as last known", async (rig) => {
  const ask = () => rig.call(PAID_PATH, BODY, { "idempotency-key": "k" });
  const { job } = (await ask()).json.data;
  await rig.clock.sleep(MINUTE);
  const { data } = (await ask()).json;
  assert.partialDeepStrictEqual(data, {
    terminal: true,
    result_ready: true,
    idempotency_hit: true,
    job: { id: job.id, status: "completed", input: BODY },
  });
  assert.equal(data.job.result.artifacts.length, 1);
  assert.equal(rig.sends().length, 1);
}, { sume: { jobMs: SECOND } });

virtualTest("a status that passes through the proxy counts as news", async (rig) => {
  const { id } = (await rig.submit("k")).json.job;
  rig.sume.finishJob(id);
  await rig.call(`/v1/jobs/${id}/status`);
  await rig.clock.sleep(5 * SECOND);
  const [listed] = (await rig.call("/submits")).json.submits;
  assert.partialDeepStrictEqual(listed, {
    job: { status: "completed" },
    charges: [{ state: "charged" }],
  });
}, { sume: { pollSeconds: 300 } });

for (const code of ["insufficient_scope", "not_found"] as const) {
  virtualTest(
    `a job whose reads get ${code} for hours needs a person, until it can be read`,
    async (rig) => {
      const { id } = (await rig.submit("k")).json.job;
      rig.sume.addFaults({ kind: "error", code, path: `/v1/jobs/${id}*`, forMs: 5 * HOUR });
      rig.sume.finishJob(id);
      await rig.clock.sleep(4.9 * HOUR);
      const needy = async () => (await rig.call("/submits?code=job_unreadable")).json.submits;
      assert((await needy())[0].job.unreadable_since);
      assert.match((await rig.call("/metrics")).text, /^once_unreadable_jobs 1$/m);
      assert(polls(rig).length < 60, `${polls(rig).length} polls`);
      await rig.clock.sleep(HOUR / 2);
      assert.deepEqual(await needy(), []);
      assert.deepEqual(rig.events.map(({ json }) => json.event), ["job.completed"]);
    },
    { env: { ONCE_EVENTS_URL: EVENTS_URL } },
  );
}

virtualTest("waiters, readers and events share one poll, at Sume's pace", async (rig) => {
  await rig.submit("k");
  const waiters = [];
  for (let n = 0; n < 20; n++) {
    waiters.push(finished(rig, 120), rig.show("k").then(() => finished(rig, 120)));
    await rig.clock.sleep(700);
  }
  for (const { json } of await Promise.all(waiters)) assert.equal(json.job.status, "completed");
  await rig.clock.sleep(MINUTE);
  const between = gaps(polls(rig)).slice(0, 11);
  assert(between.every((gap) => gap >= 5 * SECOND && gap < 5.1 * SECOND), `${between}`);
  assert(polls(rig).length <= 14, `${polls(rig).length} polls`);

  const reads = rig.sume.sends({ method: "GET" }).length;
  assert.equal((await finished(rig, 120)).tookMs, 0);
  assert.equal(rig.sume.sends({ method: "GET" }).length, reads);
}, { sume: { jobMs: MINUTE, pollSeconds: 5 }, env: { ONCE_EVENTS_URL: EVENTS_URL } });

virtualTest("a wait that runs out is a 200", async (rig) => {
  await rig.submit("k");
  const answer = await finished(rig, 10);
  assert.deepEqual([answer.status, answer.tookMs], [200, 10 * SECOND]);
  assert.match(answer.json.job.status, /queued|processing/);
  assert.equal((await rig.call("/submits/k?until=finished")).tookMs, 45 * SECOND);
  assert.equal(rig.sends().length, 1);
});

virtualTest("polls keep to the read pause, and outlast errors", async (rig) => {
  await rig.submit("k");
  rig.sume.addFaults(
    { kind: "error", code: "rate_limited", scope: "read", retryAfter: 30, method: "GET" },
    { kind: "gateway", method: "GET", times: 4 },
    { kind: "error", code: "not_found", method: "GET", times: 2 },
  );
  assert.equal((await finished(rig, 300)).json.job.status, "completed");
  assert(gaps(polls(rig))[0] >= 30 * SECOND);
  assert.equal(rig.sends().length, 1);
}, { sume: { jobMs: SECOND } });

for (const runIdAt of ["data.job.id", "data.id", "data.request_id"] as const) {
  virtualTest(`a run named at ${runIdAt} is followed at its own status_url`, async (rig) => {
    const { json } = await rig.submit("k", { path: "/v1/formats/promo/runs" });
    assert.equal(json.job.id, rig.sume.charges("k")[0].jobId);
    assert.equal((await finished(rig, 60)).json.job.status, "completed");
  }, { sume: { jobMs: 5 * SECOND, runIdAt, runReadRoute: "format-runs" } });
}

virtualTest("a failed run that is read at its own route allows the next attempt", async (rig) => {
  const run = { path: "/v1/formats/promo/runs" };
  await rig.submit("k", run);
  assert.equal((await finished(rig, 60)).json.next_attempt, 2);
  const retry = await rig.submit("k", { ...run, attempt: 2 });
  assert.equal(retry.status, 200, retry.text);
}, { sume: { jobMs: SECOND, jobOutcome: "failed", runReadRoute: "format-runs" } });

virtualTest("a status_url on another origin is not followed", async (rig) => {
  const data = { job: { id: "job_x" }, status_url: `${UPSTREAM}0/v1/elsewhere/status` };
  rig.sume.addFaults({ kind: "answer", status: 202, body: JSON.stringify({ data }) });
  await rig.submit("k");
  await finished(rig, 1);
  assert.equal(polls(rig)[0].path, "/v1/jobs/job_x/status");
});

virtualTest("a wait for 100 keys ends when the last of their jobs does", async (rig) => {
  const keys = keysOf("k", 100);
  await rig.handOver(...keys);
  const query = keys.map((key) => `key=${key}`).join("&");
  const settled = await rig.call(`/submits?${query}`, undefined, { prefer: "wait=60" });
  assert.deepEqual(
    settled.json.submits.map(({ key, state }: Json) => [key, state]),
    keys.map((key) => [key, "accepted"]),
  );
  const [last, ...others] = rig.sume.charges().map(({ jobId }) => jobId);
  for (const jobId of others) rig.sume.finishJob(jobId);
  rig.clock.timer(20 * SECOND, () => rig.sume.finishJob(last, "failed"));
  const { json, tookMs } = await rig.call(`/submits?${query}&until=finished`);
  assert(tookMs >= 20 * SECOND && tookMs < 22 * SECOND);
  for (const { job } of json.submits) {
    assert(job.id === last ? job.error.code : job.artifacts.length === 1);
  }
});
