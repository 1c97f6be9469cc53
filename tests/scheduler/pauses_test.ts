import { assert, assertOneCharge } from "../support/mod.ts";
import {
  gaps,
  HOUR,
  keysOf,
  MINUTE,
  SECOND,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";
import { allAccepted } from "./all_accepted.ts";

const LIMITED = { kind: "error", code: "rate_limited", retryAfter: 20 } as const;

/** Which of a paid create, a free write and a read have to wait now. */
async function paused(rig: VirtualRig): Promise<string[]> {
  const calls = {
    paid: rig.submit("held"),
    write: rig.call("/v1/open/estimate", {}),
    read: rig.call("/v1/jobs"),
  };
  const names = [];
  for (const [name, call] of Object.entries(calls)) {
    const { status, tookMs } = await call;
    assert.equal(status, 200);
    assert(tookMs < SECOND || tookMs >= 19 * SECOND, `${name} took ${tookMs} ms`);
    if (tookMs >= SECOND) names.push(name);
  }
  return names;
}

for (
  const [name, fault, refused, scope, waiting] of [
    ["a write's 429 with scope write", { scope: "write" }, "paid", "write", ["paid", "write"]],
    ["a write's 429 with no scope", { scope: null }, "paid", "write", ["paid", "write"]],
    ["a read's 429 with scope read", { scope: "read" }, "read", "read", ["read"]],
    ["a read's 429 with no scope", { scope: null }, "read", "read", ["read"]],
    ["a read's 429 with scope write", { scope: "write" }, "read", "write", ["paid", "write"]],
    ["queue_full", { code: "queue_full" }, "paid", "queue_full", ["paid"]],
  ] as const
) {
  virtualTest(`${name} pauses ${waiting.join(" and ")} calls, across a restart`, async (rig) => {
    rig.sume.addFaults({ ...LIMITED, ...fault, method: refused === "read" ? "GET" : "POST" });
    const answer = refused === "read"
      ? await rig.call("/v1/jobs", undefined, { prefer: "wait=1" })
      : await rig.submit("refused", {}, "wait=1");
    assert.equal(answer.status, 429);
    await rig.restart();
    assert.deepEqual(await rig.scopes(), [scope]);
    assert.deepEqual(await paused(rig), waiting);
    assert.deepEqual(await rig.scopes(), []);
  });
}

virtualTest("a create's 429 with scope read is still not resent sooner than asked", async (rig) => {
  rig.sume.addFaults({ ...LIMITED, scope: "read" });
  assert.equal((await rig.submit("k")).status, 200);
  assert(gaps(rig.sends())[0] >= 20 * SECOND, `Resent after ${gaps(rig.sends())} ms`);
});

virtualTest("a wait of a day lasts for an hour, and then one probe goes", async (rig) => {
  rig.sume.addFaults({ ...LIMITED, retryAfter: 86_400, times: 2 });
  await rig.submit("first");
  await rig.handOver(...keysOf("k", 10));
  await rig.clock.sleep(HOUR + MINUTE);
  assert.deepEqual(gaps(rig.sends()).map((gap) => Math.floor(gap / SECOND)), [3600]);
});

virtualTest("being told to wait is not a failure, however often", async (rig) => {
  rig.sume.addFaults({ kind: "reset" }, { ...LIMITED, retryAfter: 1, times: 30 });
  await rig.handOver("k");
  assertOneCharge(rig.sume, "k", await rig.ended("k"));
  for (const gap of gaps(rig.sends()).slice(1)) assert(gap >= SECOND && gap < 1.1 * SECOND);
});

virtualTest(
  "after a pause one probe goes, callers first, then the backlog in order",
  async (rig) => {
    const backlog = keysOf("k", 30).reverse();
    rig.sume.addFaults(LIMITED);
    await rig.submit("refused", {}, "wait=1");
    await rig.handOver(...backlog);
    await Promise.all([rig.submit("caller-1"), rig.submit("caller-2")]);
    await allAccepted(rig, backlog);
    const sends = rig.sends().slice(1);
    assert.deepEqual(sends.map(({ key }) => key), ["caller-1", "caller-2", ...backlog]);
    const waves = Map.groupBy(sends, ({ at }) => at).values().map((wave) => wave.length).toArray();
    assert.equal(waves[0], 1);
    assert(waves[1] <= 8, `Sends at once: ${waves}`);
  },
);

for (const windowKind of ["fixed", "sliding"] as const) {
  virtualTest(`a backlog is paced to a ${windowKind} rate limit, so a 429 is rare`, async (rig) => {
    const keys = keysOf("k", 150);
    const startedAt = rig.now;
    await rig.handOver(...keys);
    await allAccepted(rig, keys);
    const refused = rig.sends().filter(({ answer }) => answer?.status === 429);
    assert(refused.length <= 3, `${refused.length} sends were refused`);
    assert(rig.now - startedAt < 6 * MINUTE, `It took ${rig.now - startedAt} ms`);
  }, { sume: { writeBudget: 30, windowKind, pollSeconds: 300 } });
}

virtualTest("a paced backlog leaves room for a waiting caller", async (rig) => {
  await rig.handOver(...keysOf("k", 100));
  await rig.clock.sleep(10 * SECOND);
  const answer = await rig.submit("caller");
  assert.equal(answer.status, 200);
  assert(answer.tookMs < SECOND);
}, { sume: { writeBudget: 30 } });

virtualTest("with no word of a rate limit, a backlog ramps up from a few sends", async (rig) => {
  const keys = keysOf("k", 60);
  await rig.handOver(...keys);
  await allAccepted(rig, keys);
  const waves = Map.groupBy(rig.sends(), ({ at }) => at).values().map((w) => w.length).toArray();
  assert(waves[0] <= 8 && Math.max(...waves) >= 16, `Sends at once: ${waves}`);
}, { sume: { rateLimitHeaders: false } });

virtualTest("while connections fail, probes are few however long the backlog", async (rig) => {
  const keys = keysOf("k", 150);
  const refused: number[] = rig.refused = [];
  await rig.handOver(...keys);
  await rig.clock.sleep(5 * MINUTE);
  await rig.restart();
  assert.deepEqual(await rig.scopes(), ["outage"]);
  assert.match((await rig.call("/pauses")).json.pauses[0].error.message, /The cause: .*refused/i);
  await rig.clock.sleep(5 * MINUTE);
  assert(refused.length > 15 && refused.length < 60, `${refused.length} probes`);
  rig.refused = null;
  await allAccepted(rig, keys);
  assert.deepEqual(await rig.scopes(), []);
});

virtualTest(
  "three different submits failing in a row are an outage, and two are not",
  async (rig) => {
    rig.sume.addFaults({ kind: "gateway", times: "always" });
    await rig.handOver("a", "b");
    await rig.clock.sleep(5 * SECOND);
    assert.deepEqual(await rig.scopes(), []);
    await rig.handOver("c");
    await rig.clock.sleep(100);
    assert.deepEqual(await rig.scopes(), ["outage"]);
  },
);

virtualTest("probes go one at a time and rotate, and a new caller's goes at once", async (rig) => {
  const keys = keysOf("k", 8);
  rig.sume.addFaults({ kind: "gateway", times: "always" });
  await rig.handOver(...keys);
  await rig.clock.sleep(100);
  const before = rig.sends().length;
  await rig.clock.sleep(10 * MINUTE);
  const probes = rig.sends().slice(before);
  assert(gaps(probes).every((gap) => gap > 100));
  assert.deepEqual([...new Set(probes.map(({ key }) => key))].sort(), keys);

  rig.sume.clearFaults();
  const answer = await rig.submit("caller");
  assert(answer.status === 200 && answer.tookMs < 100);
  await allAccepted(rig, keys);
});

for (const count of [1, 5]) {
  for (const kind of ["gateway", "stall"] as const) {
    virtualTest(`${count} requests that always meet a ${kind} hold up no others`, async (rig) => {
      const [poison, healthy] = [keysOf("poison", count), keysOf("k", 20)];
      for (const key of poison) rig.sume.addFaults({ kind, key, times: "always" });
      await rig.handOver(...poison);
      await rig.clock.sleep(2 * MINUTE);
      assert((await rig.submit("caller")).tookMs <= 1.1 * SECOND);
      const startedAt = rig.now;
      await rig.handOver(...healthy);
      await allAccepted(rig, healthy);
      assert(rig.now - startedAt < 2 * MINUTE, `They waited ${rig.now - startedAt} ms`);
    });
  }
}

virtualTest("a backlog behind requests that always fail gets its turn as a probe", async (rig) => {
  const [poison, healthy] = [keysOf("poison", 5), keysOf("k", 20)];
  for (const key of poison) rig.sume.addFaults({ kind: "gateway", key, times: "always" });
  await rig.handOver(...poison);
  await rig.clock.sleep(2 * MINUTE);
  const startedAt = rig.now;
  await rig.handOver(...healthy);
  await allAccepted(rig, healthy);
  assert(rig.now - startedAt < 5 * MINUTE, `They waited ${rig.now - startedAt} ms`);
});

for (const stepMs of [-2 * HOUR, -10 * SECOND]) {
  virtualTest(
    `a pause keeps its length over a restart with the clock ${-stepMs} ms back`,
    async (rig) => {
      rig.sume.addFaults({ ...LIMITED, retryAfter: 30 });
      await rig.handOver("k");
      await rig.clock.sleep(SECOND);
      rig.clockErrorMs = stepMs;
      await rig.restart();
      const [pause] = (await rig.call("/pauses")).json.pauses;
      assert.equal(pause.retry_after_seconds, 30);
      assert.equal((await rig.submit("caller")).status, 200);
      await allAccepted(rig, ["k", "caller"]);
      const [gap] = gaps(rig.sends());
      assert(gap >= 30 * SECOND && gap < 32 * SECOND, `The pause lasted ${gap} ms`);
      assert(rig.sends().at(-1)!.at - rig.sends()[0].at < 40 * SECOND, "The backlog froze");
    },
  );
}

for (const errorMs of [2 * HOUR, -2 * HOUR]) {
  virtualTest(
    `a pause keeps its length when a clock ${errorMs} ms out is corrected`,
    async (rig) => {
      rig.clockErrorMs = errorMs;
      await rig.restart();
      rig.sume.addFaults({ ...LIMITED, retryAfter: 30 });
      await rig.submit("refused", {}, "wait=1");
      await rig.clock.sleep(5 * SECOND);
      rig.clockErrorMs = 0;
      // Sume's answer confirms the machine's new time, and the sidecar's clock follows.
      await rig.call("/v1/jobs");
      assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
      const [gap] = gaps(rig.sends());
      assert(gap >= 30 * SECOND && gap < 31 * SECOND, `The pause lasted ${gap} ms`);
    },
  );
}

virtualTest(
  "a manual pause stops every paid send, across a restart, until it is lifted",
  async (rig) => {
    const keys = keysOf("k", 10);
    await rig.submit("earlier");
    rig.sume.addFaults({ kind: "reset", key: "doubtful", times: 2 });
    await rig.handOver("doubtful");
    await rig.clock.sleep(50);
    assert.equal((await rig.call("/pauses/manual", undefined, {}, "PUT")).status, 200);
    await rig.handOver(...keys);
    await rig.restart({ SUME_API_KEY: "first-key" });
    await rig.clock.sleep(10 * MINUTE);

    const refused = await rig.submit("caller");
    assert.deepEqual([refused.status, refused.code, refused.tookMs], [503, "paused", 0]);
    assert.equal(refused.json.error.retryable, true);
    assert.equal(refused.headers.get("retry-after"), "30");
    assertOneCharge(rig.sume, "earlier", (await rig.submit("earlier")).json);
    assert.equal((await rig.call("/v1/jobs")).status, 200);
    assert.equal(rig.sends().length, 2);

    await rig.call("/pauses/manual", undefined, {}, "DELETE");
    await allAccepted(rig, [...keys, "doubtful"]);
    assert.deepEqual(rig.sume.charges("caller"), []);
  },
);

for (const errorMs of [-40 * SECOND, 10 * SECOND]) {
  virtualTest(
    `a replica whose clock is ${errorMs} ms out pauses the others for as long`,
    async (rig) => {
      const replica = rig.replica();
      replica.clockErrorMs = errorMs;
      await rig.restart();
      await replica.restart();
      rig.sume.addFaults(LIMITED);
      await replica.submit("refused", {}, "wait=1");
      await rig.clock.sleep(SECOND);
      assertOneCharge(rig.sume, "k", (await rig.submit("k")).json);
      const [gap] = gaps(rig.sends());
      assert(gap >= 20 * SECOND && gap < 21 * SECOND, `The pause lasted ${gap} ms`);
      await replica.stop();
    },
  );
}

virtualTest(
  "a caller turned away by a pause sees nothing of the submit that began it",
  async (rig) => {
    rig.sume.addFaults({ ...LIMITED, scope: "write", details: { prompt: "another tenant's" } });
    await rig.submit("theirs", { tenant: "a" }, "wait=1");
    const { status, json } = await rig.submit("mine", { tenant: "b" }, "wait=1");
    assert.equal(status, 429);
    assert.deepEqual([json.error.details, json.error.request_id], [{ scope: "write" }, undefined]);
    assert.deepEqual(rig.sume.charges(), []);
  },
);
