import { assert, BODY } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

Deno.test("jobs take the running places first in, first out", async () => {
  const { sume, create, pass } = virtualSume({ runningPlaces: 2 });
  for (const key of "abcde") await create(key);
  assert.deepEqual(sume.load(), { running: 2, queued: 3 });
  const [a, , c, d] = sume.charges();
  assert.deepEqual([sume.jobStatus(a.jobId), sume.jobStatus(c.jobId)], ["processing", "queued"]);
  await pass(400);
  sume.finishJob(d.jobId, "canceled");
  sume.finishJob(a.jobId, "canceled");
  await pass(5000);
  assert.deepEqual(
    sume.charges().map((
      { at, startedAt, endedAt },
    ) => [startedAt && startedAt - at, endedAt! - at]),
    [[0, 400], [0, 1000], [400, 1400], [null, 400], [1000, 2000]],
  );
  assert.deepEqual(sume.load(), { running: 0, queued: 0 });
});

Deno.test("a job that waited for its place sends its webhook on time", async () => {
  const { app, create, pass } = virtualSume({ runningPlaces: 1 });
  await create("first");
  await create("hooked", { ...BODY, webhook_url: "http://127.0.0.1:1/hook" });
  await pass(1999);
  assert.equal(app.posted.length, 0);
  await pass(1);
  assert.equal(app.posted.length, 1);
});

Deno.test("the queue holds five jobs for each place, and says so unless told not to", async () => {
  const { sume, create } = virtualSume({ runningPlaces: 1 });
  assert.deepEqual((await create("a")).json.data.generation_limits, {
    concurrency_limit: 1,
    queued_jobs_limit: 5,
    accepted_generation_jobs_limit: 6,
    active_generation_jobs: 1,
    queued_generation_jobs: 0,
    accepted_generation_jobs: 1,
    queue_capacity_remaining: 5,
  });
  for (const key of "bcdef") assert.equal((await create(key)).status, 202);
  assert.partialDeepStrictEqual((await create("g")).json.error, {
    code: "queue_full",
    details: { queued_generation_jobs: 5, queue_capacity_remaining: 0 },
  });
  sume.configure({ generationLimits: false });
  assert.equal((await create("g")).json.error.details, undefined);
  assert.equal((await create("a")).json.data.generation_limits, null);
  sume.configure({ runningPlaces: 4 });
  assert.deepEqual(sume.load(), { running: 4, queued: 2 });
});

Deno.test("Open refuses a job too many with a 400, flagged or not", async () => {
  for (const concurrencyLimitRetryable of [undefined, true, false]) {
    const { create, pass } = virtualSume({
      runningPlaces: 1,
      queuePlaces: 0,
      queueFullCode: "concurrency_limit_reached",
      concurrencyLimitRetryable,
      badRequestSpendsKey: true,
    });
    await create("a");
    const { status, json: { error } } = await create("b");
    assert.deepEqual([status, error.code], [400, "concurrency_limit_reached"]);
    assert.equal(error.retryable, concurrencyLimitRetryable);
    await pass(1000);
    assert.equal((await create("b")).status, 202);
  }
});

Deno.test("a job's length comes from its model, or is drawn from a range", async () => {
  const { sume, create, pass } = virtualSume({
    jobMs: [2000, 4000],
    models: { quick: { jobMs: 10 } },
  });
  await create("drawn");
  await create("quick", { model: "quick" });
  await pass(5000);
  assert.deepEqual(sume.charges().map(({ at, endedAt }) => endedAt! - at), [3000, 10]);
  assert.throws(() => sume.configure({ jobMs: [2, 1] }), /jobMs: must be in rising order/);
});

Deno.test("a slow submit makes its job at once and answers later", async () => {
  const { sume, create, pass } = virtualSume({ submitMs: 10_000 });
  const answer = create("k");
  await pass(9999);
  assert.deepEqual([sume.charges().length, sume.sends()[0].answer], [1, null]);
  await pass(1);
  assert.equal((await answer).status, 202);
});
