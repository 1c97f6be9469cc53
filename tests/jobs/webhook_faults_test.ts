import {
  API_KEY,
  assert,
  assertEventNames,
  assertOneCharge,
  BODY,
  bothDoors,
  call,
  PAID_PATH,
  type Received,
  Receiver,
  type Rig,
  startRig,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";

/** Sume asks for so slow a poll that only a webhook can bring news in time. */
function startWebhookRig(app: Receiver): Promise<Rig> {
  return startRig({
    sume: { jobMs: null, pollSeconds: 300 },
    env: { SUME_WEBHOOK_SECRET: WEBHOOK_SECRET, ONCE_EVENTS_URL: app.url },
  });
}

function about(events: Received[], jobId: string | undefined): Received[] {
  return events.filter(({ json }) => json.job_id === jobId);
}

function idempotencyKeys(events: Received[]): Set<string | null> {
  return new Set(events.map(({ headers }) => headers.get("idempotency-key")));
}

/** Sees one more job through, so that any event that was due before it has come. */
async function flushEvents({ sume, sidecar }: Rig, app: Receiver): Promise<void> {
  const { jobId } = await sidecar.ask("proxy", "flush");
  sume.finishJob(jobId!);
  await until(() => about(app.taken, jobId).length);
}

// cds-snc/notification-api#1731
Deno.test("a webhook that comes before its receipt is joined, even if that answer is lost", () =>
  bothDoors(async (door) => {
    await using app = new Receiver();
    await using rig = await startWebhookRig(app);
    const { sume, sidecar } = rig;
    sume.configure({ webhookTiming: "early" });
    sume.addFaults({ kind: "reset", when: "after", key: "lost" });

    for (const key of ["answered", "lost"]) {
      const answer = await sidecar.ask(door, key);
      assertOneCharge(sume, key, answer);
      const { result } = sume.deliveries().find(({ jobId }) => jobId === answer.jobId)!;
      assert.match(String(result), /^2\d\d$/);
      await until(() => about(app.taken, answer.jobId).length);
      assert.equal((await sidecar.show(key)).job.status, "completed");
    }
    await flushEvents(rig, app);
    for (const key of ["answered", "lost"]) {
      const events = about(app.received, sume.charges(key)[0].jobId);
      assert.deepEqual(events.map(({ json }) => json.event), ["job.completed"]);
      assertEventNames(events[0].json.submit, key);
    }
  }));

// cds-snc/notification-api#1731
Deno.test("a finished job's status never moves backwards", async () => {
  await using app = new Receiver();
  await using rig = await startWebhookRig(app);
  const { sume, sidecar } = rig;
  sume.configure({ webhookTiming: "early" });
  const first = await sidecar.submit({ key: "k" });
  assert.equal(first.json.receipt.data.job.status, "queued");
  const [{ json: event }] = await until(() => app.taken.length > 0 && app.taken);

  const stale = { data: { job: first.json.receipt.data.job } };
  sume.addFaults({
    kind: "answer",
    path: `/v1/jobs/${event.job_id}`,
    times: "always",
    status: 200,
    headers: { "content-type": "application/json" },
    body: JSON.stringify(stale),
  });
  await sidecar.restart();
  await sidecar.webhook(event);
  await flushEvents(rig, app);
  assert.equal((await sidecar.submit({ key: "k" })).json.job.status, "completed");
  assert.equal((await sidecar.show("k")).job.status, "completed");
});

// postel-sh/postel#129
Deno.test("ten copies of a webhook are one event, delivered until the app takes it", async () => {
  await using app = new Receiver();
  await using rig = await startWebhookRig(app);
  const { sume, sidecar } = rig;
  app.respond = () => app.received.length === 1 ? 500 : 200;
  sume.configure({ webhookCopies: 10 });
  const { jobId } = await sidecar.ask("submit API", "k");
  sume.finishJob(jobId!);

  await until(() => sume.deliveries().length >= 10 && app.taken.length);
  for (const { result } of sume.deliveries()) assert.match(String(result), /^2\d\d$/);
  await flushEvents(rig, app);
  const events = about(app.received, jobId);
  assert.deepEqual(events.map(({ status }) => status), [500, 200]);
  assert.equal(events[1].text, events[0].text);
  assert.equal(idempotencyKeys(events).size, 1);
  assert(!idempotencyKeys(events).has(null));
});

// postel-sh/postel#129
Deno.test("a webhook acknowledged just before a SIGKILL still reaches the app", async () => {
  await using app = new Receiver();
  await using rig = await startWebhookRig(app);
  const { sume, sidecar } = rig;
  app.respond = () => 500;
  // The sidecar cannot poll for a job that it never submitted, so only its store can know of it.
  const direct = await call(sume.url + PAID_PATH, {
    body: BODY,
    headers: { "x-api-key": API_KEY },
  });
  const jobIds: string[] = [direct.json.data.job.id, (await sidecar.ask("proxy", "k")).jobId];
  for (const jobId of jobIds) sume.finishJob(jobId);
  await until(() => sume.deliveries().length >= 2);
  await sidecar.kill();
  for (const { result } of sume.deliveries()) assert.match(String(result), /^2\d\d$/);

  const restartedAt = Date.now();
  app.respond = () => 200;
  await sidecar.start();
  for (const jobId of jobIds) {
    await until(() => about(app.taken, jobId).some(({ at }) => at > restartedAt));
    assert.equal(idempotencyKeys(about(app.received, jobId)).size, 1);
  }
});
