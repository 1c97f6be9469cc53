import {
  assert,
  assertOneCharge,
  BODY,
  DOORS,
  Receiver,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";
import { HAND_OVER, recordCounts, startCluster } from "./replicas_cluster.ts";

Deno.test("duplicates that reach different sidecars share one send, and each gets its result", async () => {
  await using cluster = await startCluster(3);
  const { sume, sidecars } = cluster;
  const keys = Array.from({ length: 20 }, (_, index) => `order-${index}`);
  sume.addFaults({ kind: "hold", times: "always" });
  const asked = keys.map((key) =>
    Promise.all(sidecars.flatMap((sidecar) => DOORS.map((door) => sidecar.ask(door, key))))
  );
  await until(() => sume.held >= keys.length);
  sume.clearFaults();
  sume.release();

  for (const [index, answers] of (await Promise.all(asked)).entries()) {
    const key = keys[index];
    assert.equal(sume.sends({ key }).length, 1);
    for (const answer of answers) assertOneCharge(sume, key, answer);
    assert.equal(answers.filter(({ replayed }) => !replayed).length, 1);
  }
});

Deno.test("of different requests racing for one key, one is sent and the others conflict", async () => {
  await using cluster = await startCluster(3);
  const { sume, sidecars } = cluster;
  for (let round = 0; round < 20; round++) {
    const key = `order-${round}`;
    const answers = await Promise.all(
      sidecars.map((sidecar, seed) => sidecar.ask("proxy", key, { body: { ...BODY, seed } })),
    );
    assert.deepEqual(answers.map(({ status }) => status).sort(), [202, 409, 409]);
    assert.deepEqual(
      sume.sends({ key }).map(({ bodyText }) => JSON.parse(bodyText!).seed),
      [answers.findIndex(({ status }) => status === 202)],
    );
  }
});

Deno.test("no sidecar answers from its cache after another has changed the submit", async (t) => {
  await using cluster = await startCluster(3, { sume: { jobMs: null } });
  const { sume, sidecars } = cluster;
  const [a, b, c] = sidecars;

  await t.step("a new attempt", async () => {
    const first = await a.ask("proxy", "k");
    const askAll = () =>
      Promise.all([a, b].flatMap((sidecar) => DOORS.map((door) => sidecar.ask(door, "k"))));
    for (const answer of [...await askAll(), ...await askAll()]) assertOneCharge(sume, "k", answer);

    sume.finishJob(first.jobId!, "failed");
    assertOneCharge(sume, "k:attempt-2", (await c.submit({ key: "k", attempt: 2 })).json);
    assert.equal((await b.show("k")).attempt, 2);
    for (const answer of await askAll()) assertOneCharge(sume, "k:attempt-2", answer);
  });

  await t.step("the same new attempt, asked of all at once", async () => {
    sume.finishJob(sume.charges("k:attempt-2")[0].jobId, "failed");
    const answers = await Promise.all(sidecars.map((s) => s.submit({ key: "k", attempt: 3 })));
    for (const { json } of answers) assertOneCharge(sume, "k:attempt-3", json);
    assert.equal(sume.sends({ key: "k:attempt-3" }).length, 1);
  });

  await t.step("a corrected request after a rejection", async () => {
    sume.addFaults({ kind: "error", code: "invalid_request", key: "r" });
    assert.equal((await a.ask("proxy", "r")).status, 400);
    const body = { prompt: "Corrected" };
    assertOneCharge(sume, "r", await b.ask("proxy", "r", { body }));
    assert.equal((await a.ask("proxy", "r")).code, "idempotency_conflict");
    assertOneCharge(sume, "r", await a.ask("proxy", "r", { body }));
    assert.equal(sume.sends({ key: "r" }).length, 2);
  });
});

Deno.test("a pause learned by one sidecar holds all within a second, and any can lift it", async () => {
  await using cluster = await startCluster(3);
  const { sume, sidecars: [a, b, c] } = cluster;
  sume.addFaults({ kind: "error", code: "rate_limited", scope: "write", retryAfter: 600 });
  assert.equal((await a.ask("proxy", "first")).status, 429);

  await until(() => Date.now() >= sume.sends({ paid: true })[0].answer!.at + 1000);
  for (const sidecar of [b, c, await cluster.join()]) {
    assert.equal((await sidecar.ask("proxy", "held")).status, 429);
  }
  assert.equal((await b.submit({ key: "later" }, HAND_OVER)).status, 202);
  assert.equal(sume.sends({ paid: true }).length, 1);

  assert.equal((await c.call("/pauses/write", { method: "DELETE" })).status, 200);
  assertOneCharge(sume, "later", await a.untilState("later", "accepted"));
  for (const sidecar of [a, b, c]) await until(async () => (await sidecar.pauses()).length === 0);
  assert.equal(sume.charges().length, 1);
});

Deno.test("a webhook may land on any sidecar, or on all, and makes one event", async () => {
  await using app = new Receiver();
  // Sume asks for so slow a poll that only a webhook can bring news in time.
  await using cluster = await startCluster(3, {
    sume: { jobMs: null, pollSeconds: 300, webhookTiming: "never" },
    env: { SUME_WEBHOOK_SECRET: WEBHOOK_SECRET, ONCE_EVENTS_URL: app.url },
  });
  const { sume, sidecars } = cluster;
  const [a, b, c] = sidecars;
  const landings = { elsewhere: [b], everywhere: sidecars, last: [c] };

  for (const [key, targets] of Object.entries(landings)) {
    const { jobId } = await a.ask("proxy", key);
    sume.finishJob(jobId!);
    const webhook = { event: "job.completed", job_id: jobId };
    const answers = await Promise.all(targets.map((sidecar) => sidecar.webhook(webhook)));
    assert.deepEqual(answers.map(({ status }) => status), targets.map(() => 200));
    assert.equal(answers.filter(({ json }) => json.status === "stored").length, 1);
    const { json: submit } = await c.call(`/submits/${key}?until=finished`);
    assert.equal(submit.job.status, "completed");
    await until(() => app.taken.some(({ json }) => json.job_id === jobId));
  }
  assert.deepEqual(app.received.map(({ json }) => json.submit.key), Object.keys(landings));
});

Deno.test("bursts and large bodies stay within the server's limits for one commit", async () => {
  await using cluster = await startCluster(2);
  const { sume, sidecars: [a, b] } = cluster;
  const sizes = [...Array(300).fill(10), ...Array(40).fill(60_000), 3_000_000];
  const ask = (sidecar: typeof a) =>
    Promise.all(sizes.map(async (size, index) => {
      const body = { prompt: `${index}`.padEnd(size, "x") };
      assertOneCharge(sume, `k${index}`, await sidecar.ask("proxy", `k${index}`, { body }));
    }));
  await ask(a);
  await ask(b);
  assert.equal(sume.sends({ paid: true }).length, sizes.length);
  assert.deepEqual([...a.logs, ...b.logs].filter(({ level }) => level === "error"), []);
  await until(async () => (await recordCounts(b)).accepted === sizes.length);
});

Deno.test("a backlog that three sidecars drain together is sent once", async () => {
  await using cluster = await startCluster(3);
  const { sume, sidecars } = cluster;
  const count = 300;
  await Promise.all(Array.from({ length: count }, async (_, index) => {
    assert.equal((await sidecars[index % 3].submit({ key: `k${index}` }, HAND_OVER)).status, 202);
  }));
  await until(async () => (await recordCounts(sidecars[0])).accepted === count);
  assert.equal(sume.charges().length, count);
  assert.equal(sume.sends({ paid: true }).length, count);
});
