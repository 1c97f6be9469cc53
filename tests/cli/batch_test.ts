import { Buffer } from "node:buffer";
import { assert, Receiver, startRig, until } from "../support/mod.ts";
import { cli, namesIn, startCli } from "./run_cli.ts";
import { readResults, SUBMIT, writeSheet } from "./sheets.ts";

Deno.test("a sheet, from a dry run to a withdrawal", async (t) => {
  await using rig = await startRig({ sume: { priceUsd: 0.25, jobMs: 20 } });
  const { sume, sidecar } = rig;
  const sheet = "Order,Customer,Prompt,URL\n1,acme,=1+1,x\n2,acme,A boat,y\n1,acme,=1+1,z\n";
  writeSheet(sidecar, sheet);

  await t.step("a dry run gives the total price, and stores nothing", async () => {
    const { code, stdout } = await cli(sidecar, `${SUBMIT} --dry-run`);
    assert.deepEqual([code, stdout], [0, "2 to send. That costs about $0.50.\n"]);
    assert.deepEqual((await sidecar.call("/submits")).json.submits, []);
  });

  await t.step("an --out that cannot work stops the command before anything is sent", async () => {
    for (const out of ["orders.csv", "missing/results.csv", "results.xlsx", "."]) {
      assert.equal((await cli(sidecar, `${SUBMIT} --out ${out}`)).code, 2, out);
    }
    assert.deepEqual((await sidecar.call("/submits")).json.submits, []);
  });

  await t.step("the results have every row, and no formula", async () => {
    const { code, stderr } = await cli(sidecar, `${SUBMIT} --wait --out results.csv`);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /Batch: orders-[0-9a-f]{8}\n[^]*2 completed\. They cost \$0\.50/);
    const [first, , repeat] = readResults(sidecar);
    assert.deepEqual([first.Prompt, first["URL (input)"], repeat.job_id], [
      "'=1+1",
      "x",
      first.job_id,
    ]);
    assert.match(first.url, /^http/);
  });

  await t.step(
    "an edited sheet has its old rows' results, but not for a row that changed",
    async () => {
      writeSheet(sidecar, `${sheet.replace("A boat", "A ship")}3,acme,A train,\n`);
      const dry = await cli(sidecar, `${SUBMIT} --dry-run --json`);
      assert.deepEqual([dry.code, dry.json.map(({ would }) => would)], [1, [
        "replay",
        "refuse",
        "send",
      ]]);
      assert.equal((await cli(sidecar, `${SUBMIT} --wait --out results.csv`)).code, 1);
      const results = readResults(sidecar);
      assert.deepEqual(results.map(({ job_status }) => job_status), [
        "completed",
        "",
        "completed",
        "completed",
      ]);
      assert.deepEqual([results[1].state, results[1].job_id, sume.charges().length], [
        "refused",
        "",
        3,
      ]);
      assert.match(results[1].error, /^idempotency_conflict: .*prompt/);
    },
  );

  await t.step("batch lists them, shows one and writes its results", async () => {
    const { json: batches } = await cli(sidecar, "batch --json");
    assert.deepEqual(batches.map(({ total }) => total).sort(), [1, 2]);
    const { name } = batches.find(({ total }) => total === 2);
    const { stdout } = await cli(sidecar, `batch ${name} --wait --out results.csv`);
    assert.match(stdout, /2 submits: 2 completed\. Charged \$0\.50/);
    assert.deepEqual(readResults(sidecar).map(({ order }) => order).sort(), ["1", "2"]);
    assert.equal((await cli(sidecar, "batch unknown --out other.csv")).code, 1);
    assert(!namesIn(sidecar.directory).some((file) => /other|partial/.test(file)));
  });

  await t.step("show and list know whose a submit is, and what it cost", async () => {
    const { stdout } = await cli(sidecar, "show acme:3:promo:v1");
    assert.match(stdout, /tenant +acme\n[^]*charge +attempt 1 +charged +\$0\.25/);
    const found = await cli(sidecar, "list --tenant acme --order 3 --job-status completed --json");
    assert.deepEqual(found.json.map(({ key }) => key), ["acme:3:promo:v1"]);
    assert.match((await cli(sidecar, "list --tenant nobody")).stderr, /No submit matches/);
  });

  await t.step("a mistaken batch is paused, withdrawn after a question, and stays so", async () => {
    writeSheet(sidecar, "Order,Customer,Prompt\n4,acme,Wrong\n5,acme,Wrong too\n");
    await cli(sidecar, "pause");
    await using waiting = startCli(sidecar, `${SUBMIT} --batch oops --wait`);
    await until(() => waiting.stderr.includes("paused: manual"));
    assert.equal((await waiting.interrupt().ended()).code, 130);
    const asked = await cli(sidecar, "withdraw --batch oops");
    assert.deepEqual([asked.code, (await sidecar.show("acme:4:promo:v1")).state], [4, "queued"]);
    assert.match(asked.stderr, /2 submits match.*2 withdrawn[^]*\$0\.00/);
    const mistyped = await cli(sidecar, "withdraw --batch opps --yes");
    assert.equal(mistyped.code, 1);
    assert.match(mistyped.stderr, /No submit matches/);
    for (
      const args of [["withdraw", "--yes"], ["erase", "--yes", "--batch", "oops", "--tenant", ""]]
    ) {
      assert.equal((await cli(sidecar, args)).code, 2);
    }
    const { code, json } = await cli(sidecar, "withdraw --batch oops --yes --json");
    assert.deepEqual([code, json.length, json.at(-1).counts.withdrawn], [0, 3, 2]);
    assert.match((await cli(sidecar, "resume")).stdout, /Nothing is paused/);

    writeSheet(sidecar, "Order,Customer,Prompt\n4,acme,Wrong\n6,acme,Later\n");
    assert.equal((await cli(sidecar, `${SUBMIT} --batch oops --wait --out results.csv`)).code, 1);
    assert.deepEqual(readResults(sidecar).map(({ state }) => state), ["withdrawn", "withdrawn"]);
    assert.equal(sume.charges().length, 3);
    assert.match((await cli(sidecar, "show acme:4:promo:v1")).stdout, /history .* withdrawn/);
    const mended = await cli(sidecar, `${SUBMIT} --batch mended --resubmit-withdrawn --wait`);
    assert.equal(mended.code, 0);
    assert.match(mended.stderr, /1 submit went to the batch oops/);
    assert.equal(sume.charges().length, 5);
  });

  await t.step(
    "a wait says that a budget holds the batch, and goes on without it",
    async () => {
      await sidecar.call("/budgets/workspace", { method: "PUT", body: { day_usd: "0.30" } });
      writeSheet(sidecar, "Order,Customer,Prompt\n7,acme,A plane\n");
      await using waiting = startCli(sidecar, `${SUBMIT} --wait`);
      await until(() => waiting.stderr.includes("held by a budget"));
      await sidecar.call("/budgets/workspace", { method: "DELETE" });
      assert.equal((await waiting.ended()).code, 0);
    },
  );

  await t.step("cancel asks first, and says what happened", async () => {
    sume.configure({ jobMs: null });
    await sidecar.submit({ key: "slow" });
    assert.equal((await cli(sidecar, "withdraw slow")).code, 1);
    assert.equal((await cli(sidecar, "cancel slow")).code, 4);
    const [canceled, late] = [
      await cli(sidecar, "cancel slow -y --json"),
      await cli(sidecar, "cancel acme:3:promo:v1 -y --json"),
    ];
    assert.deepEqual([canceled.code, canceled.json[0].outcome, late.code, late.json[0].outcome], [
      0,
      "canceled",
      1,
      "too_late",
    ]);
  });
});

