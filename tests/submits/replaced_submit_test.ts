// A call that is matched by content gets a new submit when the last one's job has failed. All of
// those submits are one order, which may have one live job.
import { callTool } from "../api/mcp_call.ts";
import { order } from "../spend/books.ts";
import { assert, assertOneCharge, type Json } from "../support/mod.ts";
import { HOUR, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { byContent, finish, paidKeys, pause, resume } from "./steps.ts";

/** The MCP server is loaded at its first call, which takes real time. */
async function loadMcp(rig: VirtualRig) {
  const sidecar: Json = {
    call: (path: string, { body, headers }: Json) =>
      rig.call(path, body, { ...headers, "content-type": "application/json" }),
  };
  await rig.clock.during(callTool(sidecar, "jobs_list"));
  const { path, body } = order("A kite");
  return async (rest = {}): Promise<string> =>
    (await callTool(sidecar, "generate", { path, body, max_spend_usd: 1, ...rest })).value.key;
}

/** Each gives a function that places the same order, and resolves with its submit's key. */
const CALLERS = {
  "an agent": loadMcp,
  "a client with random keys": (rig: VirtualRig) => {
    let calls = 0;
    return async (): Promise<string> =>
      (await byContent(rig, `random-${++calls}`)).json.data.job.idempotency_key;
  },
};

/** Places the order `count` times, and each job fails. Returns the submits' keys. */
async function failTimes(rig: VirtualRig, place: () => Promise<string>, count: number) {
  const keys = [];
  while (keys.length < count) {
    keys.push(await place());
    await finish(rig, keys.at(-1)!, "failed");
  }
  assert.equal(rig.sume.charges().length, count);
  return keys;
}

const retryFailed = (rig: VirtualRig) =>
  rig.call("/bulk/retry", { job_status: "failed", attempt: 2 });
const secondAttempt = (rig: VirtualRig, key: string, rest = {}, headers = {}) =>
  rig.call("/submits", { key, attempt: 2, ...rest }, headers);

for (const [caller, connect] of Object.entries(CALLERS)) {
  virtualTest(
    `a bulk retry leaves alone an order that ${caller} got at the third try`,
    async (rig) => {
      const place = await connect(rig);
      await failTimes(rig, place, 2);
      const last = await place();
      await finish(rig, last, "completed");
      assert.equal((await retryFailed(rig)).status, 200);
      assert.deepEqual(await paidKeys(rig), [last]);
    },
  );

  virtualTest(
    `a bulk retry makes one job of an order that failed thrice for ${caller}`,
    async (rig) => {
      const place = await connect(rig);
      await failTimes(rig, place, 3);
      await retryFailed(rig);
      assert.equal((await paidKeys(rig)).length, 1);
      await place();
      assert.equal((await paidKeys(rig)).length, 1);
    },
  );
}

virtualTest("a replaced submit needs force while its successor's job lives", async (rig) => {
  const place = await loadMcp(rig);
  const [first] = await failTimes(rig, place, 1);
  const second = await place();
  const { code } = await secondAttempt(rig, first);
  assert.deepEqual(await paidKeys(rig), [second]);
  assert.equal(code, "attempt_not_allowed");
  const forced = await secondAttempt(rig, first, { force: true });
  assertOneCharge(rig.sume, `${first}:attempt-2`, forced.json);
});

virtualTest("two submits of one order that are retried at once make one job", async (rig) => {
  const keys = await failTimes(rig, await loadMcp(rig), 2);
  await pause(rig);
  await Promise.all(keys.map((key) => secondAttempt(rig, key, {}, { prefer: "respond-async" })));
  await resume(rig);
  assert.equal((await paidKeys(rig)).length, 1);
});

virtualTest("another take is another order", async (rig) => {
  const place = await loadMcp(rig);
  const [first] = await failTimes(rig, place, 1);
  const second = await place({ take: 2 });
  await secondAttempt(rig, first);
  assert.deepEqual(await paidKeys(rig), [second, `${first}:attempt-2`]);
});

virtualTest("a call after the repeat window is another order", async (rig) => {
  const place = await loadMcp(rig);
  const [first] = await failTimes(rig, place, 1);
  await rig.clock.sleep(HOUR);
  const second = await place();
  await secondAttempt(rig, first);
  assert.deepEqual(await paidKeys(rig), [second, `${first}:attempt-2`]);
});
