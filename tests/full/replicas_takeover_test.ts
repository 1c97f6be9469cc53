import { assert, assertOneCharge, Receiver, until } from "../support/mod.ts";
import {
  freeze,
  HAND_OVER,
  recordCounts,
  startCluster,
  thaw,
  untilReady,
} from "./replicas_cluster.ts";
import { writes } from "./replicas_relay.ts";

const TAKEOVER_MS = 15_000;

Deno.test("a dead sidecar's submits, polls and events are taken over within 15 s", async () => {
  await using app = new Receiver();
  await using cluster = await startCluster(1, {
    sume: { jobMs: null },
    env: { ONCE_EVENTS_URL: app.url },
  });
  const { sume, sidecars: [doomed] } = cluster;
  const eventsOf = (key: string) => app.received.filter(({ json }) => json.submit.key === key);

  // It is alone while the work begins, so all of the work is its own.
  const [polled, ended] = await Promise.all(["polled", "ended"].map((k) => doomed.ask("proxy", k)));
  const hung = Promise.withResolvers<number>();
  app.respond = () => hung.promise;
  sume.addFaults(
    { kind: "stall", key: "charged", when: "after" },
    { kind: "stall", key: "uncharged" },
    { kind: "stall", path: `/v1/jobs/${polled.jobId}*` },
  );
  for (const key of ["charged", "uncharged"]) await doomed.submit({ key }, HAND_OVER);
  sume.finishJob(ended.jobId!);
  await until(() => sume.faults.length === 0 && app.received.length === 1);
  app.respond = () => 200;
  sume.finishJob(polled.jobId!);
  await doomed.kill();
  const diedAt = Date.now();
  hung.resolve(500);

  const heir = await cluster.join();
  const takenOver = await Promise.all([
    until(() => sume.sends({ key: "charged" })[1]),
    until(() => sume.sends({ key: "uncharged" })[1]),
    until(() => eventsOf("polled")[0]),
    until(() => eventsOf("ended")[1]),
  ]);
  const delaysMs = takenOver.map(({ at }) => at - diedAt);
  console.log(`Two sends, a poll and an event were taken over after ${delaysMs.join(", ")} ms`);
  assert(Math.max(...delaysMs) < TAKEOVER_MS);

  for (const key of ["charged", "uncharged"]) {
    const submit = await heir.untilState(key, "accepted");
    assertOneCharge(sume, key, submit);
    assert.deepEqual(submit.sends.map(({ outcome }: { outcome: string }) => outcome), [
      "doubt",
      "accepted",
    ]);
  }
  const [lost, repeated] = eventsOf("ended");
  assert.equal(repeated.headers.get("idempotency-key"), lost.headers.get("idempotency-key"));
  assert.deepEqual(await recordCounts(heir), { accepted: 4 });
});

Deno.test("a slow send of a living sidecar is not taken over, even while it drains", async () => {
  await using cluster = await startCluster(2);
  const { sume, sidecars: [a, b] } = cluster;
  sume.addFaults({ kind: "delay", ms: TAKEOVER_MS });
  const first = a.ask("proxy", "k");
  await until(() => sume.sends({ paid: true }).length);
  const stopped = a.terminate();
  assertOneCharge(sume, "k", await b.ask("proxy", "k"));
  assertOneCharge(sume, "k", await first);
  assert.equal((await stopped).code, 0);
  assert.equal(sume.sends({ paid: true }).length, 1);
});

Deno.test("a frozen sidecar does no harm when it wakes", async () => {
  await using cluster = await startCluster(2, { sume: { jobMs: null } });
  const { sume, sidecars: [sleeper, peer] } = cluster;
  sume.addFaults(
    { kind: "hold", key: "answered", when: "after" },
    { kind: "hold", key: "superseded", when: "after" },
    { kind: "stall", key: "timed-out", when: "after" },
    // The sleeper means to resend these two when their wait is over.
    ...["resent", "withdrawn"].map((key) =>
      ({ kind: "error", code: "provider_capacity_exceeded", key, retryAfter: 5 }) as const
    ),
  );
  await sleeper.restart({ ONCE_SEND_TIMEOUT: "5s" });
  const keys = ["answered", "superseded", "timed-out", "resent", "withdrawn"];
  // A queued submit that is not handed over would be withdrawn once its caller's sidecar is dead.
  const handOver = { headers: { prefer: "respond-async, wait=45" } };
  const asked = keys.map((key) => sleeper.ask("submit API", key, key === "resent" ? handOver : {}));
  // If the test fails, the sidecars go away under these calls.
  Promise.allSettled(asked);
  await until(() => sume.faults.length === 0 && sume.held === 2);
  for (const key of ["resent", "withdrawn"]) await peer.untilState(key, "queued");
  freeze(sleeper);
  sume.release();

  assert.equal((await peer.call("/submits/withdrawn/withdraw", { method: "POST" })).status, 200);
  for (const key of keys.slice(0, -1)) await peer.untilState(key, "accepted");
  sume.finishJob(sume.charges("superseded")[0].jobId, "failed");
  await peer.submit({ key: "superseded", attempt: 2 });
  // From here on, any send at all would be one more charge.
  sume.forgetKeys();
  const sendsBefore = sume.sends({ paid: true }).length;
  thaw(sleeper);

  const [answered, , timedOut, resent, withdrawn] = await Promise.all(asked);
  assertOneCharge(sume, "answered", answered);
  assertOneCharge(sume, "timed-out", timedOut);
  assertOneCharge(sume, "resent", resent);
  assert.equal(withdrawn.code, "submit_withdrawn");
  for (const sidecar of [sleeper, peer]) {
    assertOneCharge(sume, "superseded:attempt-2", await sidecar.show("superseded"));
  }
  await untilReady(sleeper);
  assertOneCharge(sume, "afterwards", await sleeper.ask("proxy", "afterwards"));
  await until(async () => (await recordCounts(sleeper)).accepted === 5);
  assert.deepEqual(await recordCounts(sleeper), { accepted: 5, withdrawn: 1 });
  assert.equal((await sleeper.terminate()).code, 0);
  assert.equal(sume.sends({ paid: true }).length, sendsBefore + 1);
});

Deno.test("a sidecar frozen between storing a send and making it never makes it", async () => {
  await using cluster = await startCluster(2, { relayed: true });
  const { sume, relay, sidecars: [sleeper, peer] } = cluster;
  // Once it has heard Sume's time, a submit's first commit already begins its send.
  await sleeper.call("/v1/jobs");
  relay.fate = (text) => writes(text, "k") && relay.met.mute === 0 ? "mute" : "pass";
  const asked = sleeper.ask("proxy", "k");
  await until(() => relay.met.mute);
  freeze(sleeper);
  await relay.release();

  assertOneCharge(sume, "k", await peer.untilState("k", "accepted"));
  sume.forgetKeys();
  thaw(sleeper);
  await asked;
  await untilReady(sleeper);
  assertOneCharge(sume, "k", await sleeper.ask("proxy", "k"));
  assert.equal((await sleeper.terminate()).code, 0);
  assert.equal(sume.sends({ paid: true }).length, 1);
});
