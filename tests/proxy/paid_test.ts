import { createHash } from "node:crypto";
import { assert, assertOneCharge, BODY, call, PAID_PATH, startRig, until } from "../support/mod.ts";

const sha256 = (data: string | Uint8Array) => createHash("sha256").update(data).digest("hex");

Deno.test("a paid POST through the proxy", async (t) => {
  await using rig = await startRig({ sume: { jobMs: 0 } });
  const { sume, sidecar } = rig;

  await t.step(
    "needs a key, whatever its path looks like, and is told how to give one",
    async () => {
      for (const path of [PAID_PATH, "/v1/brand-new", "/v1/assets/x", "/v1/images?/v1/assets"]) {
        const { status, json } = await sidecar.call(path, { body: BODY });
        assert.deepEqual([status, json.error.code], [400, "identity_required"]);
        assert.match(json.error.message, /Idempotency-Key/);
      }
      assert.deepEqual(sume.sends(), []);
    },
  );

  await t.step("gets Sume's body with 202, and a marked replay", async () => {
    const first = await sidecar.ask("proxy", "k");
    assert.deepEqual([first.status, first.json.data.idempotency_hit], [202, false]);
    assert(!first.headers.has("idempotent-replayed"));
    assert.deepEqual(Object.keys(first.json), ["data"]);
    for (const path of [PAID_PATH, `${PAID_PATH}/`, "/v1//video-1.0/%67enerate"]) {
      const again = await sidecar.ask("proxy", '"k"', { path });
      assert.deepEqual([again.status, again.headers.get("idempotent-replayed")], [202, "true"]);
      assert.deepEqual(again.json.data, { ...first.json.data, idempotency_hit: true });
    }
    assert.equal((await sidecar.ask("submit API", "k")).jobId, first.jobId);
    assert.equal(sume.sends({ key: "k" }).length, 1);
  });

  await t.step("leads a client to its result through the sidecar", async () => {
    const body = { ...BODY, image_url: `${sume.url}/v1/files/download?bytes=1` };
    const { data } = (await sidecar.ask("proxy", "follow", { body })).json;
    for (const name of ["status", "result", "events", "cancel"]) {
      assert.equal(data[`${name}_url`], `${sidecar.url}/v1/jobs/${data.job.id}/${name}`);
    }
    assert.deepEqual(data.job.input, body);
    const status = (await call(data.status_url)).json.data;
    assert.equal(status.result_url, data.result_url);
    assert.equal((await call(status.result_url)).json.data.result.artifacts.length, 1);
  });

  await t.step("is 202 after a resend that Sume replays, and 200 only for sync work", async () => {
    sume.addFaults({ kind: "gateway", when: "after" });
    const resent = await sidecar.ask("proxy", "resent");
    assert.equal(sume.sends({ key: "resent" })[1].answer?.status, 200);
    assert.deepEqual([resent.status, resent.replayed], [202, false]);
    const sync = await sidecar.ask("proxy", "sync", { body: { ...BODY, mode: "sync" } });
    assert.deepEqual([sync.status, sync.json.data.job.status], [200, "completed"]);
  });

  await t.step("may be a Format run with the key in its body, or a bulk queue", async () => {
    sume.configure({ runFlagAt: "top", runIdAt: "data.id" });
    for (const [key, end] of [["run", "runs"], ["bulk", "bulk-runs"]]) {
      const options = { body: { idempotency_key: key, items: [{}, {}] } };
      const post = () => sidecar.call(`/v1/formats/promo/${end}`, options);
      const [first, again] = [await post(), await post()];
      assert.deepEqual([first.status, first.json.idempotency_hit], [202, false]);
      assert.deepEqual([again.json.idempotency_hit, again.json.data.idempotency_hit], [true, true]);
      assertOneCharge(sume, key, { jobId: again.json.data.id });
    }
  });

  await t.step("carries x-sume-* headers, the same on every send, and no others", async () => {
    sume.addFaults({ kind: "hold", when: "after", key: "headers" });
    const ask = (value: string, prefer: string) =>
      sidecar.ask("proxy", "headers", {
        headers: { "x-sume-client": value, cookie: "a=b", "x-other": "1", prefer },
      });
    assert.equal((await ask("first", "wait=0.05")).status, 504);
    await until(() => sume.held);
    assert.equal((await ask("second", "wait=0.05")).status, 504);
    await sidecar.restart();
    assertOneCharge(sume, "headers", await ask("third", "wait=30"));
    sume.release();
    const sends = sume.sends({ key: "headers" });
    assert.equal(sends.length, 2);
    for (const { headers } of sends) {
      assert.equal(headers["x-sume-client"], "first");
      for (const name of ["cookie", "x-other", "prefer"]) assert(!(name in headers), name);
    }
  });

  await t.step("brings back Sume's request id and rate-limit headers", async () => {
    const { headers } = await sidecar.ask("proxy", "answer");
    assert.equal(headers.get("x-sume-request-id"), sume.sends({ key: "answer" })[0].id);
    for (const name of ["limit", "remaining", "reset"]) assert(headers.has(`ratelimit-${name}`));
  });

  await t.step("ignores Prefer: respond-async", async () => {
    const answer = await sidecar.ask("proxy", "async", { headers: { prefer: "respond-async" } });
    assertOneCharge(sume, "async", answer);
    assert.notEqual((await sidecar.show("async")).deadline, null);
  });

  await t.step("gets Sume's refusal, or a gateway's, in Sume's envelope", async () => {
    sume.addFaults({ kind: "error", code: "model_not_found" }, { kind: "gateway", status: 413 });
    const refused = await sidecar.ask("proxy", "refused");
    assert.equal(refused.status, 404);
    assert.partialDeepStrictEqual(refused.json.error, {
      code: "model_not_found",
      retryable: false,
      request_id: sume.sends({ key: "refused" })[0].id,
    });
    const { status, json: { error } } = await sidecar.ask("proxy", "gateway");
    assert.deepEqual([status, error.retryable], [413, false]);
    assert(error.code && error.message);
  });

  await t.step("may have a body that is not JSON, which is compared as bytes", async () => {
    const headers = { "content-type": "multipart/form-data; boundary=x" };
    const ask = (...bytes: number[]) =>
      sidecar.ask("proxy", "bytes", { headers, body: new Uint8Array(bytes) });
    for (const _ of [1, 2]) assertOneCharge(sume, "bytes", await ask(0xff, 0, 13, 10));
    assert.equal((await ask(0xfe, 0, 13, 10)).code, "idempotency_conflict");
    const [send, ...others] = sume.sends({ key: "bytes" });
    assert.deepEqual(others, []);
    assert.equal(send.bodySha256, sha256(new Uint8Array([0xff, 0, 13, 10])));
    assert.equal(send.headers["content-type"], headers["content-type"]);
  });

  await t.step(
    "may hold a 10 MiB data: URI, which is stored, sent and replayed whole",
    async () => {
      const image_url = `data:image/png;base64,${"0123456789".repeat(1024 * 1024)}`;
      const body = JSON.stringify({ image_url });
      sume.addFaults({ kind: "error", code: "provider_capacity_exceeded" });
      for (const replayed of [false, true]) {
        const answer = await sidecar.ask("proxy", "large", { body });
        assert.equal(answer.replayed, replayed);
        assert(answer.json.data.job.input.image_url === image_url);
      }
      const sent = sume.sends({ key: "large" }).map(({ bodySha256 }) => bodySha256);
      assert.deepEqual(sent, [sha256(body), sha256(body)]);
    },
  );
});
