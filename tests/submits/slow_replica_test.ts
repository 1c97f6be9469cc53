// A person's stop binds every replica from the moment it is answered, however slow their reads are.
import { assert } from "../support/assert.ts";
import { keysOf, SECOND, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { finish, paidKeys, pause, withReplica } from "./steps.ts";

const KEYS = keysOf("k", 5);

async function slowDown(replica: VirtualRig): Promise<void> {
  await replica.submit("before");
  await finish(replica, "before", "completed");
  replica.listMs = 3 * SECOND;
  await replica.clock.sleep(SECOND);
}

const STOPS = {
  "a manual pause": { stop: pause, code: "paused", handOverStatus: 202 },
  "a batch's withdrawal": {
    stop: (rig: VirtualRig) => rig.call("/bulk/withdraw", { batch: "spring" }),
    code: "submit_withdrawn",
    handOverStatus: 409,
  },
};

for (const [name, { stop, code, handOverStatus }] of Object.entries(STOPS)) {
  virtualTest(
    `${name} turns away the callers of a replica whose reads are slow`,
    withReplica(async (rig, slow) => {
      await slowDown(slow);
      assert.equal((await stop(rig)).status, 200);
      const answers = await Promise.all(KEYS.map((key) => slow.submit(key, { batch: "spring" })));
      assert.deepEqual(await paidKeys(rig), ["before"]);
      assert.deepEqual(answers.map((answer) => answer.code), KEYS.map(() => code));
    }),
  );

  virtualTest(
    `${name} holds what is then handed over to a replica whose reads are slow`,
    withReplica(async (rig, slow) => {
      await slowDown(slow);
      await stop(rig);
      const handOver = (key: string) => slow.submit(key, { batch: "spring" }, "respond-async");
      const answers = await Promise.all(KEYS.map(handOver));
      assert.deepEqual(await paidKeys(rig), ["before"]);
      assert.deepEqual(answers.map(({ status }) => status), KEYS.map(() => handOverStatus));
    }),
  );
}

virtualTest(
  "a tenant's withdrawal stops the resends of a replica whose reads are slow, and no later order",
  withReplica(async (rig, slow) => {
    await slowDown(slow);
    rig.sume.addFaults({ kind: "gateway", forMs: 20 * SECOND });
    const doubted = slow.submit("doubted", { tenant: "acme" });
    await rig.clock.sleep(15 * SECOND);
    assert.equal((await rig.show("doubted")).state, "in_doubt");
    await rig.call("/bulk/withdraw", { tenant: "acme" });
    const sent = rig.sends("doubted").length;
    await doubted;
    await slow.submit("later", { tenant: "acme" }, "respond-async");
    assert.deepEqual(await paidKeys(rig), ["before", "later"]);
    assert.equal(rig.sends("doubted").length, sent);
  }),
);
