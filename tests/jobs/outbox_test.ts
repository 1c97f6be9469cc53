import { assert, assertEventNames } from "../support/mod.ts";
import { EVENTS_URL, gaps, keysOf, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";

const WITH_EVENTS = { env: { ONCE_EVENTS_URL: EVENTS_URL }, sume: { jobMs: SECOND } };

virtualTest(
  "an event is repeated, ever more slowly and across restarts, until a 2xx",
  async (rig) => {
    rig.answerEvent = () => [500, 404, 302, 410][rig.events.length % 4];
    await rig.submit("k");
    await rig.clock.sleep(2 * MINUTE);
    await rig.restart();
    await rig.clock.sleep(20 * MINUTE);
    const between = gaps(rig.events);
    assert(between[0] < SECOND && between.at(-1)! > MINUTE, `${between}`);

    rig.answerEvent = () => 204;
    await rig.clock.sleep(10 * MINUTE);
    await rig.restart();
    await rig.clock.sleep(10 * MINUTE);
    assert.equal(rig.events.filter(({ status }) => status === 204).length, 1);
    assert.equal(new Set(rig.events.map(({ id, json }) => JSON.stringify([id, json]))).size, 1);
  },
  WITH_EVENTS,
);

for (
  const [name, answer] of [["refuses", 500], ["never answers", new Promise(() => {})]] as const
) {
  virtualTest(`an event that the app ${name} holds up no other`, async (rig) => {
    rig.answerEvent = ({ submit }) => submit.key === "stuck" ? answer as number : 200;
    await rig.submit("stuck");
    await rig.clock.sleep(3 * SECOND);
    const keys = keysOf("k", 40);
    await rig.handOver(...keys);
    await rig.clock.sleep(5 * SECOND);
    const taken = () => rig.events.filter(({ status }) => status === 200);
    assert.deepEqual(taken().map(({ json }) => json.submit.key).sort(), keys.toSorted());
    assert.equal(new Set(taken().map(({ id }) => id)).size, keys.length);

    rig.answerEvent = () => 200;
    await rig.clock.sleep(MINUTE);
    assert.equal(taken().at(-1)!.json.submit.key, "stuck");
  }, WITH_EVENTS);
}

virtualTest("only handed-over submits send submit.rejected and submit.parked", async (rig) => {
  for (const prefer of [undefined, "respond-async"]) {
    const [rejected, parked] = [`rejected-${prefer}`, `parked-${prefer}`];
    rig.sume.addFaults(
      { kind: "error", code: "model_not_found", key: rejected },
      { kind: "error", code: "internal_error", retryable: false, key: parked },
    );
    for (const key of [rejected, parked]) await rig.submit(key, {}, prefer);
  }
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.events.map(({ json }) => [json.event, json.error.code]), [
    ["submit.rejected", "model_not_found"],
    ["submit.parked", "internal_error"],
  ]);
  assertEventNames(rig.events[0].json.submit, "rejected-respond-async");
  assertEventNames(rig.events[1].json.submit, "parked-respond-async");
}, WITH_EVENTS);

virtualTest("each attempt's job has its own event, even once superseded", async (rig) => {
  const first = (await rig.submit("k")).json.job.id;
  const second = (await rig.submit("k", { attempt: 2, force: true })).json.job.id;
  await rig.restart();
  rig.sume.finishJob(second);
  await rig.clock.sleep(MINUTE);
  rig.sume.finishJob(first, "canceled");
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.events.map(({ json }) => [json.event, json.job_id, json.submit.attempt]), [
    ["job.completed", second, 2],
    ["job.canceled", first, 1],
  ]);
  assert.partialDeepStrictEqual(await rig.show("k"), {
    job: { id: second, status: "completed" },
    attempts: [{ attempt: 1, job: { id: first, status: "canceled" } }],
  });
}, { env: WITH_EVENTS.env });

virtualTest("a person's withdrawal of a handed-over submit is an event", async (rig) => {
  rig.refused = [];
  await rig.submit("k", { tenant: "acme" }, "respond-async");
  await rig.clock.sleep(SECOND);
  await rig.call("/submits/k/withdraw", {});
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.events.map(({ json }) => [json.event, json.submit]), [
    ["submit.withdrawn", { key: "k", attempt: 1, tenant: "acme", batch: null, charges: [] }],
  ]);
}, WITH_EVENTS);

virtualTest("events that are owed are stored by a sidecar with no events URL", async (rig) => {
  const keys = keysOf("k", 20);
  for (const key of keys) await rig.submit(key);
  rig.refused = [];
  await rig.handOver("refused");
  await rig.stop();
  rig.refused = null;
  rig.sume.addFaults({ kind: "error", code: "model_not_found", key: "refused" });
  await rig.restart({ ONCE_EVENTS_URL: "" });
  await rig.submit("not owed");
  for (const { jobId } of rig.sume.charges()) rig.sume.finishJob(jobId);
  await rig.clock.sleep(5 * MINUTE);
  assert.equal(rig.events.length, 0);
  await rig.restart({ ONCE_EVENTS_URL: EVENTS_URL });
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(
    rig.events.map(({ json }) => json.submit.key).sort(),
    [...keys, "refused"].sort(),
  );
}, WITH_EVENTS);

virtualTest("a receiver that asks for a wait gets no event during it", async (rig) => {
  await rig.handOver(...keysOf("k", 100));
  await rig.clock.sleep(5 * SECOND);
  [rig.answerEvent, rig.eventAnswerHeaders] = [() => 429, { "retry-after": "30" }];
  for (const { jobId } of rig.sume.charges()) rig.sume.finishJob(jobId);
  await rig.clock.sleep(25 * SECOND);
  const refused = rig.events.length;
  // Only those that were under way when the first answer came were posted.
  assert(refused <= 32, `${refused} deliveries`);
  rig.answerEvent = () => 200;
  await rig.clock.sleep(MINUTE);
  assert(rig.events[refused].at - rig.events[0].at >= 30 * SECOND);
  assert.equal(rig.events.length - refused, 100);
}, { env: WITH_EVENTS.env });

virtualTest(
  "a job that ends after its submit was erased has an event with no result",
  async (rig) => {
    const { json } = await rig.submit("k", { tenant: "acme" });
    await rig.call("/bulk/erase", { tenant: "acme" });
    rig.sume.finishJob(json.job.id);
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(rig.events.map(({ json }) => [json.event, json.payload]), [["job.completed", {
      artifacts: [],
    }]]);
  },
  { env: WITH_EVENTS.env },
);
