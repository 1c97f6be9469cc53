import { assert, BODY } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

const RUNS = { path: "/v1/formats/promo/runs" };

Deno.test("a job is queued, runs and completes with no timer", async () => {
  const { create, get, pass, timers } = virtualSume({ jobMs: 1000 });
  const { status_url, result_url, job } = (await create("k")).json.data;
  assert.equal(timers.size, 0);
  assert.equal((await get(result_url)).json.error.code, "job_not_completed");
  const seen = [];
  for (let step = 0; step < 3; step++) {
    const { sume_status, status, terminal } = (await get(status_url)).json.data;
    seen.push([sume_status, status, terminal]);
    await pass(500);
  }
  assert.deepEqual(seen, [
    ["queued", "IN_QUEUE", false],
    ["processing", "IN_PROGRESS", false],
    ["completed", "COMPLETED", true],
  ]);
  const { result } = (await get(result_url)).json.data;
  assert.deepEqual((await get(`/v1/jobs/${job.id}`)).json.data.job.result, result);
  assert((await get(result.artifacts[0].url)).text.includes(job.id));
});

Deno.test("a failed or canceled job is refunded, and its key keeps returning it", async () => {
  const { sume, create, post, pass } = virtualSume({ balanceUsd: 0.8, jobOutcome: "failed" });
  await create("fails");
  const { cancel_url } = (await create("canceled")).json.data;
  assert.equal(sume.settings.balanceUsd, 0);
  await post(cancel_url);
  await pass(1000);
  assert.equal(sume.settings.balanceUsd, 0.8);
  assert.equal((await create("fails")).json.data.job.status, "failed");
  assert.equal((await create("canceled")).json.data.job.status, "canceled");
  assert.deepEqual(sume.charges().map(({ refunded }) => refunded), [true, true]);
});

Deno.test("a run fails on its spend cap until the cap is raised", async () => {
  const { sume, create, pass } = virtualSume({ runNeedsUsd: 10 });
  const run = (key: string, cap: number) => create(key, { generation_spend_cap_usd: cap }, RUNS);
  await run("low", 5);
  await run("raised", 10);
  assert.equal((await run("over", 501)).status, 400);
  await pass(1000);
  assert.deepEqual(sume.charges().map(({ jobId }) => sume.jobStatus(jobId)), [
    "failed",
    "completed",
  ]);
});

Deno.test("a run's id, flag and read route are where the settings put them", async () => {
  const { sume, create, get } = virtualSume({
    runIdAt: "data.id",
    runFlagAt: "top",
    runReadRoute: "format-runs",
  });
  const { data, idempotency_hit } = (await create("k", BODY, RUNS)).json;
  assert.deepEqual([data.id, data.job, idempotency_hit], [
    sume.charges()[0].jobId,
    undefined,
    false,
  ]);
  assert.equal((await get(data.status_url)).status, 200);
  assert.equal((await get(`/v1/jobs/${data.id}`)).status, 404);
  assert.deepEqual((await get("/v1/jobs")).json.data.jobs, []);
  sume.configure({ runIdAt: "data.request_id" });
  assert.equal((await create("k", BODY, RUNS)).json.data.request_id, data.id);
});

Deno.test("sync mode answers 200 for work that ends within its wait, else 202", async () => {
  for (const [jobMs, status] of [[1000, 200], [31_000, 202]]) {
    const { create, pass } = virtualSume({ jobMs });
    const answer = create("k", { ...BODY, mode: "sync" });
    await pass(30_000);
    assert.equal((await answer).status, status);
    assert.equal((await answer).json.data.idempotency_hit, false);
  }
});

Deno.test("the list pages newest first and refuses what it does not know", async () => {
  const { create, get } = virtualSume();
  for (const key of "abcde") await create(key);
  const pages = [];
  for (let query = ""; pages.length < 9;) {
    const { jobs, next_cursor } = (await get(`/v1/jobs?limit=2${query}`)).json.data;
    pages.push(jobs.map((job: { idempotency_key: string }) => job.idempotency_key).join(""));
    if (!next_cursor) break;
    query = `&starting_after=${next_cursor}`;
  }
  assert.deepEqual(pages, ["ed", "cb", "a"]);
  for (const query of ["limit=101", "key=a", "starting_after=nothing"]) {
    assert.equal((await get(`/v1/jobs?${query}`)).status, 400);
  }
});

Deno.test("free POSTs cost nothing", async () => {
  const { sume, post } = virtualSume();
  const paths = "open/estimate generation/admission-preview files/generate-upload-url " +
    "files/upload assets assets/upload-url assets/a/complete webhooks/test-deliveries";
  for (const path of paths.split(" ")) assert.equal((await post(`/v1/${path}`)).status, 200);
  assert.deepEqual(sume.charges(), []);
});