Deno.test("after erase and compact no byte of a tenant's prompts is left, and a redelivery is free", async () => {
  await using receiver = new Receiver();
  receiver.respond = () => 500;
  await using rig = await startRig({ env: { ONCE_EVENTS_URL: receiver.url }, sume: { jobMs: 20 } });
  const { sume, sidecar } = rig;
  const rows = Array.from({ length: 200 }, (_, i) => {
    const [tenant, word] = i % 2 ? ["acme", "Forgotten"] : ["other", "Remembered"];
    return `${i},${tenant},${`${word} prompt ${i}. `.repeat(i % 20 === 1 ? 5000 : 1)}`;
  });
  writeSheet(sidecar, ["Order,Customer,Prompt", ...rows].join("\n"));
  const body = JSON.stringify({ error: { code: "invalid_request", message: "Forgotten prompt" } });
  sume.addFaults({ kind: "answer", status: 400, body, key: "acme:3:promo:v1" });
  await cli(sidecar, `${SUBMIT} --wait`);
  const holds = (word: string) =>
    namesIn(sidecar.directory).filter((name) => name.startsWith("once.db"))
      .some((name) =>
        Buffer.from(Deno.readFileSync(`${sidecar.directory}/${name}`)).includes(word)
      );
  assert(holds("Forgotten"));

  assert.equal((await cli(sidecar, "erase --tenant acme")).code, 4);
  const erased = await cli(sidecar, "erase --tenant acme --yes");
  assert.match(erased.stderr, /^100 erased\./);
  const { json: events } = await cli(sidecar, "events --all --json");
  assert.deepEqual([events.length, events.some(({ about }) => about.startsWith("acme"))], [
    100,
    false,
  ]);
  assert.equal((await cli(sidecar, `events drop ${events[0].id} --yes`)).code, 0);
  assert.equal((await cli(sidecar, `events retry ${events[0].id}`)).code, 1);
  await sidecar.terminate();
  assert.equal((await cli(sidecar, "compact")).code, 0);
  assert.deepEqual([holds("Forgotten"), holds("Remembered")], [false, true]);

  await sidecar.start();
  assert.match((await cli(sidecar, SUBMIT)).stderr, /0 handed over, 199 known, 1 left alone/);
  assert.equal(sume.sends({ paid: true }).length, 200);
});

Deno.test("a cost that is not known is never summed as nothing", async () => {
  await using rig = await startRig({ sume: { priceUsd: 0.25, jobMs: 20 } });
  const { sume, sidecar } = rig;
  writeSheet(sidecar, "Order,Customer,Prompt\n1,acme,A kite\n2,acme,A boat\n");
  const key = "acme:2:promo:v1";
  sume.addFaults({ kind: "error", code: "internal_error", retryable: false, key });
  assert.match(
    (await cli(sidecar, `${SUBMIT} --wait`)).stderr,
    /1 parked\. They cost \$0\.25\. That leaves out 1 submit whose cost is not known\./,
  );
  await sidecar.call(`/submits/${encodeURIComponent(key)}/resolve`, { body: { abandon: true } });
  const { code, stderr } = await cli(sidecar, `withdraw ${key}`);
  assert.match(stderr, /That leaves out 1 submit whose cost is not known\./);
  assert.equal(code, 1);
});
