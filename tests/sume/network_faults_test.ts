import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import {
  assert,
  assertOneCharge,
  BODY,
  bothDoors,
  type Json,
  PAID_PATH,
  Receiver,
  startRig,
  until,
} from "../support/mod.ts";

/** Reads an answer by its headers alone, where `fetch` would decode it and forgive them. */
async function readByHeaders(url: string, method: string, body?: unknown) {
  const headers = { "accept-encoding": "gzip", "content-type": "application/json" };
  const outgoing = request(url, { method, headers, agent: false });
  outgoing.end(body === undefined ? undefined : JSON.stringify(body));
  const [incoming] = await once(outgoing, "response") as [IncomingMessage];
  const sent = await buffer(incoming);
  assert.equal(Number(incoming.headers["content-length"] ?? sent.length), sent.length);
  const bytes = incoming.headers["content-encoding"] === "gzip" ? gunzipSync(sent) : sent;
  return { status: incoming.statusCode, bytes };
}

// denoland/deno#35610
Deno.test("a reset after the charge is resent in plain view, on a new or a reused connection", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    // The resend of the first leaves a connection in the pool for the second.
    for (const key of ["new", "reused"]) {
      sume.addFaults({ kind: "reset", when: "after" });
      const answer = await sidecar.ask(door, key);
      assertOneCharge(sume, key, answer);
      assert.equal(answer.replayed, false);
      const [lost, resent, ...others] = sume.sends({ key });
      assert.deepEqual([resent.bodySha256, others], [lost.bodySha256, []]);
      const { sends } = await sidecar.show(key);
      assert.equal(sends.length, 2);
      assert.equal(sends[1].api_request_id, resent.id);
    }
    assert.equal(sume.charges().length, 2);
  }));

// denoland/deno#35610
Deno.test("a reset after the charge that also closes the port is never taken for unsent", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    await sidecar.ask(door, "opens a connection");
    sume.addFaults({ kind: "reset", when: "after", closePort: true });
    const unknown = await sidecar.ask(door, "k", { headers: { prefer: "wait=1" } });
    assert.deepEqual([unknown.status, unknown.code], [504, "outcome_unknown"]);
    assert.equal((await sidecar.show("k")).state, "in_doubt");

    await sume.openPort();
    assertOneCharge(sume, "k", await sidecar.ask(door, "k"));
    const received = sume.sends({ key: "k" });
    assert.deepEqual(
      received.map((send) => send.bodySha256),
      Array(2).fill(received[0].bodySha256),
    );
    assert((await sidecar.show("k")).sends.length >= received.length);
  }));

// denoland/deno#27005
Deno.test("a caller that hangs up in mid-call finds the stored receipt on its return", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    sume.addFaults({ kind: "hold", when: "after" });
    const hangUp = new AbortController();
    const abandoned = sidecar.ask(door, "k", { signal: hangUp.signal });
    await until(() => sume.held);
    hangUp.abort();
    await assert.rejects(abandoned, { name: "AbortError" });
    assert.equal((await sidecar.show("k")).state, "in_doubt");
    sume.release();

    await sidecar.untilState("k", "accepted");
    const answer = await sidecar.ask(door, "k");
    assertOneCharge(sume, "k", answer);
    assert.equal(answer.replayed, true);
    assert.equal(sume.sends({ key: "k" }).length, 1);
  }));

// stripe/stripe-node#2814
Deno.test("half a receipt, then silence or a cut, is resent and never stored", () =>
  bothDoors(async (door) => {
    await using rig = await startRig({ env: { ONCE_SEND_TIMEOUT: "1s" } });
    const { sume, sidecar } = rig;
    for (const ending of ["silence", "cut"] as const) {
      sume.addFaults({ kind: "half_body", ending });
      const askedAt = Date.now();
      assertOneCharge(sume, ending, await sidecar.ask(door, ending));
      const [, resent] = sume.sends({ key: ending });
      if (ending === "silence") assert(resent.at - askedAt >= 1000);
      const { receipt } = await sidecar.show(ending);
      assert.deepEqual([receipt.data.job.input, receipt.data.usage.usd], [BODY, "0.40"]);
    }
  }));

// honojs/hono#3518
Deno.test("headers describe the bytes sent when Sume answers in gzip", async () => {
  await using rig = await startRig({ sume: { gzip: true } });
  const read = async (method: string, path: string, body?: unknown): Promise<Json> =>
    JSON.parse((await readByHeaders(rig.sidecar.url + path, method, body)).bytes.toString());
  const keyed = { ...BODY, idempotency_key: "proxy" };

  for (const replayed of [false, true]) {
    const submit = await read("POST", "/submits", { key: "api", path: PAID_PATH, body: BODY });
    assert.deepEqual([submit.replayed, submit.receipt.data.job.input], [replayed, BODY]);
    const { data } = await read("POST", PAID_PATH, keyed);
    assert.deepEqual([data.idempotency_hit, data.job.input], [replayed, keyed]);
  }
  assert.equal((await read("GET", "/v1/jobs")).data.jobs.length, 2);
});

// honojs/hono#3518
Deno.test("a 204 and bytes that are not UTF-8 are relayed as they are", async () => {
  await using rig = await startRig();
  const deleted = await readByHeaders(`${rig.sidecar.url}/v1/assets/a`, "DELETE");
  assert.deepEqual([deleted.status, deleted.bytes.length], [204, 0]);
  const { bytes } = await readByHeaders(`${rig.sidecar.url}/v1/files/download?bytes=1000`, "GET");
  assert.deepEqual([...bytes], Array.from({ length: 1000 }, (_, index) => index % 256));
});

// shadcn-ui/ui#11196
Deno.test("a redirect is never followed", () =>
  bothDoors(async (door) => {
    await using elsewhere = new Receiver();
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    for (const status of [307, 302] as const) {
      const redirect = { kind: "redirect", status, location: elsewhere.url } as const;
      sume.addFaults(redirect, { ...redirect, path: "/v1/jobs" });
      assertOneCharge(sume, `k${status}`, await sidecar.ask(door, `k${status}`));
      await sidecar.call("/v1/jobs");
      assert.deepEqual(sume.faults, []);
    }
    assert.deepEqual(elsewhere.received, []);
  }));
