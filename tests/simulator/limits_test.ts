import { assert, BODY } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

Deno.test("an unknown API key, or two credentials at once, is a 401", async () => {
  const { create } = virtualSume({ apiKeys: ["a"] });
  const refused: Record<string, string>[] = [{ "x-api-key": "b" }, { authorization: "Bearer a" }];
  for (const headers of refused) assert.equal((await create("k", BODY, { headers })).status, 401);
  assert.equal((await create("k")).status, 202);
});

Deno.test("each API key has a spend limit of its own", async () => {
  const { create } = virtualSume({ spendLimitUsd: 1.2 });
  for (const key of "abc") assert.equal((await create(key)).status, 202);
  assert.equal((await create("d")).json.error.code, "api_key_spend_limit_exceeded");
  assert.equal((await create("e", BODY, { headers: { "x-api-key": "b" } })).status, 202);
});

Deno.test("a full queue refuses new jobs, replays old ones and leaves the key free", async () => {
  const { create, pass } = virtualSume({ maxUnfinishedJobs: 1 });
  await create("a");
  const { json, headers } = await create("b");
  assert.deepEqual([json.error.code, headers.get("retry-after")], ["queue_full", "30"]);
  assert.equal((await create("a")).status, 200);
  await pass(1000);
  assert.equal((await create("b")).status, 202);
});

Deno.test("a spent write budget says when it returns, and does not hold reads", async () => {
  const { create, get, pass } = virtualSume({ writeBudget: 1 });
  assert.equal((await create("a")).headers.get("ratelimit-remaining"), "0");
  await pass(20_000);
  const { status, headers, json } = await create("b");
  assert.deepEqual([status, json.error.details.scope], [429, "write"]);
  assert.deepEqual([headers.get("retry-after"), headers.get("ratelimit-reset")], ["40", "40"]);
  assert.equal((await get("/v1/jobs")).headers.get("ratelimit-remaining"), "39");
});

Deno.test("a fixed window gives its budget back at once, a sliding one bit by bit", async () => {
  for (const [windowKind, last] of [["fixed", 202], ["sliding", 429]] as const) {
    const { create, pass } = virtualSume({ writeBudget: 2, windowMs: 1000, windowKind });
    await create("a");
    await pass(600);
    await create("b");
    await pass(400);
    assert.deepEqual([(await create("c")).status, (await create("d")).status], [202, last]);
  }
});
