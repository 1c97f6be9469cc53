import {
  assert,
  assertOneCharge,
  bothDoors,
  type Door,
  DOORS,
  lockStore,
  type Rig,
  Sidecar,
  startRig,
  startSimulator,
  until,
} from "../support/mod.ts";

/** Leaves a send of each key unanswered, before or after its charge, and kills the sidecar. */
async function killInDoubt(
  { sume, sidecar }: Rig,
  door: Door,
  stalls: Record<string, "before" | "after">,
): Promise<void> {
  const callers = [];
  for (const [key, when] of Object.entries(stalls)) {
    sume.addFaults({ kind: "stall", key, when });
    callers.push(assert.rejects(sidecar.ask(door, key)));
    await until(() => (when === "after" ? sume.charges(key) : sume.sends({ key })).length);
  }
  await sidecar.kill();
  await Promise.all(callers);
}

// paveg/hono-idempotency#126
Deno.test("a caller with another account's key is refused, even for a stored submit", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  await sidecar.ask("proxy", "stored");
  const credentials: Record<string, string>[] = [
    { "x-api-key": "another-account" },
    { authorization: "Bearer another-account" },
  ];
  for (const headers of credentials) {
    for (const door of DOORS) {
      for (const key of ["stored", "fresh"]) {
        const { status, text } = await sidecar.ask(door, key, { headers });
        assert.equal(status, 401);
        assert(!text.includes(sume.charges()[0].jobId));
      }
    }
    assert.equal((await sidecar.call("/v1/jobs", { headers })).status, 401);
  }
  assert.equal(sume.sends({ method: "POST" }).length, 1);
});

// paveg/hono-idempotency#126
Deno.test("after the Sume key is rotated, a receipt is replayed and a doubt is looked up", () =>
  bothDoors(async (door) => {
    await using rig = await startRig({ sume: { keyScope: "api_key" } });
    const { sume, sidecar } = rig;
    await sidecar.ask(door, "accepted");
    await killInDoubt(rig, door, { doubtful: "after" });
    sume.configure({ apiKeys: ["rotated-key"] });
    await sidecar.start({ SUME_API_KEY: "rotated-key" });

    await sidecar.untilState("doubtful", "accepted");
    for (const key of ["accepted", "doubtful"]) {
      assertOneCharge(sume, key, await sidecar.ask(door, key));
      assert.equal(sume.sends({ key }).length, 1);
    }
  }));

// VilledeMontreal/express-idempotency#32
Deno.test("a submit stored before a SIGKILL, and never sent, waits to be asked for again", () =>
  bothDoors(async (door) => {
    await using sume = await startSimulator();
    await sume.closePort();
    await using sidecar = new Sidecar(sume.url);
    await sidecar.start();
    const caller = assert.rejects(sidecar.ask(door, "k"));
    await sidecar.untilState("k", "queued");
    await sidecar.kill();
    await caller;
    await sume.openPort();
    await sidecar.start();
    await sidecar.untilState("k", "withdrawn");
    assert.deepEqual(sume.charges(), []);
    assertOneCharge(sume, "k", await sidecar.ask(door, "k"));
  }));

Deno.test("a caller that hangs up during a pause is not charged, and its repeat is sent", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 40 });
    const hangUp = new AbortController();
    const caller = assert.rejects(sidecar.ask(door, "k", { signal: hangUp.signal }));
    await until(() => sume.sends({ key: "k" })[0]?.answer);
    await sidecar.untilState("k", "queued");
    hangUp.abort();
    await caller;
    await sidecar.untilState("k", "withdrawn");
    await sidecar.call("/pauses/write", { method: "DELETE" });
    assert.deepEqual(sume.charges(), []);
    assertOneCharge(sume, "k", await sidecar.ask(door, "k"));
  }));

// VilledeMontreal/express-idempotency#32
Deno.test("a send cut off by a SIGKILL, before or after its charge, is finished unasked", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    await killInDoubt(rig, door, { charged: "after", uncharged: "before" });
    await sidecar.start();
    for (const key of ["charged", "uncharged"]) {
      assertOneCharge(sume, key, await sidecar.untilState(key, "accepted"));
      const [first, second] = sume.sends({ key });
      assert.equal(second.bodySha256, first.bodySha256);
    }
  }));

// VilledeMontreal/express-idempotency#32
Deno.test("an answer that a SIGKILL keeps from being stored is fetched again unasked", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    sume.addFaults({ kind: "hold", when: "after" });
    const caller = Promise.allSettled([sidecar.ask(door, "k")]);
    await until(() => sume.held);
    {
      using _lock = lockStore(sidecar);
      sume.release();
      await until(() => sume.sends({ key: "k" })[0].answer);
      // A read there and back gives the answer the time to arrive.
      await sidecar.call("/v1/files/download?bytes=1");
      await sidecar.kill();
    }
    await caller;
    await sidecar.start();
    assertOneCharge(sume, "k", await sidecar.untilState("k", "accepted"));
    assert.equal(sume.sends({ key: "k" }).length, 2);
  }));

// denoland/denokv#79
Deno.test("a doubt older than Sume's memory of keys is looked up or parked, never resent", () =>
  bothDoors(async (door) => {
    await using rig = await startRig({ sume: { keyTtlMs: 1000 } });
    const { sume, sidecar } = rig;
    await killInDoubt(rig, door, { charged: "after", uncharged: "before" });
    const killedAt = Date.now();
    await until(() => Date.now() - killedAt > 1000);
    await sidecar.start({ ONCE_KEY_WINDOW: "1s" });

    assertOneCharge(sume, "charged", await sidecar.untilState("charged", "accepted"));
    await sidecar.untilState("uncharged", "parked");
    assertOneCharge(sume, "charged", await sidecar.ask(door, "charged"));
    const parked = await sidecar.ask(door, "uncharged");
    assert.deepEqual([parked.status, parked.code], [409, "submit_parked"]);
    assert.equal(sume.sends({ paid: true }).length, 2);
  }));

// denoland/deno#21249
Deno.test("a second sidecar on the same file refuses to start, and the first goes on", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  await using second = new Sidecar(sume.url, { env: { ONCE_KV: sidecar.kvPath } });
  const { code, output } = await second.startAndExit();
  assert.notEqual(code, 0);
  assert(output.includes(sidecar.kvPath), output);
  assert.match(output, /another|already|in use/i);
  assert.doesNotMatch(output, /^\s+at /m);
  assertOneCharge(sume, "k", await sidecar.ask("proxy", "k"));
});

// denoland/deno#21249
Deno.test("nothing is sent while the store cannot write", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    {
      using _lock = lockStore(sidecar);
      const { status, code } = await sidecar.ask(door, "refused");
      assert.deepEqual([status, code], [503, "store_unavailable"]);
    }
    assertOneCharge(sume, "later", await sidecar.ask(door, "later"));
    assert.deepEqual(sume.sends({ paid: true }).map(({ key }) => key), ["later"]);
  }));
