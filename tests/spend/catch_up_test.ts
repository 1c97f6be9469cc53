import { cli } from "../cli/run_cli.ts";
import { assert, type Json, startRig, until } from "../support/mod.ts";
import { HOUR, keysOf, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";
import type { VirtualRig } from "../support/virtual_rig.ts";
import { assertBooksAgree, buy, buyElsewhere, handOver, MODELS, order } from "./books.ts";

const OPTIONS = { sume: { models: MODELS, jobMs: SECOND }, longestMs: 100 * HOUR };
const LIST = "/v1/jobs";

/** Copies the store with 200 queued. Then one is withdrawn, and the rest and 20 newer ones go. */
async function loseWrites(rig: VirtualRig, { marked, laterMs }: Json): Promise<void> {
  rig.sume.addFaults({ kind: "error", code: "rate_limited", scope: "write", retryAfter: 600 });
  for (const key of keysOf("queued", 200)) await handOver(rig, key, { tenant: "acme" });
  await rig.clock.sleep(SECOND);
  assert.deepEqual(await rig.scopes(), ["write"]);
  const putBack = await rig.copyStore({ marked });
  await rig.call("/submits/queued-100/withdraw", undefined, {}, "POST");
  await rig.clock.sleep(20 * MINUTE);
  for (const key of keysOf("newer", 20)) await buy(rig, key);
  assert.equal(rig.sume.charges().length, 219);
  await putBack();
  await rig.clock.sleep(laterMs);
  rig.sume.forgetKeys();
}

async function assertCaughtUp(rig: VirtualRig): Promise<void> {
  await rig.clock.sleep(5 * MINUTE);
  for (const key of ["queued-0", "queued-199", ...keysOf("newer", 20)]) {
    const { json } = await buy(rig, key);
    assert.deepEqual([json.replayed, json.job.id], [true, rig.sume.charges(key)[0].jobId]);
  }
  // The copy's own `write` pause stays listed until a send has passed.
  assert.deepEqual(await rig.scopes(), ["write", "restored"]);
  assert.equal((await rig.show("queued-100")).state, "queued");
  assert.equal(rig.sume.charges().length, 219);
  await assertBooksAgree(rig, rig.sume);
}

const RESTORES = {
  "a backup": { marked: true, laterMs: MINUTE },
  "a file copied back by hand after the key window": { marked: false, laterMs: 25 * HOUR },
  "a file copied back by hand within the key window": { marked: false, laterMs: MINUTE },
};

for (const [name, how] of Object.entries(RESTORES)) {
  virtualTest(`${name} catches up, and what is still queued waits for a person`, async (rig) => {
    await loseWrites(rig, how);
    await rig.restart();
    await assertCaughtUp(rig);
    assert.equal((await rig.show("newer-0")).history[0].reason, "restore");
    assert.equal((await buy(rig, "fresh")).status, 200);

    await rig.restart();
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(await rig.scopes(), ["restored"]);
    await rig.call("/pauses/restored", undefined, {}, "DELETE");
    assert.equal((await rig.ended("queued-100")).state, "accepted");
    await rig.restart();
    assert.deepEqual(await rig.scopes(), []);
  }, OPTIONS);
}

virtualTest(
  "a caller who comes during the catch-up waits for it, and gets the old job",
  async (rig) => {
    await loseWrites(rig, RESTORES["a backup"]);
    rig.sume.addFaults({ kind: "delay", path: LIST, ms: 5 * SECOND, times: 3 });
    await rig.restart();
    const [old, forced, fresh] = await Promise.all([
      buy(rig, "newer-3"),
      buy(rig, "newer-4", { attempt: 1, force: true }),
      buy(rig, "fresh"),
    ]);
    assert.equal(old.json.job.id, rig.sume.charges("newer-3")[0].jobId);
    assert.deepEqual([forced.status, fresh.status], [200, 200]);
    assert.equal(rig.sume.charges().length, 220);
  },
  OPTIONS,
);

virtualTest(
  "a catch-up that is cut short goes on after a restart, though the store looks recent",
  async (rig) => {
    await loseWrites(rig, RESTORES["a file copied back by hand after the key window"]);
    rig.sume.addFaults(
      { kind: "delay", path: LIST, ms: 1 },
      { kind: "error", code: "internal_error", path: LIST, times: "always" },
    );
    await rig.restart();
    await rig.clock.sleep(2 * MINUTE);
    assert.equal((await rig.show("newer-0")).state, "accepted");
    assert.equal((await rig.show("queued-0")).state, "queued");
    await rig.stop();
    rig.sume.clearFaults();
    await rig.restart();
    await assertCaughtUp(rig);
  },
  OPTIONS,
);

virtualTest(
  "while the list cannot be read nothing is sent, and the pause says why",
  async (rig) => {
    await buy(rig, "known");
    await rig.stop();
    await rig.clock.sleep(13 * HOUR);
    rig.sume.addFaults({ kind: "error", code: "insufficient_scope", path: LIST, times: "always" });
    await rig.restart();
    await handOver(rig, "handed");
    const { status, json } = await buy(rig, "waiting");
    assert.deepEqual([status, json.error.code, json.error.retryable], [503, "paused", true]);
    assert.equal((await buy(rig, "known")).json.replayed, true);
    const [pause] = (await rig.call("/pauses")).json.pauses;
    assert.equal(pause.scope, "catch_up");
    assert.match(pause.error.message, /has failed so far/);
    await rig.clock.sleep(HOUR);
    assert.equal(rig.sends().length, 1);

    rig.sume.clearFaults();
    assert.equal((await rig.ended("handed")).state, "accepted");
    assert.deepEqual(await rig.scopes(), []);
  },
  OPTIONS,
);

virtualTest("a person can go on without the list, once and for all", async (rig) => {
  await buy(rig, "known");
  await rig.stop();
  await rig.clock.sleep(13 * HOUR);
  rig.sume.addFaults({ kind: "error", code: "insufficient_scope", path: LIST, times: "always" });
  await rig.restart();
  await handOver(rig, "handed");
  await rig.clock.sleep(10 * MINUTE);
  await rig.call("/pauses/catch_up", undefined, {}, "DELETE");
  assert.equal((await rig.ended("handed")).state, "accepted");
  await rig.restart();
  assert.deepEqual(await rig.scopes(), []);
}, OPTIONS);

virtualTest(
  "a store that merely lay unused needs no person, and takes no older job",
  async (rig) => {
    await buyElsewhere(rig, "long-before");
    await rig.clock.sleep(4 * HOUR);
    rig.sume.addFaults({ kind: "error", code: "rate_limited", scope: "write", retryAfter: 600 });
    await handOver(rig, "queued");
    await rig.clock.sleep(SECOND);
    await rig.stop();
    await buyElsewhere(rig, "meanwhile");
    await rig.clock.sleep(25 * HOUR);
    await rig.restart();
    assert.equal((await rig.ended("queued")).state, "accepted");
    assert.equal((await buy(rig, "meanwhile")).json.replayed, true);
    assert.equal((await rig.call("/submits/long-before")).status, 404);
    assert.deepEqual(await rig.scopes(), []);
  },
  OPTIONS,
);

virtualTest("a restore with nothing left queued needs no person", async (rig) => {
  await buy(rig, "early");
  await (await rig.copyStore({ marked: true }))();
  await rig.restart();
  await rig.clock.sleep(SECOND);
  assert.deepEqual(await rig.scopes(), []);
}, OPTIONS);

virtualTest("an ordinary restart with nothing queued does not read the list", async (rig) => {
  await buy(rig, "a");
  await rig.restart();
  await buy(rig, "b");
  assert.deepEqual(rig.sume.sends({ path: LIST }), []);
}, OPTIONS);

Deno.test("a real backup is restored, and killed while it catches up", async () => {
  await using rig = await startRig({ sume: { models: MODELS, jobMs: null, pollSeconds: 5 } });
  const { sume, sidecar } = rig;
  await sidecar.call("/pauses/manual", { method: "PUT" });
  for (const key of keysOf("queued", 120)) {
    await sidecar.submit(order(key), { headers: { prefer: "respond-async" } });
  }
  const copy = `${sidecar.directory}/copy.db`;
  assert.equal((await cli(sidecar, ["backup", copy])).code, 0);
  await sidecar.call("/submits/queued-5/withdraw", { method: "POST" });
  await sidecar.call("/pauses/manual", { method: "DELETE" });
  await until(() => sume.charges().length === 119);
  const { job } = (await sidecar.submit(order("newer"))).json;
  sume.forgetKeys();

  await sidecar.kill();
  const reads = sume.sends({ path: LIST }).length;
  sume.addFaults({ kind: "delay", path: LIST, ms: 1 }, { kind: "stall", path: LIST });
  await sidecar.start({ ONCE_KV: copy });
  await sidecar.call("/pauses/manual", { method: "DELETE" });
  await until(() => sume.sends({ path: LIST }).length === reads + 2);
  await sidecar.restart();
  assert.equal((await sidecar.submit(order("newer"))).json.job.id, job.id);
  await until(async () => (await sidecar.pauses()).map(({ scope }) => scope).join() === "restored");
  assert.equal((await sidecar.show("queued-5")).state, "queued");
  assert.equal(sume.charges().length, 120);
  await assertBooksAgree(sidecar, sume);
});

virtualTest("an edited order that comes during a catch-up is not paid for again", async (rig) => {
  const putBack = await rig.copyStore({ marked: true });
  await rig.submit("k");
  await putBack();
  rig.sume.forgetKeys();
  rig.sume.addFaults({ kind: "gateway", path: LIST, forMs: MINUTE });
  await rig.restart();
  const edited = { body: { prompt: "Another kite" } };
  assert.equal((await rig.submit("k", edited, "respond-async")).status, 202);
  await rig.clock.sleep(5 * MINUTE);
  await rig.call("/pauses/restored", undefined, {}, "DELETE");
  await rig.clock.sleep(MINUTE);
  assert.equal((await rig.submit("k", edited)).code, "possible_repeat");
  assert.equal(rig.sume.charges().length, 1);
}, OPTIONS);

for (const afterMs of [0, MINUTE]) {
  virtualTest(
    `a call with no key that is repeated ${afterMs} ms after a restore is not paid for again`,
    async (rig) => {
      const { path, body } = order("any");
      const ask = async (tenant: string) =>
        (await rig.call(`/by-content${path}`, body, { "once-tenant": tenant })).json.data.job.id;
      await ask("acme");
      await rig.clock.sleep(2 * HOUR);
      const putBack = await rig.copyStore({ marked: true });
      const jobId = await ask("acme");
      await putBack();
      rig.sume.forgetKeys();
      await rig.restart();
      await rig.clock.sleep(afterMs);
      assert.deepEqual([await ask("acme"), await ask("acme")], [jobId, jobId]);
      assert.equal(rig.sume.charges().length, 2);
      assert.notEqual(await ask("other"), jobId);
      await rig.clock.sleep(2 * HOUR);
      assert.notEqual(await ask("acme"), jobId);
    },
    OPTIONS,
  );
}
