import { cli } from "../cli/run_cli.ts";
import { assert, call, startRig, until } from "../support/mod.ts";
import { API_KEY } from "../support/sidecar.ts";
import { MODELS, order, ROUTER } from "./books.ts";

Deno.test("the commands about money", async (t) => {
  await using rig = await startRig({ sume: { models: MODELS, jobMs: null } });
  const { sume, sidecar } = rig;
  const hostile = "=cmd\u001b[2J";

  await t.step("budget sets, shows and removes", async () => {
    assert.match((await cli(sidecar, "budget")).stderr, /No budget is set/);
    assert.equal((await cli(sidecar, "budget set --tenant a/b --day 0.5 --month 20")).code, 0);
    assert.equal((await sidecar.submit({ ...order("one"), tenant: "a/b" })).status, 200);
    assert.equal((await sidecar.submit({ ...order("two"), tenant: "a/b" })).status, 403);
    assert.match((await cli(sidecar, "budget")).stdout, /tenant +day +0\.50 +0\.40 +0\.10 .* a\/b/);
    const [{ month_usd }] = (await cli(sidecar, "budget --json")).json;
    assert.equal(month_usd, "20.00");
    assert.equal((await cli(sidecar, "budget remove --tenant a/b")).code, 0);
    assert.equal((await cli(sidecar, "budget remove --tenant a/b")).code, 1);
  });

  await t.step("bad arguments change nothing", async () => {
    const lines = [
      "budget set --day 5",
      "budget set --workspace",
      "budget set --workspace --default --day 5",
      "budget set --workspace --day -5",
      "budget set --tenant a --tenant b --day 5",
      "spend --tenant=",
      "spend --tenant a --tenant b",
      "token create agent --role read --tenant a --tenant b",
      "spend --by year",
      "spend --from 2027-02-30",
      "spend --from 2027-02-01 --to 2027-01-01",
      "reconcile --from yesterday",
    ];
    for (const line of lines) assert.equal((await cli(sidecar, line)).code, 2, line);
    assert.deepEqual((await sidecar.call("/budgets")).json.budgets, []);
  });

  await t.step("spend prints a table, JSON or CSV, in which a name stays text", async () => {
    await sidecar.submit({ ...order("three", "film"), tenant: hostile });
    const { stdout } = await cli(sidecar, "spend");
    assert.match(stdout, /^ +1 +0\.00 +5\.00 +0\.00 +0 +=cmd\\u001b\[2J$/m);
    const { json } = await cli(sidecar, "spend --by month --json");
    assert.partialDeepStrictEqual(json, [{ jobs: 2, held_usd: "5.40" }]);
    const csv = (await cli(sidecar, "spend --by tenant,day --csv")).stdout;
    assert.equal(csv, (await sidecar.call("/spend?by=tenant,day&format=csv")).text);
    assert.match(csv, /^'=cmd/m);
  });

  await t.step("reconcile reports another program's jobs, and adopts them if asked", async () => {
    assert.equal((await cli(sidecar, "reconcile")).code, 0);
    const direct = (key: string) =>
      call(sume.url + ROUTER, {
        body: order(key).body,
        headers: { "x-api-key": API_KEY, "idempotency-key": key },
      });
    await direct("twice");
    for (let index = 0; index < 150; index++) await direct(`outside-${index}`);
    sume.forgetKeys();
    await direct("twice");

    const first = await cli(sidecar, "reconcile");
    assert.equal(first.code, 1);
    assert.match(first.stdout, /^duplicate +job_\S+ job_\S+ +twice$/m);
    assert.match(first.stdout, /Compared 154 jobs: .* 152 unknown to the store, 1 key with two/);
    const { json } = await cli(sidecar, "reconcile --adopt --json");
    assert.partialDeepStrictEqual(json.at(-1), {
      adopted: 151,
      extra: 1,
      unknown: 0,
      duplicates: 1,
    });
    assert.equal((await sidecar.submit(order("outside-7"))).json.replayed, true);
    await until(async () => (await sidecar.call("/spend")).json.rows[0].jobs === 154);
    assert.equal(sume.charges().length, 154);
  });
});
