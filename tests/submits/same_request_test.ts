import { createHash } from "node:crypto";
import {
  assert,
  assertOneCharge,
  bothDoors,
  DOORS,
  type PaidAnswer,
  startRig,
  until,
} from "../support/mod.ts";

function assertConflict({ status, code, json }: PaidAnswer): void {
  assert.deepEqual([status, code], [409, "idempotency_conflict"]);
  assert.equal(json.error.source, "once");
}

// aws-powertools/powertools-lambda-typescript#2120
Deno.test("the order of members and spacing do not count, and the order of items does", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  for (const key of DOORS) {
    await sidecar.ask(key, key, { body: '{"prompt":"kite","sizes":[1,2],"meta":{"a":1,"b":2}}' });
    for (const door of DOORS) {
      const replay = await sidecar.ask(door, key, {
        body: '{\r\n  "meta": {"b": 2, "a": 1},\r\n  "sizes": [1, 2],\r\n  "prompt": "kite"\r\n}',
      });
      assertOneCharge(sume, key, replay);
      assert.equal(replay.replayed, true);
      const swapped = '{"prompt":"kite","sizes":[2,1],"meta":{"a":1,"b":2}}';
      assertConflict(await sidecar.ask(door, key, { body: swapped }));
    }
    assert.equal(sume.sends({ key }).length, 1);
  }
});

// agentrust-io/trace-spec#219
Deno.test("values that a double or Unicode normalisation would merge stay apart", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const pairs = [
    ["18014398509481985", "18014398509481984"],
    ["1e400", "null"],
    ['"u\u0308"', '"\u00fc"'],
  ];
  for (const door of DOORS) {
    for (const [index, [first, second]] of pairs.entries()) {
      const key = `${door} ${index}`;
      const body = `{"seed":${first}}`;
      const answer = await sidecar.ask(door, key, { body });
      assertOneCharge(sume, key, answer);
      assert(answer.text.includes(body), `The receipt's input is not as written: ${answer.text}`);
      assertConflict(await sidecar.ask(door, key, { body: `{"seed":${second}}` }));
      assert.deepEqual(sume.sends({ key }).map((send) => send.bodyText), [body]);
    }
  }
});

// Adyen/adyen-commercetools#1305
Deno.test("a changed timestamp is a conflict that names it, and one body can be two orders", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const sentAt = (time: string) => ({ body: { prompt: "kite", metadata: { sent_at: time } } });
  for (const door of DOORS) {
    await sidecar.ask(door, `${door} 1`, sentAt("09:15 today"));
    const changed = await sidecar.ask(door, `${door} 1`, sentAt("09:16 today"));
    assertConflict(changed);
    assert.deepEqual(changed.json.error.details.differences, ["metadata.sent_at"]);
    assert.doesNotMatch(JSON.stringify(changed.json.error), /today/);
    assertOneCharge(sume, `${door} 2`, await sidecar.ask(door, `${door} 2`, sentAt("09:15 today")));
  }
  assert.deepEqual([sume.sends({ paid: true }).length, sume.charges().length], [4, 4]);
});

// mastodon/mastodon#37879
Deno.test("fifty copies at once share one send, and another body is refused at once", () =>
  bothDoors(async (door) => {
    await using rig = await startRig({ sume: { jobMs: null } });
    const { sume, sidecar } = rig;
    sume.addFaults({ kind: "hold", when: "after" });
    const copies = Promise.all(Array.from({ length: 50 }, () => sidecar.ask(door, "k")));
    await until(() => sume.held);
    assertConflict(await sidecar.ask(door, "k", { body: { prompt: "Another" } }));
    sume.release();

    const answers = await copies;
    for (const answer of answers) {
      assertOneCharge(sume, "k", answer);
      assert.equal(answer.status, door === "proxy" ? 202 : 200);
    }
    const unmarked = answers.map(({ text }) =>
      text.replace(/"(replayed|idempotency_hit)":\w+/g, "")
    );
    assert.equal(new Set(unmarked).size, 1);
    assert.equal(answers.filter(({ replayed }) => !replayed).length, 1);
    assert.equal(sume.sends({ paid: true }).length, 1);
  }));

// denoland/deno#21089
Deno.test("bodies and receipts beyond the size of a KV value are stored and replayed whole", () =>
  bothDoors(async (door) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    const padding = 200 * 1024;
    sume.addFaults({ kind: "pad", key: "100", bytes: padding });
    // No stretch of it repeats, so that chunks cannot change places unseen.
    const digits = Array.from({ length: 200_000 }, (_, index) => index).join("");
    const cases = [100, 65_536, 65_537, 1024 * 1024].map((bytes) => ({
      key: String(bytes),
      body: `{"prompt":"${digits.slice(0, bytes - '{"prompt":""}'.length)}"}`,
    }));
    for (const { key, body } of cases) await sidecar.ask(door, key, { body });

    await sidecar.restart();
    for (const { key, body } of cases) {
      const replay = await sidecar.ask(door, key, { body });
      assertOneCharge(sume, key, replay);
      const { data } = replay.json.receipt ?? replay.json;
      assert(JSON.stringify(data.job.input) === body, `The receipt of ${key} bytes has changed`);
      assert.equal(data.padding?.length, key === "100" ? padding : undefined);
      assert.deepEqual(
        sume.sends({ key }).map((send) => [send.bodyBytes, send.bodySha256]),
        [[Number(key), createHash("sha256").update(body).digest("hex")]],
      );
    }
  }));
