import { fileURLToPath } from "node:url";
import { assert, startRig, until } from "../support/mod.ts";
import { mustRun } from "./run_program.ts";

const pathOf = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const MESSAGES = 100;

Deno.test("the documented consumer loses no order to an empty balance or a long 429", async () => {
  await using rig = await startRig({
    env: { ONCE_WAIT: "2s" },
    sume: { balanceUsd: 8, fundsRefusalSpendsKey: true, writeBudget: 1_000_000 },
  });
  const { sume, sidecar } = rig;
  sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 5 });
  const env = {
    SIDECAR_URL: sidecar.url,
    PYTHONPATH: pathOf("../../docs/examples"),
    PYTHONDONTWRITEBYTECODE: "1",
    no_proxy: "127.0.0.1",
  };
  const consumed = mustRun(["python3", pathOf("queue_driver.py"), String(MESSAGES)], { env });
  await until(async () => {
    const { submits } = (await sidecar.call("/submits?state=withdrawn&code=account_paused")).json;
    return submits.length >= 50;
  });
  sume.topUp(1000);

  assert.deepEqual(JSON.parse(await consumed), Array(MESSAGES).fill("acked"));
  const paidFor = sume.charges().map(({ key }) => key!.replace(/:attempt-\d+$/, ""));
  assert.equal(paidFor.length, 2 * MESSAGES);
  assert.equal(new Set(paidFor).size, 2 * MESSAGES);
  const spent = sume.sends({ paid: true }).filter(({ answer }) => answer?.status === 402);
  assert(spent.length > 0 && spent.length <= 16, `${spent.length} keys were spent`);
});
