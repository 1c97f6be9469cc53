// Cases that the fault simulation meets only once in thousands of seeds.
import { buy, buyElsewhere, handOver, MODELS, setBudget } from "../spend/books.ts";
import { assert, assertOneCharge, BODY } from "../support/mod.ts";
import { HOUR, keysOf, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";
import {
  bookedJobs,
  NO_LIST,
  paidKeys,
  pause,
  UNSEEN_JOB,
  withdraw,
  withReplica,
} from "./steps.ts";

virtualTest("an operator gives a parked submit its job, and no other submit's", async (rig) => {
  const stranger = await rig.createDirectly("other");
  rig.sume.addFaults(UNSEEN_JOB, NO_LIST);
  assert.equal((await rig.submit("k")).code, "submit_parked");
  const resolve = (job_id: string) => rig.call("/submits/k/resolve", { job_id });
  assert.equal((await resolve(stranger)).code, "job_mismatch");
  assert.equal((await resolve(rig.sume.charges("k")[0].jobId)).json.state, "accepted");
  rig.sume.forgetKeys();
  const { json } = await rig.submit("k");
  assertOneCharge(rig.sume, "k", json);
  assert.deepEqual(await bookedJobs(rig, "k"), [json.job.id]);
});

virtualTest(
  "a run that a conflict named is read where a later receipt says that it is",
  async (rig) => {
    const path = "/v1/formats/promo/runs";
    const jobId = await rig.createDirectly("k", BODY, path);
    const edited = await rig.submit("k", { path, body: { prompt: "Another" } });
    assert.equal(edited.code, "idempotency_conflict");
    await rig.clock.sleep(MINUTE);
    assertOneCharge(rig.sume, "k", (await rig.submit("k", { path })).json);
    rig.sume.finishJob(jobId);
    await rig.clock.sleep(10 * MINUTE);
    assert.partialDeepStrictEqual(await rig.show("k"), {
      job: { status: "completed" },
      charges: [{ job_id: jobId, state: "charged" }],
    });
  },
  { sume: { runReadRoute: "format-runs" } },
);

virtualTest("a refused request that was erased is not given another request's job", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "invalid_request" });
  await buy(rig, "k");
  await rig.call("/bulk/erase", { key: "k" });
  await buyElsewhere(rig, "k", "Something else");
  await rig.call("/reconcile", { adopt: true });
  assert.equal((await buy(rig, "k")).status, 409);
  assert.equal(rig.sume.charges().length, 1);
});

virtualTest(
  "a caller whose replica has died does not keep resends going after the last live one hangs up",
  withReplica(async (rig, doomed) => {
    rig.sume.addFaults({ kind: "stall", times: 2 });
    doomed.submit("k", {}, "wait=300");
    await rig.clock.sleep(SECOND);
    const survivor = rig.hangingUpAfter(30 * SECOND, () => rig.submit("k", {}, "wait=300"));
    await rig.clock.sleep(SECOND);
    doomed.crash();
    await survivor;
    assert.equal(rig.sends().length, 2);
    assert.deepEqual(await paidKeys(rig), []);
    assert.partialDeepStrictEqual(await rig.show("k"), { state: "parked", reason: "caller_left" });
  }),
);

virtualTest(
  "a burst on a shared store fills a commit's ten checks, and never has more",
  withReplica(async (rig) => {
    const keys = keysOf("k", 60);
    rig.mostChecks = 0;
    await Promise.all(keys.map((key) => rig.submit(key)));
    assert.deepEqual(rig.sume.charges().map(({ key }) => key).sort(), keys.sort());
    assert.equal(rig.mostChecks, 10);
  }),
);

virtualTest(
  "a budget that was read under a fast clock holds nothing up once that is corrected",
  async (rig) => {
    await setBudget(rig, "workspace", { day_usd: "4.00" });
    rig.clockErrorMs = 2 * HOUR;
    await rig.restart();
    rig.clockErrorMs = 0;
    // The sidecar follows the correction once one of Sume's answers has confirmed it.
    await rig.call("/v1/balance");
    await handOver(rig, "k");
    assert.deepEqual(await paidKeys(rig), ["k"]);
  },
  { sume: { models: MODELS } },
);

virtualTest(
  "after a restore, a later job under a key does not hide the one that was in doubt",
  async (rig) => {
    rig.sume.addFaults(UNSEEN_JOB, { ...NO_LIST, forMs: 2 * HOUR });
    assert.equal((await rig.submit("k")).code, "submit_parked");
    const putBack = await rig.copyStore({ marked: true });
    // These put the key's two jobs on different pages of Sume's list.
    for (const key of keysOf("between", 100)) await rig.createDirectly(key);
    await rig.clock.sleep(90 * MINUTE);
    rig.sume.forgetKeys();
    await rig.call("/submits/k/resolve", { resend: true });
    await rig.ended("k");
    const jobIds = rig.sume.charges("k").map(({ jobId }) => jobId);
    assert.equal(jobIds.length, 2);

    await putBack();
    rig.sume.clearFaults();
    rig.sume.addFaults({ kind: "delay", path: "/v1/jobs", ms: 1 }, NO_LIST);
    await rig.restart();
    await rig.clock.sleep(MINUTE);
    const booked = await bookedJobs(rig, "k");
    assert(booked.includes(null) || booked.includes(jobIds[0]), "Nothing stands for the first job");
    await rig.clock.sleep(15 * MINUTE);
    assert.deepEqual((await bookedJobs(rig, "k")).sort(), jobIds.sort());
  },
  { sume: { jobMs: SECOND } },
);

virtualTest(
  "a caller on a replica gets its job, though a later attempt is withdrawn before it looks again",
  withReplica(async (rig, replica) => {
    rig.sume.addFaults({ kind: "delay", ms: 5 * SECOND });
    const first = rig.submit("k");
    await rig.clock.sleep(SECOND);
    const waiting = replica.submit("k");
    await first;
    await pause(rig);
    await rig.submit("k", { attempt: 2, force: true }, "respond-async, wait=0");
    assert.equal((await withdraw(rig, "k")).json.state, "withdrawn");
    const { status, json } = await waiting;
    assert.deepEqual([status, json.job?.id], [200, rig.sume.charges("k")[0].jobId]);
  }),
);
