import { assert, startRig } from "../support/mod.ts";

Deno.test("a call that the proxy relays", async (t) => {
  await using rig = await startRig({ sume: { jobMs: null } });
  const { sume, sidecar } = rig;

  await t.step("needs no key if it is a free POST, and is never stored", async () => {
    const headers = { "idempotency-key": "free" };
    for (const path of ["/v1/open/estimate", "/v1//open/%65stimate/"]) {
      assert.equal((await sidecar.call(path, { body: {} })).status, 200);
      assert.equal((await sidecar.call(path, { body: {}, headers })).status, 200);
    }
    assert.equal(sume.sends({ path: "/v1/open/estimate" }).length, 4);
    assert.deepEqual((await sidecar.call("/submits")).json.submits, []);
  });

  await t.step("keeps its method, query and body", async () => {
    for (const method of ["PUT", "PATCH", "DELETE"]) {
      await sidecar.call("/v1/things/1?b=%20&a=1", { method, body: '{ "n": 1.0 }' });
      assert.partialDeepStrictEqual(sume.sends().at(-1), {
        method,
        path: "/v1/things/1?b=%20&a=1",
        bodyText: '{ "n": 1.0 }',
        headers: { "content-length": "12", "content-type": "application/json" },
      });
    }
    const head = await sidecar.call("/v1/files/download?bytes=70000", { method: "HEAD" });
    assert.deepEqual([head.headers.get("content-length"), head.text], ["70000", ""]);
    assert.equal(sume.sends().at(-1)?.method, "HEAD");
  });

  await t.step("crosses with listed headers only, in both directions", async () => {
    const passed = { "x-sume-poll-after": "2", "ratelimit-limit": "120", etag: '"1"' };
    const kept = { "set-cookie": "a=b", "access-control-allow-origin": "*", "x-other": "1" };
    sume.addFaults({ kind: "answer", method: "GET", status: 200, headers: { ...passed, ...kept } });
    const { headers } = await sidecar.call("/v1/jobs", {
      headers: { "x-sume-client": "app", cookie: "a=b", "x-forwarded-for": "192.0.2.1" },
    });
    for (const [name, value] of Object.entries(passed)) assert.equal(headers.get(name), value);
    for (const name in kept) assert(!headers.has(name), name);
    const sent = sume.sends().at(-1)!.headers;
    assert.equal(sent["x-sume-client"], "app");
    assert(!("cookie" in sent) && !("x-forwarded-for" in sent));
  });

  await t.step("is retried if it is a read", async () => {
    const path = "/v1/jobs";
    const before = sume.sends({ path }).length;
    sume.addFaults({ kind: "gateway", path }, { kind: "error", code: "database_busy", path });
    assert.deepEqual((await sidecar.call(path)).json.data.jobs, []);
    assert.equal(sume.sends({ path }).length, before + 3);
  });

  await t.step("is sent once if it is not, and fails in Sume's envelope", async () => {
    for (const kind of ["gateway", "reset"] as const) {
      for (
        const [method, path, body] of [
          ["POST", "/v1/assets", {}],
          ["POST", "/v1/files/upload", new Uint8Array(2 * 1024 * 1024)],
          ["DELETE", "/v1/assets/a"],
        ] as const
      ) {
        // Fetch is apt to resend by itself on a connection that it has used before.
        await sidecar.call("/v1/jobs");
        const before = sume.sends().length;
        sume.addFaults({ kind, method, path });
        const { status, json } = await sidecar.call(path, { method, body });
        assert.equal(sume.sends().length, before + 1, `${kind} at ${path}`);
        assert(status >= 502 && json.error.code && json.error.retryable, `${kind} at ${path}`);
      }
    }
  });

  await t.step("gets Sume's own refusal at once, and can cancel a job", async () => {
    const { jobId } = await sidecar.ask("proxy", "k");
    const path = `/v1/jobs/${jobId}/result`;
    const early = await sidecar.call(path);
    assert.deepEqual([early.status, early.json.error.code], [409, "job_not_completed"]);
    assert.equal(sume.sends({ path }).length, 1);
    await sidecar.call(`/v1/jobs/${jobId}/cancel`, { method: "POST" });
    assert.equal(sume.jobStatus(jobId!), "canceled");
  });

  await t.step("is refused with the time left by a pause that outlasts its wait", async () => {
    // The sidecar reads its jobs meanwhile, at other paths.
    const path = "/v1/jobs";
    sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 600, path });
    const before = sume.sends({ path }).length;
    for (const _ of [1, 2]) {
      const { status, headers, json } = await sidecar.call(path);
      assert.deepEqual([status, json.error.code], [429, "rate_limited"]);
      assert(Number(headers.get("retry-after")) > 500);
    }
    assert.equal(sume.sends({ path }).length, before + 1);
  });
});
