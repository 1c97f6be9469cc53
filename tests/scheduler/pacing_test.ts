import { assert } from "../support/mod.ts";
import { keysOf, MINUTE, SECOND, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { allAccepted } from "./all_accepted.ts";

const refusals = (rig: VirtualRig) => rig.sends().filter(({ answer }) => answer?.status === 429);

/** Jobs that nobody reads for a long time, so that these stories are about writes alone. */
const QUIET = { pollSeconds: 300, detailedLedger: false };

for (const windowKind of ["fixed", "sliding"] as const) {
  virtualTest(
    `slow answers fail no caller who is within a ${windowKind} rate limit`,
    async (rig) => {
      const keys = keysOf("k", 4 * 110);
      const answers = [];
      for (const key of keys) {
        answers.push(rig.submit(key));
        await rig.clock.sleep(MINUTE / 110);
      }
      const slow = (await Promise.all(answers)).filter(({ status, tookMs }) =>
        status !== 200 || tookMs > 31 * SECOND
      );
      assert.deepEqual([slow.length, refusals(rig).length], [0, 0]);
      assert.equal(rig.sume.charges().length, keys.length);
    },
    { sume: { ...QUIET, writeBudget: 120, windowKind, submitMs: [15 * SECOND, 30 * SECOND] } },
  );

  virtualTest(
    `with slow answers a backlog uses nearly all of a ${windowKind} rate limit`,
    async (rig) => {
      const [limit, minutes] = [1200, 2];
      await rig.handOver(...keysOf("k", limit * (minutes + 1) + 100));
      await rig.clock.sleep((minutes + 1) * MINUTE);
      // The first minute is left out: the ramp takes two answers to climb.
      const from = rig.sends()[0].at + MINUTE;
      const charged = rig.sume.charges().filter(({ at }) =>
        at >= from && at < from + minutes * MINUTE
      );
      assert(charged.length >= 0.95 * limit * minutes, `${charged.length} charges`);
      assert(refusals(rig).length <= 0.01 * charged.length, `${refusals(rig).length} refusals`);
    },
    { sume: { ...QUIET, writeBudget: 1200, windowKind, submitMs: 10 * SECOND } },
  );
}

virtualTest("an answer with no rate-limit headers does not make the pacing forget", async (rig) => {
  const keys = keysOf("k", 60);
  rig.sume.addFaults({ kind: "gateway", key: "k-18" }, { kind: "gateway", key: "k-25" });
  await rig.handOver(...keys);
  await rig.clock.sleep(10 * SECOND);
  rig.sume.configure({ rateLimitHeaders: false });
  await allAccepted(rig, keys);
  assert.deepEqual(refusals(rig), []);
}, { sume: { ...QUIET, writeBudget: 30 } });

virtualTest("sends that wait for a connection do not leave once a pause has begun", async (rig) => {
  const keys = keysOf("k", 4);
  rig.connectMs = 5 * SECOND;
  await rig.handOver(...keys);
  // The sidecar first waits two seconds for Sume's time.
  await rig.clock.sleep(3 * SECOND);
  assert.equal((await rig.show("k-3")).state, "in_doubt");
  await rig.call("/pauses/manual", undefined, {}, "PUT");
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.sends(), []);
  assert.equal((await rig.show("k-3")).state, "queued");

  await rig.call("/pauses/manual", undefined, {}, "DELETE");
  await allAccepted(rig, keys);
}, { sume: QUIET });

virtualTest("replays use none of the rate limit", async (rig) => {
  await rig.submit("k");
  await rig.restart();
  await rig.submit("other");
  for (let round = 0; round < 20; round++) await rig.submit("k");
  assert((await rig.submit("new")).tookMs < SECOND);
  assert.equal(rig.sume.charges().length, 3);
}, { sume: { ...QUIET, writeBudget: 4 } });

virtualTest("callers who want more than the rate limit do not starve the backlog", async (rig) => {
  const callers = keysOf("caller", 120).map((key, index) =>
    rig.clock.sleep(index * 10).then(() => rig.submit(key, {}, "wait=300"))
  );
  await rig.clock.sleep(2 * SECOND);
  await rig.handOver("a", "b", "c");
  await allAccepted(rig, ["a", "b", "c"]);
  assert(rig.sume.charges().length <= 90, "The backlog went after every caller");
  await Promise.all(callers);
}, { sume: { ...QUIET, writeBudget: 30 } });
