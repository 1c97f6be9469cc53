import { assert, assertOneCharge } from "../support/mod.ts";
import {
  HOUR,
  keysOf,
  MINUTE,
  SECOND,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";
import { allAccepted } from "./all_accepted.ts";

/** The keys that Sume has refused for lack of funds, and so may have spent. */
function spentKeys(rig: VirtualRig): string[] {
  const refused = rig.sends().filter(({ answer }) => answer?.status === 402);
  return [...new Set(refused.map(({ key }) => key!))];
}

virtualTest("one passing 401 rejects nothing, and the backlog goes on unaided", async (rig) => {
  const keys = keysOf("k", 50);
  const startedAt = rig.now;
  rig.sume.addFaults({ kind: "error", code: "unauthorized", key: "k-3" });
  await rig.handOver(...keys);
  await allAccepted(rig, keys);
  assert(rig.now - startedAt < 2 * SECOND, `It took ${rig.now - startedAt} ms`);
  assert.deepEqual(await rig.scopes(), []);
});

virtualTest("a waiting caller sits out a passing 401", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "unauthorized", times: 2 });
  assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
});

virtualTest(
  "while the Sume key is refused, callers are told why and probes are few",
  async (rig) => {
    const keys = keysOf("k", 30);
    await rig.handOver(...keys);
    const answer = await rig.submit("caller");
    assert.deepEqual([answer.status, answer.code], [503, "account_paused"]);
    assert.match(answer.json.error.message, /401 unauthorized.*SUME_API_KEY/);
    assert(answer.json.error.retryable && answer.tookMs < 5 * SECOND);
    await rig.clock.sleep(HOUR);
    assert(rig.sends().length < 200, `${rig.sends().length} sends`);

    rig.sume.configure({ apiKeys: ["first-key"] });
    const fixedAt = rig.now;
    await allAccepted(rig, keys);
    assert(rig.now - fixedAt < MINUTE);
    assert.equal(rig.sume.charges().length, keys.length);
  },
  { sume: { apiKeys: ["another-key"] } },
);

virtualTest("a 401's pause ends by a free read when nothing is left to send", async (rig) => {
  await rig.submit("caller");
  assert.deepEqual(await rig.scopes(), ["account"]);
  rig.sume.configure({ apiKeys: ["first-key"] });
  await rig.clock.sleep(20 * SECOND);
  assert.deepEqual([await rig.scopes(), rig.sume.charges()], [[], []]);
}, { sume: { apiKeys: ["another-key"] } });

// With 2.1 dollars, something is left that is too little for a job.
for (const [balanceUsd, balanceRoutes] of [[2, "main"], [2.1, "open"]] as const) {
  const sume = { balanceUsd, balanceRoutes, pollSeconds: 300 };

  virtualTest(`callers spend few keys once ${balanceUsd} dollars run out`, async (rig) => {
    const turnedAway = [];
    for (const key of keysOf("k", 100)) {
      const { status, code, json } = await rig.submit(key);
      if (status === 503 && code === "account_paused" && json.error.retryable) turnedAway.push(key);
      await rig.clock.sleep(5 * SECOND);
    }
    assert(spentKeys(rig).length <= 2, `Spent: ${spentKeys(rig)}`);
    assert.equal(turnedAway.length, 95 - spentKeys(rig).length);

    rig.sume.topUp(100);
    for (const key of turnedAway) assertOneCharge(rig.sume, key, (await rig.submit(key)).json);
  }, { sume });

  virtualTest(
    `a backlog that ran through ${balanceUsd} dollars drains after a top-up`,
    async (rig) => {
      const keys = keysOf("k", 100);
      await rig.handOver(...keys);
      await rig.clock.sleep(10 * MINUTE);
      assert.equal(rig.sume.charges().length, 5);
      assert(spentKeys(rig).length <= 15, `Spent: ${spentKeys(rig)}`);

      await rig.stop();
      rig.sume.topUp(100);
      await rig.restart();
      const toppedUpAt = rig.now;
      await allAccepted(rig, keys.filter((key) => !spentKeys(rig).includes(key)));
      assert(rig.now - toppedUpAt < MINUTE);
      assert.deepEqual(await rig.scopes(), []);
    },
    { sume },
  );
}

virtualTest(
  "an empty balance is never tried with a paid send, however long it lasts",
  async (rig) => {
    await rig.submit("refused");
    await rig.handOver(...keysOf("k", 5));
    await rig.clock.sleep(3 * HOUR);
    assert.equal((await rig.submit("caller")).code, "account_paused");
    assert.equal(rig.sends().length, 1);
    rig.sume.topUp(10);
    await rig.clock.sleep(20 * SECOND);
    assert.equal(rig.sume.charges().length, 5);
  },
  { sume: { balanceUsd: 0 } },
);

