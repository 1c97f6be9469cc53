import { assert, bothDoors, lockStore, startRig, until } from "../support/mod.ts";
import { assertBooksAgree, ESTIMATE, MODELS, order, ROUTER } from "./books.ts";

async function startWithRoomForOne() {
  const rig = await startRig({ sume: { models: MODELS, jobMs: null } });
  await rig.sidecar.call("/budgets/workspace", { method: "PUT", body: { month_usd: "0.40" } });
  return rig;
}

const STEPS = {
  "the estimate": { fault: { kind: "hold", path: ESTIMATE }, seen: { path: ESTIMATE } },
  "a send that Sume has yet to act on": { fault: { kind: "hold" }, seen: { paid: true } },
  "a send that has made its job": { fault: { kind: "hold", when: "after" }, seen: { paid: true } },
} as const;

for (const [step, { fault, seen }] of Object.entries(STEPS)) {
  for (const blow of ["a hang-up", "a crash", "a withdrawal"]) {
    Deno.test(`${blow} during ${step} leaks no reservation, and frees none`, () =>
      bothDoors(async (door) => {
        await using rig = await startWithRoomForOne();
        const { sume, sidecar } = rig;
        sume.addFaults(fault);
        const caller = new AbortController();
        const options = { path: ROUTER, body: order("a").body, signal: caller.signal };
        const asked = sidecar.ask(door, "a", options).catch(() => {});
        await until(() => sume.sends(seen).length > 0);
        if (blow === "a crash") await sidecar.restart();
        else if (blow === "a hang-up") caller.abort();
        else {
          const headers = { prefer: "wait=0" };
          await sidecar.call("/submits/a/withdraw", { method: "POST", headers });
        }
        sume.release();
        await asked;
        const { state } = await sidecar.untilState("a", "accepted", "withdrawn");
        assert.equal(sume.charges("a").length, state === "accepted" ? 1 : 0);
        assert.equal((await sidecar.submit(order("b"))).status, state === "accepted" ? 403 : 200);
        assert.equal(sume.charges().length, 1);
        await assertBooksAgree(sidecar, sume);
      }));
  }
}

Deno.test("while the store is away nothing is sent under a budget, and no room is lost", async () => {
  await using rig = await startWithRoomForOne();
  const { sume, sidecar } = rig;
  {
    using _lock = lockStore(sidecar);
    const { json } = await sidecar.submit(order("a"));
    assert.equal(json.error.retryable, true);
    assert.notEqual(json.error.code, "budget_exceeded");
    assert.deepEqual(sume.sends({ paid: true }), []);
  }
  await until(async () => (await sidecar.submit(order("a"))).status === 200);
  assert.equal((await sidecar.submit(order("b"))).status, 403);
  await assertBooksAgree(sidecar, sume);
});
