import { assert, BODY } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

const ROUTER = { path: "/v1/video-router/generate" };
const models = {
  "clip/fast": { usdPerSecond: 0.1, resolutions: { "720p": 1, "1080p": 2 } },
  "video-1.0": { usd: 3 },
  still: { kind: "image", usd: 0.006, qualities: { low: 1, high: 10 } },
} as const;

Deno.test("a job is priced by its model, duration and resolution", async () => {
  const { sume, create } = virtualSume({ models });
  await create("usual", { model: "clip/fast" }, ROUTER);
  await create("long", { model: "clip/fast", duration: 8, resolution: "1080p" }, ROUTER);
  await create("by path", BODY);
  await create("unlisted", { model: "other", quality: "high" }, ROUTER);
  assert.deepEqual(sume.charges().map(({ usd }) => usd), [0.5, 1.6, 3, 0.4]);
});

Deno.test("the estimate takes the dearest of what is missing, for listed models only", async () => {
  const { sume, post } = virtualSume({ models });
  const estimate = async (model: string, input = {}) =>
    (await post("/v1/open/estimate", { model, input })).json;
  assert.deepEqual((await estimate("still", { quality: "low", colour: 1 })).data, {
    model: "still",
    usd: "0.006",
    usd_micros: 6000,
    route: "/v1/image-router/generate",
  });
  assert.equal((await estimate("still")).data.usd, "0.06");
  assert.equal((await estimate("clip/fast", { duration: "soon" })).data.usd, "1.00");
  for (const model of ["other", "constructor"]) {
    assert.equal((await estimate(model)).error.code, "model_not_found");
  }
  assert.deepEqual(sume.charges(), []);
});

Deno.test("an estimate counts as a write or as a read", async () => {
  for (const [estimateIsWrite, status] of [[true, 429], [false, 202]] as const) {
    const { post, create } = virtualSume({ writeBudget: 1, estimateIsWrite });
    await post("/v1/open/estimate");
    assert.equal((await create("k")).status, status);
  }
});

Deno.test("the catalog lists the models with their prices, and needs no key", async () => {
  const { sume, get } = virtualSume({ models, apiKeys: ["a"] });
  const { data } = await (await sume.fetch(new Request("http://127.0.0.1/v1/open/catalog"))).json();
  assert.deepEqual(data.models.map(({ id }: { id: string }) => id), Object.keys(models));
  for (const name of ["clip/fast", "clip%2Ffast"]) {
    assert.deepEqual((await get(`/v1/open/catalog/${name}`)).json.data, data.models[0]);
  }
  assert.partialDeepStrictEqual(data.models[0].pricing, {
    unit: "second",
    options: [{ resolution: "720p", usd: "0.10" }, { resolution: "1080p", usd: "0.20" }],
  });
  assert.equal((await get("/v1/open/catalog/%zz")).json.error.code, "model_not_found");
});

Deno.test("a hold is captured a moment after completion, at any ratio", async () => {
  for (const [captureRatio, captured, released] of [[1, 40, 0], [0.5, 20, 20], [1.5, 60, 0]]) {
    const { sume, create, get, pass } = virtualSume({
      balanceUsd: 1,
      captureMs: 700,
      captureRatio,
    });
    const { job, usage } = (await create("k")).json.data;
    const read = async () => (await get(`/v1/jobs/${job.id}`)).json.data.job;
    assert.deepEqual([usage.usd, job.usage_summary], ["0.40", null]);
    await pass(1699);
    assert.partialDeepStrictEqual(await read(), {
      status: "completed",
      usage_summary: { status: "reserved", final: false, captured_usd_cents: 0 },
    });
    assert.partialDeepStrictEqual(sume.wallet(), { balanceUsd: 0.6, heldUsd: 0.4, chargedUsd: 0 });
    await pass(1);
    assert.deepEqual((await read()).usage_summary, {
      status: "captured",
      final: true,
      reserved_usd_cents: 40,
      captured_usd_cents: captured,
      refunded_usd_cents: 0,
      released_usd_cents: released,
    });
    assert.deepEqual(sume.wallet(), {
      balanceUsd: (100 - captured) / 100,
      heldUsd: 0,
      chargedUsd: captured / 100,
      refundedUsd: 0,
    });
    assert.equal(sume.charges()[0].finalUsd, captured / 100);
  }
});

