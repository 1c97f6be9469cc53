// Needs Python with requests.
import { cli, ROOT } from "../cli/run_cli.ts";
import { API_KEY, assert, assertOneCharge, startRig, until } from "../support/mod.ts";
import { mustRun } from "./run_program.ts";

const EXAMPLES = `${ROOT}docs/examples`;

Deno.test("the recipe for a sheet works with the example files", async () => {
  await using rig = await startRig({ sume: { jobMs: 20 } });
  const { sume, sidecar } = rig;
  const recipes = Deno.readTextFileSync(`${ROOT}docs/recipes.md`);
  const [, block] = /## A sheet\n[^]*?```sh\n([^]*?)```/.exec(recipes)!;
  for (const name of ["orders.csv", "promo.json"]) {
    Deno.copyFileSync(`${EXAMPLES}/${name}`, `${sidecar.directory}/${name}`);
  }
  for (const [, command] of block.matchAll(/^sume-once (.*?) *(#.*)?$/gm)) {
    const { code, stderr } = await cli(sidecar, command);
    assert.equal(code, 0, `${command}: ${stderr}`);
  }
  assert.equal(sume.charges().length, 2);
  assert.match(
    Deno.readTextFileSync(`${sidecar.directory}/results.csv`),
    /\n00124,Café Zoë,.*,completed,/,
  );
});

Deno.test("a job of several steps pays once for each, with two workers and a second run", async () => {
  await using rig = await startRig({ sume: { jobMs: 200 } });
  const { sume, sidecar } = rig;
  const env = { SIDECAR_URL: sidecar.url, no_proxy: "127.0.0.1" };
  const run = () => mustRun(["python3", "steps.py", "order-1", "steps.py"], { cwd: EXAMPLES, env });
  const videos = [...await Promise.all([run(), run()]), await run()];
  const { job } = await sidecar.show("order-1:video");
  assert.deepEqual(new Set(videos), new Set([`${job.artifacts[0].url}\n`]));
  assert.deepEqual(sume.charges().map(({ key }) => key), ["order-1:image", "order-1:video"]);
});

Deno.test("changing the Sume key under a pause loses nothing and charges nothing twice", async () => {
  await using rig = await startRig({ sume: { apiKeys: [API_KEY, "the-new-key"], jobMs: null } });
  const { sume, sidecar } = rig;
  const { json: before } = await sidecar.submit({ key: "before" });
  await cli(sidecar, "pause");
  await sidecar.submit({ key: "during" }, { headers: { prefer: "respond-async" } });
  assert.match((await cli(sidecar, "list --state in_doubt")).stderr, /No submit matches/);
  await sidecar.terminate();
  await sidecar.start({ SUME_API_KEY: "the-new-key" });
  assert.equal(sume.sends({ key: "during" }).length, 0);
  await cli(sidecar, "resume");
  sume.configure({ apiKeys: ["the-new-key"] });

  assertOneCharge(sume, "during", await sidecar.untilState("during", "accepted"));
  assertOneCharge(sume, "before", (await sidecar.submit({ key: "before" })).json);
  sume.finishJob(before.job.id, "completed");
  await until(async () => (await sidecar.show("before")).job.status === "completed");
});
