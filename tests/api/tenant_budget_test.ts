import { assert, type Json, startRig } from "../support/mod.ts";
import { MODELS, order } from "../spend/books.ts";
import { callTool } from "./mcp_call.ts";

Deno.test("a tenant is shown no figure of the workspace's budget", async () => {
  await using rig = await startRig({
    env: { ONCE_TOKEN: "the-owners-token-for-tests" },
    sume: { models: { ...MODELS, most: { usd: 3.17 } }, jobMs: null },
  });
  const { sume, sidecar } = rig;
  await sidecar.call("/budgets/workspace", { method: "PUT", body: { day_usd: "3.46" } });
  await sidecar.submit({ ...order("others", "most"), tenant: "other" });
  const made = await sidecar.call("/tokens", { body: { name: "a", role: "submit", tenant: "a" } });
  const { token } = made.json;
  const headers = { authorization: `Bearer ${token}` };
  const tool = async (name: string, args: Json) =>
    (await callTool(sidecar, name, args, { token })).wire;
  const read = async (path: string) => (await sidecar.call(path, { headers })).text;

  const refusals = [];
  // The first does not fit today, and the second never can.
  for (const model of ["clip", "film"]) {
    const { key, path, body } = order(model, model);
    refusals.push(
      (await sidecar.submit({ key, path, body, dry_run: true }, { headers })).text,
      (await sidecar.submit({ key, path, body, batch: "b" }, { headers })).text,
      (await sidecar.ask("proxy", `proxy-${key}`, { path, body, headers })).text,
      await read(`/submits/${key}`),
      await tool("jobs_status", { key }),
      await tool("generate", { path, body, max_spend_usd: 9 }),
    );
  }
  for (const text of refusals) assert.match(text, /budget_exceeded/);
  const others = [
    ...await Promise.all(["/submits", "/batches/b/results", "/budgets", "/spend"].map(read)),
    await tool("budget", {}),
    await tool("jobs_list", {}),
  ];
  for (const text of [...refusals, ...others]) assert.doesNotMatch(text, /\b(3\.46|3\.17|0\.29)\b/);
  assert.equal((await sidecar.submit(order("owners"))).json.error.details.limit_usd, "3.46");
  assert.equal(sume.charges().length, 1);
});
