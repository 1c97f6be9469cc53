import { assert, assertOneCharge, DOORS, type Sidecar, until } from "../support/mod.ts";
import { HAND_OVER, recordCounts, startCluster, untilReady } from "./replicas_cluster.ts";
import { writes } from "./replicas_relay.ts";

/** Far below the 45 s that a caller would otherwise wait. */
const PROMPT_MS = 10_000;
const LONG_ABSENCE_MS = 40_000;

async function assertRefusesPromptly(sidecar: Sidecar, key: string): Promise<void> {
  const signal = AbortSignal.timeout(PROMPT_MS);
  const [ready, alive, ...calls] = await Promise.all([
    sidecar.call("/readyz", { signal }),
    sidecar.call("/healthz", { signal }),
    ...DOORS.map((door) => sidecar.ask(door, `${key} ${door}`, { signal })),
    sidecar.submit({ key: `${key} handed over` }, { ...HAND_OVER, signal }),
    sidecar.call("/submits", { signal }),
  ]);
  assert.deepEqual([ready.status, alive.status], [503, 200]);
  for (const { status, json, headers } of calls) {
    assert.match(`${status} ${json.error?.code}`, /^(503 store_unavailable|504 outcome_unknown)$/);
    assert(json.error.retryable && headers.has("retry-after"));
  }
}

Deno.test("while the store is down for 40 s nothing is sent, and then work resumes by itself", async () => {
  await using cluster = await startCluster(2);
  const { sume, denokv, sidecars } = cluster;
  const [a, b] = sidecars;
  sume.addFaults(
    { kind: "hold", key: "under way", when: "after" },
    { kind: "error", code: "provider_capacity_exceeded", key: "queued", retryAfter: 5 },
  );
  const underWay = a.ask("proxy", "under way");
  await b.submit({ key: "queued" }, HAND_OVER);
  await until(async () => sume.held && (await b.show("queued")).sends.length);
  await denokv.kill();
  const backAt = Date.now() + LONG_ABSENCE_MS;

  sume.release();
  assertOneCharge(sume, "under way", await underWay);
  await Promise.all(sidecars.map((sidecar) => assertRefusesPromptly(sidecar, "early")));
  await until(() => Date.now() >= backAt, 2 * LONG_ABSENCE_MS);
  await Promise.all(sidecars.map((sidecar) => assertRefusesPromptly(sidecar, "late")));
  assert.equal(sume.sends({ paid: true }).length, 2);

  await denokv.start();
  const startedAt = Date.now();
  await Promise.all(sidecars.map(untilReady));
  console.log(`Ready ${Date.now() - startedAt} ms after the store came back`);
  for (const key of ["under way", "queued"]) {
    assertOneCharge(sume, key, await b.untilState(key, "accepted"));
  }
  assert.equal(sume.sends({ key: "under way" }).length, 1);
  assertOneCharge(sume, "late proxy", await a.ask("proxy", "late proxy"));
  assert.deepEqual(sume.sends({ key: "late submit API" }), []);
});

Deno.test("a store that hangs is treated as one that is down", async () => {
  await using cluster = await startCluster(2);
  const { sume, denokv, sidecars } = cluster;
  denokv.signal("SIGSTOP");
  await Promise.all(sidecars.map((sidecar) => assertRefusesPromptly(sidecar, "k")));
  assert.deepEqual(sume.sends(), []);
  denokv.signal("SIGCONT");
  await Promise.all(sidecars.map(untilReady));
  for (const door of DOORS) {
    assertOneCharge(sume, `k ${door}`, await sidecars[0].ask(door, `k ${door}`));
  }
});

Deno.test("SIGTERM ends a sidecar whose store is down", async () => {
  await using cluster = await startCluster(1);
  const { denokv, sidecars: [sidecar] } = cluster;
  await denokv.kill();
  await assertRefusesPromptly(sidecar, "k");
  assert.equal((await sidecar.terminate()).code, 0);
});

Deno.test("a commit whose reply goes astray counts once", async (t) => {
  await using cluster = await startCluster(1, { relayed: true });
  const { sume, relay, sidecars: [sidecar] } = cluster;

  await t.step("when replies are cut off, the caller never knows", async () => {
    // The client repeats a commit, and the repeat of one that applied fails its check.
    let commits = 0;
    relay.fate = (text) => writes(text, "cut-order") && ++commits % 2 === 1 ? "cut" : "pass";
    const answer = await sidecar.ask("proxy", "cut-order");
    assertOneCharge(sume, "cut-order", answer);
    assert.equal(answer.replayed, false);
    assert(relay.met.cut >= 2);
  });

  await t.step("one that applied in silence is finished", async () => {
    relay.fate = (text) => writes(text, "mute-order") && relay.met.mute === 0 ? "mute" : "pass";
    assert.equal((await sidecar.ask("proxy", "mute-order")).code, "outcome_unknown");
    assert.deepEqual(sume.sends({ key: "mute-order" }), []);
    await relay.release();
    assertOneCharge(sume, "mute-order", await sidecar.untilState("mute-order", "accepted"));
  });

  await t.step("one that was given up cannot land later", async () => {
    relay.fate = (text) => writes(text, "late-order") ? "delay" : "pass";
    assert.equal((await sidecar.submit({ key: "late-order" }, HAND_OVER)).status, 504);
    await untilReady(sidecar);
    await relay.release();
    assert.equal((await sidecar.show("late-order")).error.code, "not_found");
  });

  assert.deepEqual(sume.sends({ paid: true }).map(({ key }) => key), ["cut-order", "mute-order"]);
  assert.deepEqual(await recordCounts(sidecar), { accepted: 2 });
});

Deno.test("a connection to the store that goes silent for good is replaced", async () => {
  await using cluster = await startCluster(1, { relayed: true });
  const { sume, relay, sidecars: [sidecar] } = cluster;
  relay.fate = (text) => writes(text, "k") && relay.met.mute === 0 ? "mute" : "pass";
  assert.equal((await sidecar.ask("proxy", "k")).code, "outcome_unknown");
  await untilReady(sidecar);
  assertOneCharge(sume, "k", await sidecar.ask("proxy", "k"));
});
