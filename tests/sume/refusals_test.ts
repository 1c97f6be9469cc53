import { assert, assertOneCharge, bothDoors, DOORS, startRig, until } from "../support/mod.ts";

const RATE_LIMITED = { kind: "error", code: "rate_limited", scope: "write" } as const;

// elizaOS/eliza#22162
Deno.test("a retry-after date is waited out", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    const retryAfter = new Date(Date.now() + 3000).toUTCString();
    sume.addFaults({ ...RATE_LIMITED, retryAfter });
    assertOneCharge(sume, "k", await sidecar.ask(door, "k"));
    const [, resent] = sume.sends({ key: "k" });
    assert(resent.at >= Date.parse(retryAfter), `${Date.parse(retryAfter) - resent.at} ms early`);
  }));

// elizaOS/eliza#22162
Deno.test("a retry-after that makes no sense leads to the usual back-off", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    for (const retryAfter of ["Sun, 06 Nov 1994 08:49:37 GMT", "soon", "-5", ""]) {
      const key = `after [${retryAfter}]`;
      sume.addFaults({ ...RATE_LIMITED, retryAfter });
      assertOneCharge(sume, key, await sidecar.ask(door, key));
      const [refused, resent] = sume.sends({ key });
      // The first back-off is 250 ms less its jitter.
      assert(resent.at - refused.at >= 100, `${key}: resent in ${resent.at - refused.at} ms`);
    }
  }));

// music-assistant/server#6332
Deno.test("one 429 holds all writes across a restart, lets reads pass and ends in a probe", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const writes = () => sume.sends({ paid: true });
  sume.addFaults({ ...RATE_LIMITED, retryAfter: 3 }, { kind: "hold" });
  await sidecar.submit({ key: "first" }, { headers: { prefer: "respond-async" } });
  await until(async () => (await sidecar.pauses()).some(({ scope }) => scope === "write"));

  assert.equal((await sidecar.call("/v1/jobs")).status, 200);
  assert.equal(writes().length, 1);

  const keys = Array.from({ length: 20 }, (_, index) => `k${index}`);
  const callAll = () =>
    Promise.allSettled(keys.map((key, index) => sidecar.ask(DOORS[index % 2], key)));
  const callers = callAll();
  for (const key of keys) await sidecar.untilState(key, "queued");
  await sidecar.restart();
  await callers;
  // The stop withdrew what they were waiting for, so they call again.
  const repeats = callAll();

  await until(() => sume.held);
  // A read there and back gives any write that left with the probe the time to arrive.
  await sidecar.call("/v1/jobs");
  const [refused, probe, ...stampede] = writes();
  assert(probe.at - refused.at >= 3000, `A write after ${probe.at - refused.at} ms`);
  assert.deepEqual(stampede, []);

  sume.release();
  await repeats;
  for (const key of ["first", ...keys]) {
    assertOneCharge(sume, key, await sidecar.untilState(key, "accepted"));
  }
});

// pathosDev/actor-ts#984
Deno.test("a 503 before the charge and a 500 after it each end in one job", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    sume.addFaults(
      { kind: "error", key: "503", code: "overloaded" },
      { kind: "error", key: "500", code: "internal_error", when: "after" },
    );
    for (const key of ["503", "500"]) {
      assertOneCharge(sume, key, await sidecar.ask(door, key));
      assert.equal(sume.sends({ key })[0].answer?.status, Number(key));
    }
  }));

// pathosDev/actor-ts#984
Deno.test("after a 402 and a top-up, a resubmit gets Sume's answer and not a stale one", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    for (const spends of [false, true]) {
      const key = spends ? "spent" : "freed";
      sume.configure({ balanceUsd: 0, fundsRefusalSpendsKey: spends });
      const refused = await sidecar.ask(door, key);
      assert.deepEqual([refused.status, refused.code], [402, "insufficient_funds"]);
      sume.topUp(10);

      const again = await sidecar.ask(door, key);
      assert.equal(sume.sends({ key }).length, 2);
      if (!spends) {
        assertOneCharge(sume, key, again);
        continue;
      }
      assert.deepEqual([again.status, again.json.error.details.next_attempt], [402, 2]);
      assertOneCharge(sume, `${key}:attempt-2`, await sidecar.ask(door, `${key}:attempt-2`));
    }
    assert.equal(sume.charges().length, 2);
  }));
