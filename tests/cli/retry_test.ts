import { assert, assertOneCharge, PAID_PATH, startRig, until } from "../support/mod.ts";
import { cli } from "./run_cli.ts";

const HAND_OVER = { headers: { prefer: "respond-async" } };

Deno.test("retry", async (t) => {
  await using rig = await startRig({ sume: { balanceUsd: 0, jobMs: null } });
  const { sume, sidecar } = rig;
  const all = (attempt: number) => `retry --code insufficient_funds --attempt ${attempt}`;
  const paidSends = () => sume.sends({ paid: true }).length;
  sume.addFaults({ kind: "error", code: "invalid_request" });
  await sidecar.submit({ key: "invalid" });
  for (const key of ["a", "b", "c"]) {
    // The first refusal for lack of funds would keep the others from spending their keys.
    await sidecar.call("/pauses/account", { method: "DELETE" });
    await sidecar.submit({ key });
  }
  await sidecar.submit({ key: "held" }, HAND_OVER);

  await t.step("with no terminal and no --yes, nothing is sent", async () => {
    const { code, stderr } = await cli(sidecar, all(2), { input: "y\n" });
    assert.deepEqual([code, paidSends()], [4, 4]);
    assert.match(stderr, /3 submits[^]*--yes/);
  });

  await t.step("an account that is still empty spends one key and not all", async () => {
    const { code, stderr } = await cli(sidecar, `${all(2)} --yes`);
    assert.deepEqual([code, paidSends()], [1, 5]);
    assert.match(stderr, /attempt 2 of a is rejected/);
  });

  await t.step(
    "after a top-up the rest go, handed over, and so does the held backlog",
    async () => {
      sume.topUp(100);
      const { code, stderr, json } = await cli(sidecar, `${all(2)} --yes --json`);
      assert.deepEqual([code, json.map(({ key }) => key)], [0, ["b", "c"]]);
      assert.match(stderr, /1 submit rejected at attempt 2; use --attempt 3/);
      for (const sent of ["b:attempt-2", "c:attempt-2", "held"]) {
        const submit = await sidecar.untilState(sent.split(":")[0], "accepted");
        assertOneCharge(sume, sent, submit);
        assert.equal(submit.deadline, null);
      }
    },
  );

  await t.step("the same commands again send nothing", async () => {
    const again = await cli(sidecar, `${all(2)} --yes`);
    const rejected = await cli(sidecar, "retry a --attempt 2 --yes");
    assert.deepEqual([again.code, rejected.code, paidSends()], [0, 1, 8]);
  });

  await t.step("an attempt that an interrupted run left held goes with the next run", async () => {
    sume.addFaults({ kind: "error", code: "insufficient_funds" });
    await sidecar.submit({ key: "cut" });
    await sidecar.submit('{"key": "cut", "attempt": 2}', HAND_OVER);
    const { json: [submit] } = await cli(sidecar, "retry cut --attempt 2 --yes --json");
    assertOneCharge(sume, "cut:attempt-2", submit);
    assert.deepEqual([submit.deadline, await sidecar.pauses()], [null, []]);
  });

  await t.step("a live job is not retried, and a failed one is, with a new body", async () => {
    const { json: { job } } = await sidecar.submit({ key: "run" });
    const body = '{"seed": 18014398509481985}';
    Deno.writeTextFileSync(`${sidecar.directory}/body.json`, `\ufeff${body}\r\n`);
    const line = "retry run --attempt 2 --body body.json --yes --json";
    const early = await cli(sidecar, line);
    assert.deepEqual([early.code, early.json[0].error.code], [1, "attempt_not_allowed"]);
    sume.finishJob(job.id, "failed");
    for (const run of [await cli(sidecar, line), await cli(sidecar, line)]) {
      assert.equal(run.code, 0);
      assertOneCharge(sume, "run:attempt-2", run.json[0]);
    }
    assert.deepEqual(sume.sends({ key: "run:attempt-2" }).map((send) => send.bodyText), [body]);
  });
});

Deno.test("after a top-up, a resubmit and then a retry by code drain the backlog", async () => {
  // With no balance to read, nothing but the commands can end the pause.
  await using rig = await startRig({ sume: { balanceUsd: 0, balanceRoutes: "none" } });
  const { sume, sidecar } = rig;
  const keys = Array.from({ length: 20 }, (_, i) => `row-${i}`);
  const input = keys.map((key) => JSON.stringify({ key, path: PAID_PATH, body: {} })).join("\n");
  await cli(sidecar, "submit - --batch b", { input });
  const counts = async () => (await sidecar.call("/batches/b")).json.counts;
  await until(async () =>
    (await counts()).rejected > 0 &&
    (await sidecar.call("/submits?state=in_doubt")).json.submits.length === 0
  );
  sume.topUp(100);
  const resubmit = await cli(sidecar, "submit - --batch b --resubmit-rejected", { input });
  assert.match(resubmit.stderr, /rejected with insufficient_funds.*retry with attempt 2/);
  assert.equal((await cli(sidecar, "retry --code insufficient_funds --attempt 2 --yes")).code, 0);
  await until(async () => (await counts()).completed === keys.length);
  assert.deepEqual([sume.charges().length, await sidecar.pauses()], [keys.length, []]);
});
