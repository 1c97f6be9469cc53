// No attempt is sent while another job of its submit lives, unless a person has waived that job.
import { assert, assertOneCharge } from "../support/mod.ts";
import { MINUTE, SECOND, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { abandonWithJob, bookedJobs, finish, paidKeys, pause, resume, withdraw } from "./steps.ts";

/** Sume makes the job, and answers as if it had refused the request. */
const REFUSED_WITH_JOB = { kind: "error", code: "invalid_request", when: "after" } as const;

const attempt = (rig: VirtualRig, attempt: number, rest = {}) =>
  rig.submit("k", { attempt, ...rest });

/** Hands an attempt over under a pause, so that it stays queued until `resume`. */
async function queue(rig: VirtualRig, attempt: number, rest = {}): Promise<void> {
  await pause(rig);
  const { status, text } = await rig.submit("k", { attempt, ...rest }, "respond-async");
  assert.equal(status, 202, text);
}

const FINDERS = {
  "the sidecar's own search": (rig: VirtualRig) => rig.clock.sleep(3 * MINUTE),
  "reconcile": (rig: VirtualRig) => rig.call("/reconcile", { adopt: true }),
};

/** Lets Sume's list be read, and checks that every job that Sume has made is then in the books. */
async function findJobs(rig: VirtualRig, finder: keyof typeof FINDERS = "reconcile") {
  rig.sume.clearFaults();
  await FINDERS[finder](rig);
  const booked = await bookedJobs(rig, "k");
  for (const { jobId } of rig.sume.charges()) {
    assert(booked.includes(jobId), `${jobId} is unbooked`);
  }
}

async function assertRejected(rig: VirtualRig, attempt: number): Promise<void> {
  assert.partialDeepStrictEqual(await rig.show("k"), {
    attempt,
    state: "rejected",
    error: { code: "attempt_not_allowed" },
  });
}

for (const finder of Object.keys(FINDERS) as (keyof typeof FINDERS)[]) {
  virtualTest(
    `an attempt that a pause turned away is refused once ${finder} finds the abandoned one's job`,
    async (rig) => {
      await abandonWithJob(rig);
      await pause(rig);
      assert.equal((await attempt(rig, 2)).code, "paused");
      await findJobs(rig, finder);
      await resume(rig);
      const { code } = await attempt(rig, 2);
      assert.deepEqual(await paidKeys(rig), ["k"]);
      assert.equal(code, "attempt_not_allowed");
      assertOneCharge(rig.sume, "k:attempt-2", (await attempt(rig, 2, { force: true })).json);
    },
  );

  virtualTest(
    `a queued attempt is rejected once ${finder} finds the job of one that was abandoned, reopened and rejected`,
    async (rig) => {
      await abandonWithJob(rig);
      rig.sume.addFaults({ kind: "error", code: "invalid_request" });
      assert.equal((await rig.submit("k", { reopen: true })).json.submit.state, "rejected");
      await queue(rig, 2);
      await findJobs(rig, finder);
      await resume(rig);
      assert.deepEqual(await paidKeys(rig), ["k"]);
      await assertRejected(rig, 2);
    },
  );
}

virtualTest(
  "a queued attempt is rejected once a refused one turns out to have a job",
  async (rig) => {
    await rig.submit("k");
    await finish(rig, "k", "failed");
    rig.sume.addFaults(REFUSED_WITH_JOB);
    assert.equal((await attempt(rig, 2)).code, "invalid_request");
    await queue(rig, 3);
    await findJobs(rig);
    await resume(rig);
    assert.deepEqual(await paidKeys(rig), ["k:attempt-2"]);
    await assertRejected(rig, 3);
  },
);

for (
  const [name, call] of Object.entries({
    "the next attempt": { attempt: 3 },
    "reopening it": { attempt: 2, reopen: true },
  })
) {
  virtualTest(
    `after a withdrawn attempt, ${name} needs force once an earlier one's job is found`,
    async (rig) => {
      await abandonWithJob(rig);
      await queue(rig, 2);
      await withdraw(rig, "k");
      await findJobs(rig);
      await resume(rig);
      const { code } = await rig.submit("k", call);
      assert.deepEqual(await paidKeys(rig), ["k"]);
      assert.equal(code, "attempt_not_allowed");
      const forced = await rig.submit("k", { ...call, force: true });
      assertOneCharge(rig.sume, `k:attempt-${call.attempt}`, forced.json);
    },
  );
}

for (const first of ["abandoned", "refused"]) {
  virtualTest(
    `reconciling during a later attempt's send books the job of one that was ${first}`,
    async (rig) => {
      if (first === "abandoned") await abandonWithJob(rig);
      else {
        rig.sume.addFaults(REFUSED_WITH_JOB);
        await rig.submit("k");
      }
      rig.sume.addFaults({ kind: "hold" });
      const sending = attempt(rig, 2);
      await rig.clock.sleep(SECOND);
      assert.equal(rig.sume.held, 1);
      await findJobs(rig);
      rig.sume.release();
      // That send had left before the job was found, so its own job must be booked as well.
      assertOneCharge(rig.sume, "k:attempt-2", (await sending).json);
      const jobIds = rig.sume.charges().map(({ jobId }) => jobId);
      assert.deepEqual((await bookedJobs(rig, "k")).sort(), jobIds.sort());
    },
  );
}

virtualTest("an attempt in doubt is not resent once an earlier one's job is found", async (rig) => {
  await abandonWithJob(rig);
  rig.sume.addFaults({ kind: "stall" });
  await rig.submit("k", { attempt: 2 }, "respond-async");
  await rig.clock.sleep(SECOND);
  await pause(rig);
  await rig.clock.sleep(2 * MINUTE);
  assert.equal((await rig.show("k")).state, "in_doubt");
  await findJobs(rig);
  await resume(rig);
  assert.deepEqual(await paidKeys(rig), ["k"]);
  assert.partialDeepStrictEqual(await rig.show("k"), {
    attempt: 2,
    state: "parked",
    reason: "other_job_found",
  });
  // A repeat sends most parked submits again, but not this one.
  await attempt(rig, 2);
  assert.equal(rig.sends("k:attempt-2").length, 1);
});

virtualTest("abandoning an attempt lets the next go while its job is not found", async (rig) => {
  await abandonWithJob(rig);
  assertOneCharge(rig.sume, "k:attempt-2", (await attempt(rig, 2)).json);
});

virtualTest("a job that force has waived never needs force again", async (rig) => {
  await rig.submit("k");
  await finish(rig, "k", "completed");
  await attempt(rig, 2, { force: true });
  await finish(rig, "k:attempt-2", "failed");
  assertOneCharge(rig.sume, "k:attempt-3", (await attempt(rig, 3)).json);
  assert.equal((await attempt(rig, 4)).code, "attempt_not_allowed");
  assert.deepEqual(await paidKeys(rig), ["k", "k:attempt-3"]);
});

virtualTest(
  "a forced attempt goes though the job that it waived is found meanwhile",
  async (rig) => {
    await abandonWithJob(rig);
    await queue(rig, 2, { force: true });
    await findJobs(rig);
    await rig.restart();
    await resume(rig);
    assert.deepEqual(await paidKeys(rig), ["k", "k:attempt-2"]);
  },
);

virtualTest("force does not waive a job that nobody knew of when it was given", async (rig) => {
  rig.sume.addFaults(REFUSED_WITH_JOB);
  await rig.submit("k");
  await queue(rig, 2, { force: true });
  await findJobs(rig);
  await resume(rig);
  assert.deepEqual(await paidKeys(rig), ["k"]);
  await assertRejected(rig, 2);
});

virtualTest("a found job that then fails and is refunded needs no force", async (rig) => {
  await abandonWithJob(rig);
  await queue(rig, 2);
  await findJobs(rig);
  await resume(rig);
  assert.deepEqual(await paidKeys(rig), ["k"]);
  await finish(rig, "k", "failed");
  assertOneCharge(rig.sume, "k:attempt-2", (await attempt(rig, 2)).json);
});

virtualTest("a failed job that Sume charged for needs force", async (rig) => {
  rig.sume.configure({ chargesFailedJobs: true });
  await rig.submit("k");
  await finish(rig, "k", "failed");
  assert.partialDeepStrictEqual((await rig.show("k")).charges, [{ state: "charged", usd: "0.40" }]);
  const { code } = await attempt(rig, 2);
  assert.equal(rig.sume.charges().length, 1);
  assert.equal(code, "attempt_not_allowed");
  assertOneCharge(rig.sume, "k:attempt-2", (await attempt(rig, 2, { force: true })).json);
});
