import { assert, assertOneCharge, Sidecar, startSimulator, until } from "../support/mod.ts";

const IDENTITIES = [
  { run: { tenant: "acme", order: 77, format: "product-promo", version: "v3" } },
  { message: { id: "message-1", item: 2 } },
];

Deno.test("two sidecars with separate stores", async (t) => {
  await using sume = await startSimulator();
  await using a = new Sidecar(sume.url);
  await using b = new Sidecar(sume.url);
  await Promise.all([a.start(), b.start()]);

  await t.step("derive the same key, so the second gets the first one's job", async () => {
    for (const identity of IDENTITIES) {
      const { json: first } = await a.submit(identity);
      const { json: second } = await b.submit(identity);
      assertOneCharge(sume, first.key, second);
      assert.equal(sume.sends({ key: first.key }).length, 2);
      assert.deepEqual([first.replayed, second.replayed], [false, true]);
    }
  });

  await t.step("are charged once when their sends overlap, however Sume answers", async () => {
    for (const concurrentDuplicate of ["replay", "wait", "unmarked", "busy"] as const) {
      sume.configure({ concurrentDuplicate });
      sume.addFaults({ kind: "hold", when: "after" });
      const identity = { message: { id: concurrentDuplicate } };
      const before = sume.sends({ method: "POST" }).length;
      const answers = Promise.all([a.submit(identity), b.submit(identity)]);
      await until(() => sume.held && sume.sends({ method: "POST" }).length >= before + 2);
      sume.release();
      for (const { json } of await answers) assertOneCharge(sume, json.key, json);
    }
  });

  await t.step("leave it to Sume to refuse another request under the same identity", async () => {
    const identity = { message: { id: "changed" } };
    const { json: first } = await a.submit(identity);
    const { json: { error } } = await b.submit({ ...identity, body: { prompt: "Another" } });
    assert.deepEqual([error.code, error.source], ["idempotency_conflict", "sume"]);
    assertOneCharge(sume, first.key, first);
  });

  await t.step("protect each other only while Sume remembers the key", async () => {
    const identity = { message: { id: "forgotten" } };
    const { json: first } = await a.submit(identity);
    sume.forgetKeys();
    assertOneCharge(sume, first.key, (await a.submit(identity)).json);
    await b.submit(identity);
    assert.equal(sume.charges(first.key).length, 2);
  });
});
