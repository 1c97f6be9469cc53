import { assert, type Json } from "../support/mod.ts";
import {
  EVENTS_URL,
  gaps,
  keysOf,
  MINUTE,
  SECOND,
  UPSTREAM,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";

const polls = (rig: VirtualRig) =>
  rig.sume.sends({ method: "GET" }).filter(({ path }) => path.endsWith("/status"));
const finished = (rig: VirtualRig, seconds: number) =>
  rig.call("/submits/k?until=finished", undefined, { prefer: `wait=${seconds}` });

virtualTest("a job is polled only while someone cares", async (rig) => {
  await rig.submit("k");
  await rig.clock.sleep(5 * MINUTE);
  assert.equal(rig.sume.sends({ method: "GET" }).length, 0);
  await rig.show("k");
  await rig.clock.sleep(5 * MINUTE);
  assert.equal(rig.sume.sends({ method: "GET" }).length, 1);
});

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

virtualTest("a wait that runs out is a 200, and its polls stop with it", async (rig) => {
  await rig.submit("k");
  const answer = await finished(rig, 10);
  assert.deepEqual([answer.status, answer.tookMs], [200, 10 * SECOND]);
  assert.match(answer.json.job.status, /queued|processing/);
  assert.equal((await rig.call("/submits/k?until=finished")).tookMs, 45 * SECOND);
  const before = polls(rig).length;
  await rig.clock.sleep(MINUTE);
  assert.equal(polls(rig).length, before);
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