Deno.test("every end but completion is refunded", async () => {
  for (const jobOutcome of ["failed", "canceled", "cancelled", "expired"] as const) {
    const { sume, create, get, pass } = virtualSume({ balanceUsd: 1, jobOutcome });
    const { job, status_url } = (await create("k")).json.data;
    await pass(1000);
    assert.partialDeepStrictEqual((await get(status_url)).json.data, {
      sume_status: jobOutcome,
      terminal: true,
    });
    assert.partialDeepStrictEqual((await get(`/v1/jobs/${job.id}`)).json.data.job.usage_summary, {
      status: "refunded",
      final: true,
      captured_usd_cents: 0,
      refunded_usd_cents: 40,
    });
    assert.deepEqual(sume.wallet(), { balanceUsd: 1, heldUsd: 0, chargedUsd: 0, refundedUsd: 0.4 });
  }
});

Deno.test("part of a cent shows as a cent, and is debited as one or exactly", async () => {
  for (const [debit, chargedUsd] of [["cents", 0.01], ["exact", 0.004]] as const) {
    const { sume, create, get, pass } = virtualSume({ priceUsd: 0.004, debit });
    assert.equal((await create("k")).json.data.usage.usd, "0.01");
    await pass(1000);
    assert.equal((await get("/v1/jobs")).json.data.jobs[0].usage_summary.captured_usd_cents, 1);
    assert.equal(sume.wallet().chargedUsd, chargedUsd);
  }
});

Deno.test("the cents, a listed job's cost and a run's cost can each be left out", async () => {
  const { create, get } = virtualSume({
    usageCents: false,
    listShowsCost: false,
    runShowsCost: false,
  });
  const summary = async (id: string) => (await get(`/v1/jobs/${id}`)).json.data.job.usage_summary;
  const { job } = (await create("job")).json.data;
  assert.deepEqual(await summary(job.id), { status: "reserved", final: false });
  assert.equal((await get("/v1/jobs")).json.data.jobs[0].usage_summary, null);
  const run = (await create("run", BODY, { path: "/v1/formats/promo/runs" })).json.data;
  assert.deepEqual([run.usage, await summary(run.job.id)], [undefined, null]);
});

Deno.test("a failed job can be charged for, and a canceled one is still refunded", async () => {
  for (const [jobOutcome, chargedUsd] of [["failed", 0.4], ["canceled", 0]] as const) {
    const { sume, create, pass } = virtualSume({ chargesFailedJobs: true, jobOutcome });
    await create("k");
    await pass(1000);
    assert.partialDeepStrictEqual(sume.wallet(), { chargedUsd, heldUsd: 0 });
  }
});

Deno.test("a run never costs more than its spend cap", async () => {
  const { sume, create, pass } = virtualSume({ priceUsd: 8, captureRatio: 2 });
  await create("k", { generation_spend_cap_usd: 10 }, { path: "/v1/formats/promo/runs" });
  await pass(1000);
  assert.equal(sume.wallet().chargedUsd, 10);
});

Deno.test("each balance route shows the balance, or refuses the key", async () => {
  const { sume, get } = virtualSume({ balanceUsd: 0 });
  assert.deepEqual((await get("/v1/balance")).json.data.balance, {
    available_usd: "0.00",
    state: "empty",
  });
  sume.topUp(2.5);
  assert.equal((await get("/v1/balance")).json.data.balance.state, "funded");
  sume.configure({ balanceRoutes: "open" });
  assert.equal((await get("/v1/balance")).status, 403);
  assert.deepEqual((await get("/v1/open/balance")).json.data, {
    balance: 2.5,
    balance_usd_micros: 2_500_000,
  });
  sume.configure({ balanceRoutes: "none" });
  assert.equal((await get("/v1/open/balance")).status, 403);
});
