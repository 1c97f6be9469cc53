import { Change } from "../../src/store/change.ts";
import { openKv } from "../../src/store/open_kv.ts";
import { cli } from "../cli/run_cli.ts";
import { openStore } from "../store/test_store.ts";
import { assert, assertOneCharge, BODY, Sidecar, startRig } from "../support/mod.ts";
import { HAND_OVER, recordCounts } from "./replicas_cluster.ts";
import { Denokv, KV_TOKEN } from "./replicas_denokv.ts";

Deno.test("a store that is moved to a server keeps its records, and its work carries on", async () => {
  await using rig = await startRig();
  await using denokv = await new Denokv().start();
  const { sume, sidecar } = rig;
  const keys = Array.from({ length: 200 }, (_, index) => `order-${index}`);
  await Promise.all(keys.map((key) => sidecar.submit({ key })));
  const body = { ...BODY, prompt: "凧".repeat(200_000) };
  sume.addFaults({ kind: "error", code: "provider_capacity_exceeded", key: "big", retryAfter: 3 });
  await sidecar.submit({ key: "big", body }, HAND_OVER);
  const env = { DENO_KV_ACCESS_TOKEN: KV_TOKEN };

  const whileServing = await cli(sidecar, ["move", denokv.url], { env });
  assert.deepEqual([whileServing.code, /in use/.test(whileServing.stderr)], [1, true]);
  await sidecar.terminate();
  const wrongToken = { env: { DENO_KV_ACCESS_TOKEN: "not-the-token" } };
  assert.match((await cli(sidecar, ["move", denokv.url], wrongToken)).stderr, /401.*its token/);
  for (const _ of ["once", "and again"]) {
    const { code, stderr } = await cli(sidecar, ["move", denokv.url], { env });
    assert.equal(code, 0, stderr);
  }
  const onTheFile = await sidecar.startAndExit();
  assert.deepEqual([onTheFile.code, onTheFile.output.includes(denokv.url)], [1, true]);

  sume.forgetKeys();
  await using replica = new Sidecar(sume.url, { env: { ...env, ONCE_KV: denokv.url } });
  await replica.start();
  for (const key of keys) assertOneCharge(sume, key, (await replica.submit({ key })).json);
  // Nothing was missed, so the backlog goes on without a person.
  assertOneCharge(sume, "big", await replica.untilState("big", "accepted"));
  const [first, second] = sume.sends({ key: "big" });
  assert(first.bodyBytes > 600_000);
  assert.equal(second.bodySha256, first.bodySha256);
  assert.deepEqual(await recordCounts(replica), { accepted: 201 });
});

Deno.test("the client for a shared store and Deno's built-in one read each other's rows", async () => {
  await using denokv = await new Denokv().start();
  Deno.env.set("DENO_KV_ACCESS_TOKEN", KV_TOKEN);
  using builtIn = await Deno.openKv(denokv.url);
  using opened = await openKv(denokv.url);
  Deno.env.delete("DENO_KV_ACCESS_TOKEN");
  await using a = await openStore(builtIn, { shared: true });
  await using b = await openStore(opened.kv, { shared: true });
  const values = [
    "text",
    "凧\0😀",
    "凧".repeat(20_000),
    new Uint8Array([0, 255]),
    new Uint8Array(),
  ];
  const parts = ["", "\0\0", "a\0b", "é", "😀", -1.5, 0, 0.25, 1_800_000_000_000];
  for (const [writer, reader] of [[a, b], [b, a]]) {
    const rows = parts.map((part, n) => [["row", writer.owner, part], values[n % 5]] as const);
    await writer.commit(rows.reduce((all, [key, value]) => all.set([...key], value), new Change()));
    const read = await reader.list({ prefix: ["row", writer.owner], limit: 10 });
    assert.deepEqual(read.map(({ key, value }) => [key, value]), rows);
    const removal = () =>
      new Change().expect(read[2].key, read[2].versionstamp).delete(read[2].key);
    assert(await writer.commit(removal()));
    assert.deepEqual([await writer.commit(removal()), await reader.get(read[2].key)], [null, null]);
  }
});
