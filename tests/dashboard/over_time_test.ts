// What the dashboard says as minutes pass, after a restart, and from two replicas.
import { assert } from "../support/mod.ts";
import { MINUTE, SECOND, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { hiddenFields, query, words } from "./story.ts";

const read = async (rig: VirtualRig, path: string) => words((await rig.call(path)).text);

async function fail(rig: VirtualRig, sentKey: string) {
  rig.sume.finishJob(rig.sume.charges(sentKey)[0].jobId, "failed");
  await rig.clock.sleep(MINUTE);
}

async function formOf(rig: VirtualRig, fields: Record<string, string>) {
  const path = query("act", fields);
  const form = String(new URLSearchParams(hiddenFields((await rig.call(path)).text)));
  return (to: VirtualRig) => to.call(path, form);
}

virtualTest(
  "a job's status shows its age while Sume is away, through a restart too",
  async (rig) => {
    await rig.submit("order");
    rig.refused = [];
    await rig.clock.sleep(10 * MINUTE);
    const page = () => read(rig, query("submit", { key: "order" }));
    assert.match(await page(), /last seen queued 10 minutes ago \. Sume cannot be read now/);
    await rig.restart();
    await rig.clock.sleep(5 * MINUTE);
    assert.match(await page(), /last seen queued 15 minutes ago \. Sume cannot be read now/);

    rig.refused = null;
    await rig.clock.sleep(20 * MINUTE);
    assert.doesNotMatch(await page(), /cannot be read/);
    assert.match(await page(), /last seen \w+ just now/);
    assert.match(await read(rig, query("submits", {})), /for 1 job 35 minutes ago/);
  },
);

virtualTest("a dismissal lasts, but hides no later attempt's failure", async (rig) => {
  await rig.submit("order");
  await fail(rig, "order");
  assert.match(await read(rig, "/"), /1 job failed with generation_failed/);
  await (await formOf(rig, { action: "dismiss", key: "order", attempt: "1" }))(rig);
  await rig.restart();
  assert.doesNotMatch(await read(rig, "/"), /job failed/);
  await rig.submit("order", { attempt: 2 });
  await fail(rig, "order:attempt-2");
  assert.match(await read(rig, "/"), /1 job failed with generation_failed/);
});

virtualTest(
  "one retry form pays once, at two replicas and after its jobs fail too",
  async (rig) => {
    const other = rig.replica();
    await rig.restart();
    await other.restart();
    try {
      const keys = ["a", "b", "c"];
      for (const key of keys) await rig.submit(key);
      for (const key of keys) await fail(rig, key);
      const send = await formOf(rig, { action: "retry_list", problem: "failed:generation_failed" });
      await Promise.all([send(rig), send(other)]);
      await rig.clock.sleep(10 * SECOND);
      assert.equal(rig.sume.charges().length, 6);

      for (const key of keys) await fail(rig, `${key}:attempt-2`);
      const again = await send(other);
      assert.match(words(again.text), /Nothing was done.* attempt 3 for 3 submits/);
      await rig.clock.sleep(10 * SECOND);
      assert.equal(rig.sume.charges().length, 6);
    } finally {
      await other.stop();
    }
  },
);
