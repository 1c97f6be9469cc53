import {
  API_KEY,
  assert,
  assertEventNames,
  BODY,
  call,
  PAID_PATH,
  Receiver,
  signWebhook,
  startRig,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";

Deno.test("webhooks", async (t) => {
  await using app = new Receiver();
  // Sume asks for so slow a poll that only a webhook can bring news in time.
  await using rig = await startRig({
    sume: { jobMs: null, pollSeconds: 300 },
    env: {
      SUME_WEBHOOK_SECRET: WEBHOOK_SECRET,
      ONCE_EVENTS_URL: app.url,
      ONCE_TOKEN: "a-token-for-tests",
    },
  });
  const { sume, sidecar } = rig;
  const eventsOf = (jobId?: string) => app.received.filter(({ json }) => json.job_id === jobId);
  const eventOf = (jobId?: string) => until(() => eventsOf(jobId)[0]);
  const reads = (jobId?: string) => sume.sends({ path: `/v1/jobs/${jobId}*` }).length;
  /** A job that has had its first poll. */
  async function polledJob(key: string) {
    const { jobId } = await sidecar.ask("proxy", key);
    await sidecar.show(key);
    await until(() => reads(jobId));
    return jobId!;
  }

  await t.step("have a port that serves nothing else, and no place on the main one", async () => {
    const { origin, pathname } = new URL(sidecar.webhookUrl);
    assert.equal(pathname, "/webhooks/sume");
    for (const path of ["/", "/submits", "/metrics", "/healthz", "/v1/jobs"]) {
      const headers = { "x-api-key": API_KEY };
      assert.equal((await call(origin + path, { headers })).status, 404, path);
    }
    assert.equal((await sidecar.call(pathname, { body: {} })).status, 404);
  });

  await t.step("are refused unless recent and signed over their very bytes", async () => {
    const body = '{ "event": "job.completed",\n  "job_id": "job_signed", "note": "凧" }';
    const post = (text: string, secrets: string[], ageMs = 0) =>
      call(sidecar.webhookUrl, {
        body: text,
        headers: signWebhook(secrets, body, Date.now() - ageMs),
      });
    for (
      const answer of [
        await call(sidecar.webhookUrl, { body }),
        await post(body, ["other"]),
        await post(body, [WEBHOOK_SECRET], 601_000),
        await post(JSON.stringify(JSON.parse(body)), [WEBHOOK_SECRET]),
      ]
    ) assert.equal(answer.status, 401);
    assert.equal(reads("job_signed"), 0);
    assert.equal((await post(body, ["old", WEBHOOK_SECRET], 500_000)).status, 200);
    assert.equal((await eventOf("job_signed")).json.note, "凧");
  });

  await t.step("are refused when too large", async () => {
    const event = { event: "job.completed", job_id: "job_large", pad: "x".repeat(1024 * 1024) };
    assert.equal((await sidecar.webhook(event)).status, 413);
  });

  await t.step("with an unknown event are acknowledged and logged", async () => {
    assert.equal((await sidecar.webhook({ event: "job.paused", job_id: "job_new" })).status, 200);
    await until(() => sidecar.logs.some(({ event }) => event === "job.paused"));
  });

  await t.step("end a wait, and become an event signed with the same secret", async () => {
    const jobId = await polledJob("waited");
    const waiting = sidecar.call("/submits/waited?until=finished");
    sume.finishJob(jobId);
    const { job } = (await waiting).json;
    assert.deepEqual([job.status, job.artifacts.length], ["completed", 1]);
    const { headers, text, json } = await eventOf(jobId);
    assertEventNames(json.submit, "waited");
    const at = Number(headers.get("x-sume-webhook-timestamp")) * 1000;
    assert.partialDeepStrictEqual(
      Object.fromEntries(headers),
      signWebhook([WEBHOOK_SECRET], text, at),
    );
  });

  await t.step("are only a nudge: Sume's record of the job is the truth", async () => {
    const jobId = await polledJob("nudged");
    const before = reads(jobId);
    await sidecar.webhook({ event: "job.completed", job_id: jobId, request_id: "req_1" });
    await until(() => reads(jobId) > before);
    assert.match((await sidecar.show("nudged")).job.status, /queued|processing/);
    sume.finishJob(jobId, "failed");
    assert.equal((await eventOf(jobId)).json.event, "job.failed");
  });

  await t.step(
    "for a job that this store never submitted are passed on, without submit",
    async () => {
      const headers = { "x-api-key": API_KEY, "idempotency-key": "elsewhere" };
      const { id } = (await call(sume.url + PAID_PATH, { body: BODY, headers })).json.data.job;
      sume.finishJob(id);
      const { json } = await eventOf(id);
      assert.equal(json.event, "job.completed");
      assert(!("submit" in json));
    },
  );

  await t.step("that are redelivered after a restart make no second event", async () => {
    const jobId = sume.charges("waited")[0].jobId;
    await sidecar.terminate();
    await sidecar.start();
    const delivered = sume.deliveries().length;
    await sidecar.call(`/v1/jobs/${jobId}/webhook/redeliver`, { method: "POST" });
    assert.equal((await until(() => sume.deliveries()[delivered])).result, 200);
    const last = await polledJob("last");
    sume.finishJob(last);
    await eventOf(last);
    const jobIds = app.received.map(({ json }) => json.job_id);
    assert.deepEqual(jobIds.sort(), ["job_signed", ...sume.charges().map((c) => c.jobId)].sort());
  });
});
