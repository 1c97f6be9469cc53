import { assert, BODY, PAID_PATH } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

const ORIGIN = "http://127.0.0.1";

Deno.test("answers, jobs and webhooks are dated by Sume's own clock", async () => {
  const { sume, app, create, pass } = virtualSume({ clockOffsetMs: -7_200_000 });
  const { headers, json } = await create("k", { webhook_url: `${ORIGIN}:1/hook` });
  const sumeTime = sume.sends()[0].at - 7_200_000;
  assert.equal(Date.parse(headers.get("date")!), sumeTime);
  assert.equal(Date.parse(json.data.job.created_at), sumeTime);
  await pass(1000);
  assert.equal(app.posted[0].headers.get("x-sume-webhook-timestamp"), `${sumeTime / 1000 + 1}`);
  sume.configure({ dateHeader: false });
  assert.equal((await create("k")).headers.get("date"), null);
});

Deno.test("a job names its model, and its input can differ from the request", async () => {
  const { create } = virtualSume({ renameInput: true });
  const body = { model: "still", quality: "low", image_urls: ["a"] };
  const { job } = (await create("a", body, { path: "/v1/image-router/generate" })).json.data;
  assert.equal(job.model, "still");
  assert.deepEqual(job.input, { quality: "low", reference_image_urls: ["a"] });
  const models = { [PAID_PATH]: "video-1.0", "/v1/models/sume/wand/v1.0/runs": "sume/wand" };
  for (const [path, model] of Object.entries({ ...models, "/v1/tts-router/generate": null })) {
    assert.equal((await create(path, BODY, { path })).json.data.job.model, model);
  }
});

Deno.test("a job can show the model that ran, a trimmed prompt and copies of its images", async () => {
  const { sume, create } = virtualSume({
    modelAliases: { "sume/auto": "still" },
    trimPrompt: true,
    rehostImages: true,
  });
  const body = { model: "sume/auto", prompt: " A kite\n", image_url: "a", image_urls: ["b", "c"] };
  const { job } = (await create("k", body)).json.data;
  assert.deepEqual([job.model, job.input.model, job.input.prompt], ["still", "still", "A kite"]);
  const urls = [job.input.image_url, ...job.input.image_urls];
  assert.equal(new Set(urls.filter((url) => url.startsWith(ORIGIN))).size, 3);
  // A repeat is still compared with what was sent, and not with what the job shows.
  assert.equal((await create("k", body)).json.data.idempotency_hit, true);
  assert.equal((await create("k", job.input)).status, 409);
  assert.equal(sume.charges().length, 1);
});

Deno.test("in Bearer-only mode, x-api-key is a 401", async () => {
  const { sume, get } = virtualSume({ auth: "bearer" });
  assert.equal((await get("/v1/jobs")).status, 401);
  const headers = { authorization: "Bearer a" };
  assert.equal((await sume.fetch(new Request(`${ORIGIN}/v1/jobs`, { headers }))).status, 200);
});

Deno.test("a result can come after completion, and its links need no key", async () => {
  const { sume, create, get, pass } = virtualSume({ resultDelayMs: 2000, apiKeys: ["a"] });
  const { job, status_url, result_url } = (await create("k")).json.data;
  await pass(2999);
  assert.partialDeepStrictEqual((await get(status_url)).json.data, {
    sume_status: "completed",
    terminal: true,
    result_ready: false,
  });
  assert.equal((await get(`/v1/jobs/${job.id}`)).json.data.job.result, null);
  assert.equal((await get(result_url)).status, 409);
  await pass(1);
  const { artifacts: [artifact], poster_url } = (await get(result_url)).json.data.result;
  for (const url of [artifact.url, poster_url]) {
    const response = await sume.fetch(new Request(url));
    assert.equal(response.headers.get("content-type"), artifact.content_type);
    assert.match(await response.text(), /^<svg/);
  }
  assert.equal((await get("/files/download/nothing.svg")).status, 404);
});

Deno.test("a cancel says whether it came in time", async () => {
  const { create, post } = virtualSume({ runningPlaces: 1, cancelsRunningJobs: false });
  const [running, queued] = [await create("a"), await create("b")];
  assert.equal((await post(running.json.data.cancel_url)).json.data.canceled, false);
  assert.equal((await post(queued.json.data.cancel_url)).json.data.canceled, true);
});

Deno.test("selecting a workspace and rotating the secret are free", async () => {
  const { sume, post } = virtualSume();
  assert.equal((await post("/v1/workspaces/select")).status, 200);
  const { signing_secret } = (await post("/v1/webhooks/signing-secret/rotate")).json.data;
  assert.deepEqual(sume.settings.webhookSecrets, [signing_secret, "simulator-secret"]);
  assert.deepEqual(sume.charges(), []);
});

Deno.test("an upload's link takes a PUT with no key", async () => {
  const { sume, post } = virtualSume();
  const { upload_url, public_url } = (await post("/v1/files/generate-upload-url")).json.data;
  const response = await sume.fetch(new Request(upload_url, { method: "PUT", body: "abc" }));
  assert.equal((await response.json()).data.size, 3);
  assert(public_url.startsWith(ORIGIN));
});