virtualTest(
  "one request that is too dear does not stop those that the balance covers",
  async (rig) => {
    rig.sume.addFaults({ kind: "error", code: "insufficient_funds", key: "dear" });
    assert.equal((await rig.submit("dear")).status, 402);
    assertOneCharge(rig.sume, "cheap", (await rig.submit("cheap")).json);
    assert.deepEqual(await rig.scopes(), []);
  },
  { sume: { balanceUsd: 5 } },
);

virtualTest("where the balance cannot be read, one caller a minute tries", async (rig) => {
  for (const key of keysOf("k", 40)) {
    await Promise.all([rig.submit(key), rig.submit(`${key}-beside`)]);
    await rig.clock.sleep(5 * SECOND);
  }
  // Two were under way before the first refusal came.
  assert.equal(spentKeys(rig).length, 2 + 3);

  rig.sume.topUp(10);
  await rig.clock.sleep(MINUTE);
  assertOneCharge(rig.sume, "later", (await rig.submit("later")).json);
  assert.deepEqual(await rig.scopes(), []);
}, { sume: { balanceUsd: 0, balanceRoutes: "none" } });

virtualTest(
  "with no balance to read and no callers, the backlog tries ever more rarely",
  async (rig) => {
    const keys = keysOf("k", 20);
    await rig.submit("refused");
    await rig.handOver(...keys);
    await rig.clock.sleep(100 * MINUTE);
    const minutes = rig.sends().map(({ at }) => Math.round((at - rig.sends()[0].at) / MINUTE));
    assert.deepEqual(minutes, [0, 15, 30, 60]);
    rig.sume.topUp(10);
    await allAccepted(rig, keys.slice(3));
  },
  { sume: { balanceUsd: 0, balanceRoutes: "none" } },
);

const LIFTS: Record<string, (rig: VirtualRig) => Promise<unknown>> = {
  "the next accepted create": (rig) => rig.submit("caller"),
  "a new Sume key": (rig) => rig.restart({ SUME_API_KEY: "second-key" }),
  "an operator": (rig) => rig.call("/pauses/account", undefined, {}, "DELETE"),
};

for (const [name, lift] of Object.entries(LIFTS)) {
  virtualTest(`a spend limit pauses the backlog, across a restart, until ${name}`, async (rig) => {
    const keys = keysOf("k", 20);
    await rig.submit("earlier");
    rig.sume.addFaults({ kind: "error", code: "api_key_spend_limit_exceeded" });
    assert.equal((await rig.submit("refused")).json.submit.state, "rejected");
    await rig.handOver(...keys);
    await rig.restart();
    // Neither a replay nor a free call shows that Sume would take a paid one.
    await rig.submit("earlier");
    await rig.call("/v1/open/estimate", {});
    await rig.clock.sleep(10 * MINUTE);
    assert.deepEqual(await rig.scopes(), ["account"]);
    assert.equal(rig.sends().length, 2);

    await lift(rig);
    await allAccepted(rig, keys);
    await rig.restart();
    assert.deepEqual(await rig.scopes(), []);
  });
}

virtualTest("a caller that comes the moment after a top-up is let through", async (rig) => {
  await rig.submit("refused");
  assert.equal((await rig.submit("early")).code, "account_paused");
  rig.sume.topUp(1);
  assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
}, { sume: { balanceUsd: 0 } });

virtualTest("after a top-up, a spent key that comes again is refused alone", async (rig) => {
  await rig.submit("spent");
  rig.sume.topUp(10);
  await rig.submit("first");
  const again = await rig.submit("spent");
  assert.deepEqual([again.status, again.json.error.details.next_attempt], [402, 2]);
  await rig.handOver("spent");
  assert.equal((await rig.ended("spent")).state, "rejected");
  assert.deepEqual(await rig.scopes(), []);
  await rig.handOver("a", "b");
  await allAccepted(rig, ["a", "b"]);
  assert.equal(rig.sume.charges().length, 3);
}, { sume: { balanceUsd: 0 } });

virtualTest(
  "a backlog drains after a top-up, though its spent keys are sent again first",
  async (rig) => {
    const keys = keysOf("k", 30);
    await rig.handOver(...keys);
    await rig.clock.sleep(MINUTE);
    const spent = spentKeys(rig);
    rig.sume.topUp(100);
    for (const key of spent) assert.equal((await rig.submit(key)).status, 402);
    await allAccepted(rig, keys.filter((key) => !spent.includes(key)));
    assert.deepEqual(await rig.scopes(), []);
  },
  { sume: { balanceUsd: 0 } },
);

virtualTest("an explicit new attempt goes through the pause, and its job lifts it", async (rig) => {
  await rig.submit("k");
  await rig.handOver("backlog");
  rig.sume.topUp(10);
  assert.equal((await rig.submit("other")).code, "account_paused");
  assert.equal((await rig.submit("k", { attempt: 2 })).status, 200);
  await allAccepted(rig, ["backlog"]);
  assert.equal(rig.sume.charges().length, 2);
}, { sume: { balanceUsd: 0, balanceRoutes: "none" } });
