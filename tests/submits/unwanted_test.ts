// A job is created only while a caller waits for it or has handed it over, and nobody has stopped it.
import { assert, assertOneCharge, BODY, PAID_PATH } from "../support/mod.ts";
import { HOUR, MINUTE, SECOND, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";

const LIMITED = { kind: "error", code: "rate_limited", retryAfter: 8 } as const;
const PARKS = { kind: "error", code: "internal_error", retryable: false } as const;

/** Every way in which the first call for "k" can come again. */
const redeliver = (rig: VirtualRig) =>
  Promise.all([
    rig.submit("k"),
    rig.submit("k", { attempt: 1 }),
    rig.submit("k", {}, "respond-async"),
    rig.call(PAID_PATH, BODY, { "idempotency-key": "k" }),
  ]);

const SECOND_ATTEMPTS: Record<string, (rig: VirtualRig) => Promise<unknown>> = {
  async "withdrawn by a person"(rig) {
    rig.sume.addFaults(LIMITED);
    await rig.submit("k", { attempt: 2, force: true }, "respond-async, wait=1");
    await rig.call("/submits/k/withdraw", {});
  },
  "withdrawn at its deadline"(rig) {
    rig.sume.addFaults(LIMITED);
    return rig.submit("k", { attempt: 2, force: true }, "wait=1");
  },
  rejected(rig) {
    rig.sume.addFaults({ kind: "error", code: "model_not_found" });
    return rig.submit("k", { attempt: 2, force: true });
  },
  parked(rig) {
    rig.sume.addFaults(PARKS);
    return rig.submit("k", { attempt: 2, force: true });
  },
};

for (const [ending, bringAbout] of Object.entries(SECOND_ATTEMPTS)) {
  virtualTest(
    `a redelivery gets attempt 1's job, and does not revive one that was ${ending}`,
    async (rig) => {
      await rig.submit("k");
      await bringAbout(rig);
      await rig.clock.sleep(MINUTE);
      const sent = rig.sends().length;
      for (const { json } of await redeliver(rig)) {
        assertOneCharge(rig.sume, "k", json.data ?? json);
      }
      await rig.clock.sleep(MINUTE);
      assert.equal(rig.sends().length, sent);
      assert.equal(rig.sume.charges().length, 1);
    },
  );
}

virtualTest(
  "a redelivery does not keep a later attempt alive after its own caller has gone",
  async (rig) => {
    await rig.submit("k");
    rig.sume.addFaults(LIMITED);
    const asker = rig.hangingUpAfter(
      2 * SECOND,
      () => rig.submit("k", { attempt: 2, force: true }),
    );
    await rig.clock.sleep(SECOND);
    await Promise.all([redeliver(rig), asker]);
    await rig.clock.sleep(MINUTE);
    assert.equal(rig.sume.charges().length, 1);
  },
);

const STOPS: Record<string, (rig: VirtualRig) => Promise<unknown>> = {
  async "withdrawn in line"(rig) {
    rig.sume.addFaults(LIMITED);
    await rig.submit("k", {}, "respond-async, wait=1");
    await rig.call("/submits/k/withdraw", {});
  },
  async "withdrawn after its deadline"(rig) {
    rig.sume.addFaults(LIMITED);
    await rig.submit("k", {}, "wait=1");
    await rig.call("/submits/k/withdraw", {});
  },
  async "withdrawn after a refusal"(rig) {
    rig.sume.addFaults({ kind: "error", code: "provider_not_configured" });
    await rig.submit("k");
    await rig.call("/submits/k/withdraw", {});
  },
  async "withdrawn while parked"(rig) {
    rig.sume.addFaults(PARKS);
    await rig.submit("k");
    await rig.call("/submits/k/withdraw", {});
  },
  async "withdrawn during a send, and handed over again meanwhile"(rig) {
    rig.sume.addFaults({ kind: "hold" });
    await rig.submit("k", {}, "respond-async, wait=1");
    await rig.call("/submits/k/withdraw", {});
    assert.equal((await rig.submit("k", {}, "respond-async")).code, "submit_withdrawn");
  },
  async abandoned(rig) {
    rig.sume.addFaults(PARKS);
    await rig.submit("k");
    await rig.call("/submits/k/resolve", { abandon: true });
  },
};

for (const [how, stop] of Object.entries(STOPS)) {
  virtualTest(`what was ${how} is sent only for reopen`, async (rig) => {
    await stop(rig);
    await rig.clock.sleep(2 * MINUTE);
    await rig.restart();
    for (const { status, code, json } of await redeliver(rig)) {
      assert.deepEqual([status, code, json.error.retryable], [409, "submit_withdrawn", false]);
    }
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(rig.sume.charges(), []);
    const { json } = await rig.submit("k", { reopen: true });
    assert.equal(json.attempt, 1);
    assertOneCharge(rig.sume, "k", json);
    assert.equal((await rig.show("k")).history.at(-1).event, "reopened");
  });
}

virtualTest("a new attempt goes after a person's withdrawal", async (rig) => {
  await STOPS["withdrawn in line"](rig);
  assertOneCharge(rig.sume, "k:attempt-2", (await rig.submit("k", { attempt: 2 })).json);
});

virtualTest(
  "a queued submit is withdrawn when its last caller hangs up, not its first",
  async (rig) => {
    rig.sume.addFaults(LIMITED);
    const callers = [2, 5].map((seconds) =>
      rig.hangingUpAfter(seconds * SECOND, () => rig.submit("k"))
    );
    await rig.clock.sleep(3 * SECOND);
    assert.equal((await rig.show("k")).state, "queued");
    await Promise.all(callers);
    await rig.clock.sleep(HOUR);
    assert.deepEqual([(await rig.show("k")).state, rig.sume.charges()], ["withdrawn", []]);
    assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
  },
);

virtualTest("a queued submit is withdrawn when its sidecar stops", async (rig) => {
  rig.sume.addFaults(LIMITED);
  const caller = rig.submit("k");
  await rig.clock.sleep(5 * SECOND);
  await rig.restart();
  assert.equal((await caller).json.error.retryable, true);
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.sume.charges(), []);
});

virtualTest("a hang-up does not take back a hand-over", async (rig) => {
  rig.sume.addFaults(LIMITED);
  await rig.hangingUpAfter(SECOND, () => rig.submit("k", {}, "respond-async, wait=30"));
  assertOneCharge(rig.sume, "k", await rig.ended("k"));
});

virtualTest("a submit in doubt is not sent again after its caller hangs up", async (rig) => {
  rig.sume.addFaults({ kind: "stall" });
  await rig.hangingUpAfter(SECOND, () => rig.submit("k"));
  assert.partialDeepStrictEqual(await rig.ended("k"), { state: "parked", reason: "caller_left" });
  await rig.clock.sleep(HOUR);
  assert.equal(rig.sends().length, 1);
  assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
});
