import { LIMITS } from "../../src/base/limits.ts";
import {
  type Answer,
  assert,
  assertOneCharge,
  DOORS,
  PAID_PATH,
  startRig,
  WEBHOOK_SECRET,
} from "../support/mod.ts";

const nested = (depth: number) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;

Deno.test("each limit lets the greatest value by, and refuses more with no send", async (t) => {
  await using rig = await startRig({
    env: { SUME_WEBHOOK_SECRET: WEBHOOK_SECRET },
    sume: { jobMs: null },
  });
  const { sume, sidecar } = rig;

  const limit = (
    name: string,
    most: number,
    far: number,
    ask: (size: number) => Promise<Answer>,
    status = 400,
  ) =>
    t.step(name, async () => {
      const allowed = await ask(most);
      assert(allowed.status < 300, allowed.text);
      const sends = sume.sends({ paid: true }).length;
      for (const size of [most + 1, far]) {
        const refused = await ask(size);
        assert.equal(refused.status, status, refused.text.slice(0, 300));
        assert.equal(refused.json.error.source, "once");
        assert(refused.json.error.message.includes(`${most}`), refused.text);
        assert(refused.text.length < 1000, "The refusal repeats the input");
      }
      assert.equal(sume.sends({ paid: true }).length, sends);
    });

  for (const door of DOORS) {
    await limit(
      `JSON depth, ${door}`,
      LIMITS.jsonDepth,
      500_000,
      (depth) => sidecar.ask(door, `deep ${door}`, { body: nested(depth) }),
    );
    await limit(
      `key length, ${door}`,
      LIMITS.keyChars,
      30_000,
      (size) => sidecar.ask(door, door.padEnd(size, "k")),
    );
    await limit(
      `path length, ${door}`,
      LIMITS.pathChars,
      30_000,
      (size) => sidecar.ask(door, `path ${door}`, { path: `${PAID_PATH}?q=`.padEnd(size, "q") }),
    );
    await limit(`headers for Sume, ${door}`, LIMITS.forwardedHeaderChars, 30_000, (size) => {
      const names = "x-sume-a" + (door === "proxy" ? "content-typeapplication/json" : "");
      return sidecar.ask(door, `headers ${door}`, {
        headers: { "x-sume-a": "h".repeat(size - names.length) },
      });
    });
  }
  await limit(
    "a message's id",
    LIMITS.idChars,
    1_000_000,
    (size) => sidecar.submit({ message: { id: "🪁".repeat(size) } }),
  );
  await limit("a run's ids", LIMITS.idChars, 250_000, (size) => {
    const id = "凧".repeat(size);
    return sidecar.submit({ run: { tenant: id, order: id, format: id, version: id } });
  });
  await limit("a page", LIMITS.pageSize, 1e15, (size) => sidecar.call(`/submits?limit=${size}`));
  await sidecar.ask("proxy", "k");
  await limit(
    "keys in one wait",
    LIMITS.keysInOneWait,
    5000,
    (size) => sidecar.call(`/submits?${Array(size).fill("key=k").join("&")}`),
  );
  await limit(
    "a webhook's size",
    LIMITS.webhookBytes,
    8 * LIMITS.webhookBytes,
    (size) => sidecar.webhook('{"event": "job.completed", "job_id": "job_1"}'.padEnd(size)),
    413,
  );

  await t.step("a longer wait than the greatest is cut to it", async () => {
    await sidecar.ask("proxy", "patient", { headers: { prefer: "wait=999999999" } });
    const { deadline, created_at } = await sidecar.show("patient");
    const waitMs = Date.parse(deadline) - Date.parse(created_at);
    assert(waitMs <= LIMITS.waitSeconds * 1000 && waitMs > LIMITS.waitSeconds * 900, `${waitMs}`);
  });

  await t.step(
    "a record with the longest key, path and headers takes every attempt, and no more",
    async () => {
      const key = "a".repeat(LIMITS.keyChars);
      const path = `${PAID_PATH}?q=`.padEnd(LIMITS.pathChars, "q");
      const headers = { "x-sume-a": "é".repeat(LIMITS.forwardedHeaderChars - 8) };
      const error = {
        code: "c".repeat(255),
        message: "凧".repeat(5000),
        details: { a: "凧".repeat(2000) },
      };
      const last = LIMITS.attemptsKept;
      sume.addFaults({
        kind: "answer",
        status: 400,
        body: JSON.stringify({ error }),
        times: last - 1,
      });
      for (let attempt = 1; attempt <= last; attempt++) {
        const { status, text } = await sidecar.submit({ key, path, attempt }, { headers });
        assert.equal(
          status,
          attempt < last ? 400 : 200,
          `Attempt ${attempt}: ${text.slice(0, 300)}`,
        );
      }
      const submit = await sidecar.show(key);
      assertOneCharge(sume, submit.idempotency_key, submit);
      for (const attempt of [last + 1, 999_999_999]) {
        const refused = await sidecar.submit({ key, path, attempt, force: true });
        assert.equal(refused.json.error?.code, "attempt_not_allowed");
        assert.deepEqual(sume.sends({ key: submit.idempotency_key.replace(/\d+$/, attempt) }), []);
      }
    },
  );
});

Deno.test("the last place in the queue is given, the next refused, and room comes back", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const handOver = (key: string) =>
    sidecar.ask("submit API", key, { headers: { prefer: "respond-async" } });
  const accepted = await sidecar.ask("proxy", "accepted");
  sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 3600 });
  await sidecar.ask("proxy", "pausing");
  await sidecar.terminate();
  {
    // Raising the stored count stands in for queueing a million.
    using kv = await Deno.openKv(sidecar.kvPath);
    const [{ key, value }] = await Array.fromAsync(kv.list<string>({ prefix: ["owner"] }));
    const row = JSON.parse(value);
    row.counts.queued = LIMITS.queuedSubmits - 1;
    await kv.set(key, JSON.stringify(row));
  }
  await sidecar.start();

  assert.equal((await handOver("last")).status, 202);
  for (const refused of [await handOver("over"), await sidecar.ask("proxy", "over")]) {
    assert.deepEqual([refused.status, refused.code], [503, "overloaded"]);
    assert(refused.headers.has("retry-after"));
  }
  assert.equal((await sidecar.call("/submits/over")).status, 404);
  assert.equal((await handOver("last")).status, 202);
  assert.equal((await sidecar.ask("proxy", "accepted")).jobId, accepted.jobId);

  await sidecar.call("/pauses/write", { method: "DELETE" });
  assertOneCharge(sume, "last", await sidecar.untilState("last", "accepted"));
  assertOneCharge(sume, "over", await sidecar.ask("proxy", "over"));
});
