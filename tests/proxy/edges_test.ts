import { assert, call, startRig, until } from "../support/mod.ts";

Deno.test("At the edges of the proxy and the guard", async (t) => {
  await using rig = await startRig({
    env: { ONCE_TOKEN: "a-test-token", ONCE_SEND_TIMEOUT: "300ms" },
  });
  const { sume, sidecar } = rig;

  const mebibyte = new Uint8Array(2 ** 20);
  const upload = (count: number) =>
    sidecar.call("/v1/files/upload", { body: ReadableStream.from(Array(count).fill(mebibyte)) });

  await t.step("a free POST with no framing has no body, and keeps the send timeout", async () => {
    sume.addFaults({ kind: "stall", path: "/v1/jobs/j/cancel" });
    using connection = await Deno.connect({ port: Number(new URL(sidecar.url).port) });
    const head =
      "POST /v1/jobs/j/cancel HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: a-test-token\r\n\r\n";
    await connection.write(new TextEncoder().encode(head));
    const answer = new Uint8Array(12);
    await connection.read(answer);
    assert.equal(new TextDecoder().decode(answer), "HTTP/1.1 503");
    assert.deepEqual(sume.sends().map(({ bodyBytes }) => bodyBytes), [0]);
  });

  await t.step("a gateway's retry-after date reaches the caller as seconds", async () => {
    const headers = { "retry-after": new Date(Date.now() + 600_000).toUTCString() };
    sume.addFaults({ kind: "answer", status: 503, headers, body: "<html>", method: "GET" });
    const seconds = Number((await sidecar.call("/v1/jobs")).headers.get("retry-after"));
    assert(seconds > 500 && seconds <= 600, `${seconds}`);
  });

  await t.step("a chunked upload is relayed whole, however large", async () => {
    await sidecar.restart({ ONCE_SEND_TIMEOUT: "60s" });
    assert.equal((await upload(40)).json.data.size, 40 * 2 ** 20);
  });

  await t.step("chunked uploads take no room in memory while Sume has yet to answer", async () => {
    sume.addFaults({ kind: "hold", path: "/v1/files/upload", times: 2 });
    const held = [upload(30), upload(30)];
    await until(() => sume.held === 2);
    assert((await upload(30)).status < 300);
    sume.release();
    for (const { status } of await Promise.all(held)) assert(status < 300);
  });

  await t.step("the health routes take HEAD with no credential", async () => {
    for (const path of ["/healthz", "/readyz"]) {
      assert.equal((await call(sidecar.url + path, { method: "HEAD" })).status, 200);
    }
  });
});
