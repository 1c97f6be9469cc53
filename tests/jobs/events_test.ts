import { createHmac } from "node:crypto";
import {
  assert,
  assertEventNames,
  type Json,
  type Received,
  Receiver,
  startRig,
  until,
} from "../support/mod.ts";

const SECRET = "events-secret";

/** What an app does with Sume's own webhooks, as Sume's guide describes it. */
function receiveAsFromSume({ method, headers, text, json }: Received): number {
  const timestamp = headers.get("x-sume-webhook-timestamp");
  const digest = createHmac("sha256", SECRET).update(`${timestamp}.${text}`).digest("hex");
  const signed = headers.get("x-sume-webhook-signature")?.split(",").includes(`sume-v1=${digest}`);
  if (!signed || Math.abs(Date.now() / 1000 - Number(timestamp)) > 300) return 401;
  const shaped = method === "POST" && /^job\.(completed|failed|canceled)$/.test(json.event) &&
    json.request_id === json.job_id && Array.isArray(json.payload.artifacts) &&
    json.status === (json.event === "job.completed" ? "OK" : "ERROR");
  return shaped ? 200 : 400;
}

Deno.test("events come by polling alone, across a SIGKILL, as Sume's own webhooks would", async () => {
  await using app = new Receiver();
  await using sumeItself = new Receiver();
  app.respond = sumeItself.respond = receiveAsFromSume;
  await using rig = await startRig({
    sume: { jobMs: null, webhookUrl: sumeItself.url, webhookSecrets: [SECRET] },
    env: { ONCE_EVENTS_URL: app.url, ONCE_EVENTS_SECRET: SECRET },
  });
  const { sume, sidecar } = rig;
  assert.equal(sidecar.webhookUrl, "");
  const ends = ["completed", "failed", "canceled"] as const;
  for (const key of ends) await sidecar.submit({ key });
  await sidecar.kill();
  for (const key of ends) sume.finishJob(sume.charges(key)[0].jobId, key);
  await sidecar.start();

  await until(() => app.received.length >= 3 && sumeItself.taken.length >= 3);
  assert.deepEqual(app.received.map(({ status }) => status), [200, 200, 200]);
  for (const key of ends) {
    const find = ({ taken }: Receiver): Json =>
      taken.find(({ json }) => json.event === `job.${key}`)!.json;
    const { submit, ...event } = find(app);
    assertEventNames(submit, key);
    assert.deepEqual(submit.charges.map(({ usd }: Json) => usd), ["0.40"]);
    // The event has all of the job's result, where a webhook has only its artifacts.
    const { poster_url: _, ...payload } = event.payload;
    assert.deepEqual({ error: null, ...event, payload }, { error: null, ...find(sumeItself) });
  }
  assert.equal(new Set(app.taken.map(({ headers }) => headers.get("idempotency-key"))).size, 3);
});
