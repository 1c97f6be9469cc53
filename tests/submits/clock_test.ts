import { assert, assertOneCharge } from "../support/mod.ts";
import { HOUR, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";

const FORGETFUL = { sume: { keyTtlMs: 12.5 * HOUR, jobMs: SECOND }, longestMs: 20 * HOUR };
const PARKS_WITH_A_JOB = {
  kind: "error",
  code: "internal_error",
  retryable: false,
  when: "after",
} as const;

for (const from of ["the start", "a step"]) {
  virtualTest(`a look-up finds its job with the clock two hours fast from ${from}`, async (rig) => {
    rig.clockErrorMs = 2 * HOUR;
    if (from === "the start") await rig.restart();
    rig.sume.addFaults(PARKS_WITH_A_JOB);
    assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
  });
}

virtualTest(
  "a clock that is corrected while the sidecar is down does not widen the key window",
  async (rig) => {
    rig.clockErrorMs = 2 * HOUR;
    await rig.restart();
    rig.sume.addFaults(PARKS_WITH_A_JOB, { kind: "gateway", path: "/v1/jobs", times: "always" });
    assert.equal((await rig.submit("k")).code, "submit_parked");
    await rig.stop();
    rig.clockErrorMs = 0;
    await rig.clock.sleep(13 * HOUR);
    await rig.restart();
    assert.equal((await rig.submit("k")).code, "submit_parked");
    assert.equal(rig.sume.charges().length, 1);
  },
  FORGETFUL,
);

virtualTest("a clock that steps back does not widen the key window", async (rig) => {
  rig.sume.addFaults(PARKS_WITH_A_JOB, { kind: "gateway", path: "/v1/jobs", times: "always" });
  await rig.submit("k");
  rig.clockErrorMs = -2 * HOUR;
  await rig.clock.sleep(13 * HOUR);
  assert.equal((await rig.submit("k")).code, "submit_parked");
  assert.equal(rig.sume.charges().length, 1);
}, FORGETFUL);

virtualTest(
  "a backlog that was stored under a fast clock goes once it is corrected",
  async (rig) => {
    rig.clockErrorMs = 2 * HOUR;
    await rig.restart();
    await rig.call("/pauses/manual", {}, {}, "PUT");
    await rig.handOver("k");
    rig.clockErrorMs = 0;
    await rig.restart();
    await rig.call("/pauses/manual", undefined, {}, "DELETE");
    await rig.clock.sleep(MINUTE);
    assert.equal(rig.sume.charges().length, 1);
  },
);

for (const restarts of [false, true]) {
  virtualTest(
    `a clock 31 days ahead drops no receipt${restarts ? ", even at a start" : ""}`,
    async (rig) => {
      await rig.submit("k");
      rig.clockErrorMs = 31 * 24 * HOUR;
      if (restarts) await rig.restart();
      await rig.clock.sleep(2 * MINUTE);
      rig.clockErrorMs = 0;
      assert.notEqual((await rig.submit("k")).json.receipt, null);
    },
  );
}

virtualTest(
  "a clock that leaps ahead parks nothing that Sume's clock shows to be recent",
  async (rig) => {
    rig.sume.addFaults({ kind: "reset" });
    await rig.handOver("k");
    await rig.clock.sleep(50);
    rig.clockErrorMs = 31 * 24 * HOUR;
    assertOneCharge(rig.sume, "k", await rig.ended("k"));
  },
);
