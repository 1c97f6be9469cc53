import { assert, startRig } from "../support/mod.ts";
import { cli } from "./run_cli.ts";

Deno.test("sume-once token makes, lists and revokes a token", async () => {
  const env = { ONCE_TOKEN: "the-owners-own-token" };
  await using rig = await startRig({ env });
  const { sidecar } = rig;

  assert.equal((await cli(sidecar, "token create agent", { env })).code, 2);
  const made = await cli(sidecar, "token create agent --role submit --tenant café", { env });
  const asAgent = { env: { ONCE_TOKEN: made.stdout.trim() } };
  assert.equal((await cli(sidecar, "list", asAgent)).code, 0);
  assert.match((await cli(sidecar, "token list", asAgent)).stderr, /needs ONCE_TOKEN itself/);

  const [{ id, name, role, tenant }] = (await cli(sidecar, "token list --json", { env })).json;
  assert.deepEqual([name, role, tenant], ["agent", "submit", "café"]);
  assert.match((await cli(sidecar, `token revoke ${id}`, { env })).stdout, /^Revoked .*agent/);
  assert.equal((await cli(sidecar, "list", asAgent)).code, 1);
});
