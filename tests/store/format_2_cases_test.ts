// What release 0.2.0 left unfinished or in doubt must mean the same to every later release.
// It is loaded ahead, because virtual time does not wait for a module.
import "../../src/records/older_formats/migrate.ts";
import contents from "../fixtures/format_2_cases/contents.json" with { type: "json" };
import { assertTotalsMatchEntries } from "../spend/books.ts";
import { paidKeys, resume } from "../submits/steps.ts";
import { assert, assertOneCharge, type Json, PAID_PATH } from "../support/mod.ts";
import { MINUTE, VirtualRig } from "../support/virtual_rig.ts";

const FIXTURE = new URL("../fixtures/format_2_cases/once.db", import.meta.url);

/** Tells a story on a copy of the fixture, in front of a Sume that has forgotten all its keys. */
function onCopy(name: string, story: (rig: VirtualRig) => Promise<void>): void {
  Deno.test(`from 0.2.0: ${name}`, async () => {
    const directory = await Deno.makeTempDir();
    await using cleanUp = new AsyncDisposableStack();
    cleanUp.defer(() => Deno.remove(directory, { recursive: true }));
    await Deno.copyFile(FIXTURE, `${directory}/once.db`);
    const rig = new VirtualRig(cleanUp.use(await Deno.openKv(`${directory}/once.db`)), {}, {});
    rig.clock.now = contents.writtenAt + MINUTE;
    // The rig's ids are seeded, so this keeps new ones apart from those in the fixture.
    rig.seed = 2;
    await rig.clock.run(rig.restart().then(() => story(rig)).finally(() => rig.stop()));
  });
}

const stored = (key: string): Json => contents.submits.find((submit) => submit.key === key);
const submit = (rig: VirtualRig, key: string, rest = {}) =>
  rig.submit(key, { body: { prompt: key }, ...rest });
const byContent = (rig: VirtualRig, prompt: string) =>
  rig.call(`/by-content${PAID_PATH}`, { prompt }, { "idempotency-key": "new-random" });

onCopy("submits and books read as they did, and the manual pause holds", async (rig) => {
  for (const { key, waiting_for: _, ...view } of contents.submits as Json[]) {
    // These two are due to change as soon as the sidecar has started.
    if (key === "covered" || key === "forced") continue;
    assert.partialDeepStrictEqual(await rig.show(key), view, key);
  }
  assert.partialDeepStrictEqual((await rig.call("/spend?by=tenant,day")).json, contents.spend);
  assert.deepEqual(await paidKeys(rig), []);
  await resume(rig);
  await paidKeys(rig);
  await assertTotalsMatchEntries(rig);
});

onCopy("a budget counts what was spent under it", async (rig) => {
  await resume(rig);
  const order = { tenant: "acme", path: "/v1/video-router/generate", body: { model: "clip" } };
  assert.equal((await rig.submit("more", order)).code, "budget_exceeded");
  await rig.call("/budgets/tenants/acme", { month_usd: "0.80" }, {}, "PUT");
  assertOneCharge(rig.sume, "more", (await rig.submit("more", order)).json);
});

onCopy("a bulk withdrawal is finished, and spares the submit that came after it", async (rig) => {
  await resume(rig);
  assertOneCharge(rig.sume, "exempt", await rig.ended("exempt"));
  assert.equal((await rig.ended("covered")).state, "withdrawn");
  assert.equal((await submit(rig, "covered")).code, "submit_withdrawn");
  assert.deepEqual(rig.sends("covered"), []);
});

onCopy("an adopted job answers a repeat by its key", async (rig) => {
  await resume(rig);
  assert.equal((await submit(rig, "adopted")).json.job.id, stored("adopted").job.id);
  assert.deepEqual(rig.sends("adopted"), []);
});

onCopy("an adopted job answers a repeat by its content", async (rig) => {
  await resume(rig);
  const { json, text } = await byContent(rig, "adopted-random");
  assert.equal(json.data?.job.id, stored("adopted-random").job.id, text);
  assert.deepEqual(rig.sends("new-random"), []);
});

onCopy("a repeat by content gets the submit that replaced a failed one", async (rig) => {
  await resume(rig);
  assert.equal((await byContent(rig, "twice")).json.data.job.id, stored("replacing").job.id);
  assert.deepEqual(rig.sends("new-random"), []);
});

onCopy("a redelivery of an abandoned attempt gets the job of the next", async (rig) => {
  await resume(rig);
  const key = "abandoned-then-sent";
  assert.equal((await submit(rig, key)).json.job.id, stored(key).job.id);
  assert.deepEqual((await paidKeys(rig)).filter((paid) => paid!.startsWith(key)), []);
});

onCopy("an attempt that was queued after an abandoned one goes", async (rig) => {
  await resume(rig);
  const key = "abandoned-then-queued";
  assertOneCharge(rig.sume, `${key}:attempt-2`, await rig.ended(key));
});

onCopy(
  "an attempt that was queued after an abandoned one stops for that one's job",
  async (rig) => {
    const key = "abandoned-then-queued";
    await rig.createDirectly(key, { prompt: key });
    await rig.clock.sleep(10 * MINUTE);
    await resume(rig);
    assert.equal((await rig.ended(key)).error?.code, "attempt_not_allowed");
    assert.deepEqual(rig.sends(`${key}:attempt-2`), []);
  },
);

onCopy("a key that another job owns needs force for its next attempt", async (rig) => {
  await resume(rig);
  assert.equal((await submit(rig, "owned", { attempt: 2 })).code, "attempt_not_allowed");
  const forced = await submit(rig, "owned", { attempt: 2, force: true });
  assertOneCharge(rig.sume, "owned:attempt-2", forced.json);
});

onCopy("a forced attempt that was still queued must be forced again", async (rig) => {
  await resume(rig);
  // Format 2 does not say that it was forced.
  assert.equal((await rig.ended("forced")).error?.code, "attempt_not_allowed");
  assert.equal((await submit(rig, "forced", { attempt: 2 })).code, "attempt_not_allowed");
  assert.deepEqual(rig.sends("forced:attempt-2"), []);
  const { json } = await submit(rig, "forced", { attempt: 2, force: true });
  assertOneCharge(rig.sume, "forced:attempt-2", json);
});

onCopy("an attempt that is superseded after the upgrade keeps its sends", async (rig) => {
  await resume(rig);
  await submit(rig, "owned", { attempt: 2, force: true });
  assert.equal(stored("owned").sends.length, 1);
  assert.partialDeepStrictEqual((await rig.show("owned")).attempts, [
    { attempt: 1, sends: stored("owned").sends },
  ]);
  // Release 0.2.0 kept none of an earlier attempt's.
  assert.deepEqual((await rig.show("abandoned-then-sent")).attempts[0].sends, []);
});

Deno.test("the fixture of 0.2.0's cases holds no credential and no local path", async () => {
  const text = new TextDecoder("latin1").decode(await Deno.readFile(FIXTURE));
  assert(text.includes(PAID_PATH), "The search cannot see stored text");
  assert.doesNotMatch(text, /first-key|file:|\/(tmp|home|Users)\//);
});
