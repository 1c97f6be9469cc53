import { assert, assertOneCharge, startRig } from "../support/mod.ts";
import { cli } from "./run_cli.ts";

Deno.test("compact refuses a store that is being served, and keeps the records of a killed one", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  await sidecar.submit({ key: "order-1" });
  const refused = await cli(sidecar, "compact --json");
  assert.deepEqual([refused.code, refused.json[0].error.code], [1, "store_in_use"]);
  await sidecar.submit({ key: "order-2" });
  // Its last writes are now only in SQLite's log.
  await sidecar.kill();

  const { code, stderr, json } = await cli(sidecar, "compact --json");
  assert.equal(code, 0, stderr);
  assert.equal(json[0].bytes_after, Deno.statSync(sidecar.kvPath).size);
  sume.forgetKeys();
  await sidecar.start();
  for (const key of ["order-1", "order-2"]) {
    assertOneCharge(sume, key, (await sidecar.submit({ key })).json);
  }
  for (const kv of ["http://127.0.0.1:4512", `${sidecar.directory}/none.db`, sidecar.directory]) {
    assert.equal((await cli(sidecar, ["compact", "--kv", kv])).code, 2);
  }
});
