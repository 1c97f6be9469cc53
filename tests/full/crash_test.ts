import { runLoad } from "../crash/run_load.ts";
import { assert } from "../support/mod.ts";

const LOAD = { requests: 2000, kills: 10, seed: 1 };

Deno.test("under faults and SIGKILLs, every request is charged once, within its budget", async () => {
  const tally = await runLoad("sidecar", LOAD);
  const { chargedTwice, lost, parked, charges, kills, sends, overBudgetUsd, booksOffUsd } = tally;
  assert.deepEqual({ overBudgetUsd, booksOffUsd }, { overBudgetUsd: 0, booksOffUsd: 0 });
  assert.deepEqual(
    { chargedTwice, lost, parked, charges, kills },
    { chargedTwice: 0, lost: 0, parked: 0, charges: LOAD.requests, kills: LOAD.kills },
  );
  assert(sends > charges, "No send had to be repeated");
});

Deno.test("the same load shows double charges in a retry loop with no store", async () => {
  const tally = await runLoad("stable-key", LOAD);
  assert(tally.chargedTwice > 0, JSON.stringify(tally));
  assert(tally.overBudgetUsd > 0, JSON.stringify(tally));
  assert.equal(tally.chargedTwiceLate, tally.chargedTwice);
});
