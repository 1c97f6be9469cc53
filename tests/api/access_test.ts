import { request } from "node:http";
import { API_KEY, assert, BODY, call, PAID_PATH, type Sidecar, startRig } from "../support/mod.ts";

const TOKEN = "a-token-for-the-sidecar";
const ROUTES = [
  ["POST", "/submits", { key: "k", path: PAID_PATH, body: BODY }],
  ["POST", PAID_PATH, { idempotency_key: "k" }],
  ["POST", "/submits/k/withdraw"],
  ["GET", "/submits"],
  ["GET", "/v1/jobs"],
  ["GET", "/metrics"],
  ["GET", "/"],
  ["DELETE", "/pauses/write"],
] as const;

async function assertAllRefused(sidecar: Sidecar, headers: Record<string, string>, status: number) {
  for (const [method, path, body] of ROUTES) {
    const answer = await call(sidecar.url + path, { method, headers, body });
    assert.equal(answer.status, status, `${method} ${path} with ${JSON.stringify(headers)}`);
    assert.equal(answer.json.error.source, "once");
    assert(!answer.headers.has("access-control-allow-origin"));
  }
}

/** Fetch will not set Host. */
function statusWithHost({ url }: Sidecar, host: string, headers = {}): Promise<number | undefined> {
  return new Promise((resolve, reject) =>
    request(`${url}/submits`, { headers: { host, ...headers }, agent: false }, (response) => {
      resolve(response.resume().statusCode);
    }).on("error", reject).end()
  );
}

Deno.test("with ONCE_TOKEN", async (t) => {
  await using rig = await startRig({ env: { ONCE_TOKEN: TOKEN } });
  const { sume, sidecar } = rig;

  await t.step("a missing or wrong credential is a 401 everywhere but the probes", async () => {
    for (
      const headers of [
        {},
        { "x-api-key": "" },
        { "x-api-key": TOKEN.slice(0, -1) },
        { authorization: "Bearer other" },
        { authorization: `Basic ${btoa(`${TOKEN}:other`)}` },
        { "x-api-key": TOKEN, authorization: "Bearer other" },
      ] as Record<string, string>[]
    ) await assertAllRefused(sidecar, headers, 401);
    for (const path of ["/healthz", "/readyz"]) {
      assert.equal((await call(sidecar.url + path)).status, 200);
    }
    assert.match((await call(sidecar.url)).headers.get("www-authenticate")!, /^Basic /);
    assert.deepEqual(sume.sends(), []);
  });

  await t.step("a web page cannot use the password that its browser remembers", async () => {
    const headers = { authorization: `Basic ${btoa(`:${TOKEN}`)}`, "sec-fetch-site": "cross-site" };
    await assertAllRefused(sidecar, headers, 403);
  });

  await t.step(
    "the token or the Sume key passes, and Sume sees only its key, as Bearer",
    async () => {
      for (const secret of [TOKEN, API_KEY]) {
        for (
          const headers of [
            { "x-api-key": secret },
            { authorization: `Bearer ${secret}` },
            { authorization: `Basic ${btoa(`anyone:${secret}`)}` },
          ] as Record<string, string>[]
        ) {
          assert.equal((await sidecar.ask("proxy", crypto.randomUUID(), { headers })).status, 202);
          assert.equal((await sidecar.call("/v1/jobs", { headers })).status, 200);
        }
      }
      assert.equal(sume.sends().filter(({ path }) => !path.startsWith("/v1/jobs/")).length, 12);
      for (const { headers } of sume.sends()) {
        assert.deepEqual([headers["x-api-key"], headers.authorization], [
          undefined,
          `Bearer ${API_KEY}`,
        ]);
      }
      assert.equal(await statusWithHost(sidecar, "once.test:7863", { "x-api-key": TOKEN }), 200);
    },
  );
});

Deno.test("without ONCE_TOKEN", async (t) => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;

  await t.step("a web page can neither spend nor read", async () => {
    for (
      const headers of [
        { origin: "https://page.test" },
        { origin: "null" },
        { origin: "http://127.0.0.1:1" },
        { "sec-fetch-site": "cross-site", "content-type": "text/plain" },
        { "sec-fetch-site": "same-site" },
      ] as Record<string, string>[]
    ) await assertAllRefused(sidecar, headers, 403);
    assert.deepEqual(sume.sends(), []);
  });

  await t.step("a name that a page has pointed at this machine is refused", async () => {
    for (const host of ["page.test", "127.0.0.1.page.test", "localhost.page.test:7863"]) {
      assert.equal(await statusWithHost(sidecar, host, { "sec-fetch-site": "same-origin" }), 403);
    }
    assert.equal(await statusWithHost(sidecar, "localhost:7863"), 200);
  });

  await t.step("the sidecar's own page, and Node's fetch, may call", async () => {
    for (
      const headers of [
        { origin: sidecar.url, "sec-fetch-site": "same-origin" },
        { "sec-fetch-mode": "cors" },
      ] as Record<string, string>[]
    ) assert.equal((await sidecar.submit({ key: "k" }, { headers })).status, 200);
  });
});
