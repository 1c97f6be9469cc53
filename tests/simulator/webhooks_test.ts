import { assert, BODY, signWebhook } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

const HOOKED = { ...BODY, webhook_url: "http://127.0.0.1:1/hook" };

Deno.test("a signature matches Sume's test vector, and a rotation adds one", () => {
  const sign = (...secrets: string[]) =>
    signWebhook(secrets, "hello", 1_700_000_000_000)["x-sume-webhook-signature"];
  assert.equal(
    sign("s3cret"),
    "sume-v1=babfa8b593140ee3160bea38210f8fea6712e1f6e073328eb52c4e965bc0ab8d",
  );
  assert.equal(sign("new", "s3cret"), `${sign("new")},${sign("s3cret")}`);
});

Deno.test("a webhook is signed and names its job", async () => {
  const { app, create, pass } = virtualSume({ webhookSecrets: ["s"], jobOutcome: "failed" });
  const { id } = (await create("k", HOOKED)).json.data.job;
  await pass(1000);
  const [request] = app.posted;
  const text = await request.text();
  const { event, job_id, status, error } = JSON.parse(text);
  assert.deepEqual([event, job_id, status], ["job.failed", id, "ERROR"]);
  assert.equal(error.code, "generation_failed");
  for (const [name, value] of Object.entries(signWebhook(["s"], text, 1_700_000_001_000))) {
    assert.equal(request.headers.get(name), value);
  }
});

Deno.test("a webhook comes early, on time, late or never, in as many copies as set", async () => {
  const counts = { early: [2, 2, 2], on_time: [0, 2, 2], late: [0, 0, 2], never: [0, 0, 0] };
  for (const webhookTiming of ["early", "on_time", "late", "never"] as const) {
    const { app, create, pass } = virtualSume({ webhookTiming, webhookCopies: 2 });
    assert.equal((await create("k", HOOKED)).json.data.job.status, "queued");
    const seen = [app.posted.length];
    for (const ms of [1000, 5000]) {
      await pass(ms);
      seen.push(app.posted.length);
    }
    assert.deepEqual(seen, counts[webhookTiming]);
  }
});

Deno.test("a refused webhook is tried ten times, and again on redelivery", async () => {
  const { sume, app, create, post, pass } = virtualSume();
  app.status = 500;
  const { id } = (await create("k", HOOKED)).json.data.job;
  await pass(60_000);
  app.status = 200;
  await post(`/v1/jobs/${id}/webhook/redeliver`);
  await pass(60_000);
  assert.deepEqual(sume.deliveries().map(({ result }) => result), [...Array(10).fill(500), 200]);
});

Deno.test("a webhook never leaves this machine", async () => {
  const { sume, app, create, pass } = virtualSume();
  const urls = ["https://app.invalid/", "http://127.0.0.1.invalid/", "http://127.0.0.1@a.invalid/"];
  for (const url of urls) await create(url, { webhook_url: url });
  await pass(60_000);
  assert.deepEqual(app.posted, []);
  assert.deepEqual(sume.deliveries().map(({ result }) => result), urls.map(() => "not_loopback"));
  assert.throws(() => sume.configure({ webhookUrl: urls[0] }), /webhookUrl: must be a loopback/);
});
