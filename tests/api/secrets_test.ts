import { Buffer } from "node:buffer";
import type { FaultInput } from "../../src/simulator/fault_script.ts";
import {
  type Answer,
  assert,
  call,
  DOORS,
  Receiver,
  Sidecar,
  startRig,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";

const SECRETS = {
  SUME_API_KEY: "sume/live+4f9c1e7ab2",
  ONCE_TOKEN: "token-83d0a6c5e1",
  SUME_WEBHOOK_SECRET: WEBHOOK_SECRET,
  ONCE_EVENTS_SECRET: "events-b71f20c9d4",
};
const { SUME_API_KEY: KEY, ONCE_TOKEN: TOKEN } = SECRETS;
const OTHER_KEY = "another-account-5e2d";
const URL_SECRET = "in-the-url-90ac3f";

/** The secrets that the bytes hold: as they are, escaped, in base64, or as KV's wide strings. */
function secretsIn(haystack: string | Uint8Array): string[] {
  const bytes = Buffer.from(haystack);
  return [...Object.values(SECRETS), OTHER_KEY, URL_SECRET].filter((secret) =>
    [secret, encodeURIComponent(secret), btoa(secret), Buffer.from(secret, "utf16le")]
      .some((form) => bytes.includes(form))
  );
}

function assertClean({ headers, text }: Pick<Answer, "headers" | "text">): void {
  const whole = JSON.stringify([...headers]) + text;
  assert.deepEqual(secretsIn(whole), [], whole.slice(0, 1000));
}

function answer(status: number, body: unknown, headers = {}): FaultInput {
  return {
    kind: "answer",
    status,
    headers: { "content-type": "application/json", ...headers },
    body: typeof body === "string" ? body : JSON.stringify(body),
  };
}

const quoting = (code: string, more = {}) => ({
  error: {
    code,
    message: `The key ${KEY} may not`,
    details: { api_key: KEY, note: "凧" },
    ...more,
  },
});

const QUOTES: Record<string, FaultInput> = {
  "an error": answer(403, quoting("insufficient_scope")),
  "an error that escapes its slashes": answer(
    403,
    JSON.stringify(quoting("insufficient_scope")).replaceAll("/", "\\/"),
  ),
  "an error's headers": answer(403, quoting("insufficient_scope"), { "x-sume-api-key": KEY }),
  "a gateway's page": answer(413, `<pre>x-api-key: ${KEY}</pre>`, { "content-type": "text/html" }),
  "an error that parks": answer(500, quoting("internal_error", { retryable: false })),
};

Deno.test("no credential reaches an answer, an event, the log or the store", async (t) => {
  await using app = new Receiver();
  await using rig = await startRig({
    env: { ...SECRETS, ONCE_EVENTS_URL: `${app.url}?token=${URL_SECRET}`, ONCE_LOG_LEVEL: "debug" },
    sume: { jobMs: 50 },
  });
  const { sume, sidecar } = rig;
  app.respond = () => app.received.length === 1 ? 500 : 200;

  await t.step("a caller's credentials stay behind, in whichever header they come", async () => {
    for (const door of DOORS) {
      for (const [index, secret] of [KEY, TOKEN].entries()) {
        const key = `${door} ${index}`;
        const headers = {
          "authorization": `Basic ${btoa(`app:${secret}`)}`,
          "cookie": `token=${secret}`,
          "x-sume-api-key": secret,
          "x-sume-auth": `Bearer ${secret}`,
          "x-sume-client": "kept",
        };
        const got = await sidecar.ask(door, key, { headers });
        assertClean(got);
        assertClean(await sidecar.call(`/v1/jobs/${got.jobId}`, { headers }));
        assert.equal(sume.sends({ key })[0].headers["x-sume-client"], "kept");
      }
      const refused = await sidecar.ask(door, "other", { headers: { "x-api-key": OTHER_KEY } });
      assert.equal(refused.status, 401);
      assertClean(refused);
    }
    for (const { headers: { authorization: sent, ...others } } of sume.sends()) {
      assert.equal(sent, `Bearer ${KEY}`);
      assert.deepEqual(secretsIn(JSON.stringify(others)), []);
    }
  });

  await t.step("a webhook that is refused learns nothing", async () => {
    const headers = { "x-sume-webhook-timestamp": `${Math.floor(Date.now() / 1000)}` };
    const refused = await call(sidecar.webhookUrl, { body: {}, headers });
    assert.equal(refused.status, 401);
    assertClean(refused);
    assert.doesNotMatch(refused.text, /[0-9a-f]{64}/);
  });

  for (const [place, fault] of Object.entries(QUOTES)) {
    await t.step(`Sume quotes the key in ${place}`, async () => {
      const relayed = { path: "/v1/open/estimate" };
      sume.addFaults({ ...fault, times: 3 }, { ...fault, ...relayed });
      await sidecar.ask("submit API", `${place}, handed over`, {
        headers: { prefer: "respond-async" },
      });
      await sidecar.untilState(`${place}, handed over`, "rejected", "parked");
      const answers = [await sidecar.call(relayed.path, { body: {} })];
      for (const door of DOORS) answers.push(await sidecar.ask(door, `${place}, ${door}`));
      assert.deepEqual(sume.faults, []);
      answers.forEach(assertClean);
    });
  }

  await t.step("a gateway quotes the key in a refusal that is not final", async () => {
    const page = answer(400, `<pre>x-api-key: ${KEY}</pre>`, { "content-type": "text/html" });
    for (const door of DOORS) {
      const key = `gateway ${door}`;
      sume.addFaults({ ...page, key, times: "always" });
      const refused = await sidecar.ask(door, key, { headers: { prefer: "wait=1" } });
      assert(refused.status >= 400, refused.text);
      assertClean(refused);
      assertClean(await sidecar.call(`/submits/${encodeURIComponent(key)}`));
      sume.clearFaults();
    }
  });

  await t.step("Sume quotes the key in an error that pauses", async () => {
    sume.addFaults({ ...answer(401, quoting("unauthorized")), times: "always" });
    for (const door of DOORS) {
      const refused = await sidecar.ask(door, `paused ${door}`);
      assert.match(refused.text, /may not/);
      assertClean(refused);
    }
  });

  await t.step("reads and events hold none", async () => {
    for (const path of ["/submits", "/pauses", "/metrics", "/readyz", "/openapi.json", "/"]) {
      assertClean(await sidecar.call(path));
    }
    await until(() => app.taken.length >= DOORS.length * 2 + Object.keys(QUOTES).length);
    app.received.forEach(assertClean);
  });

  await t.step("the store's files and the log hold none", async () => {
    await until(() => sidecar.output.includes("event not delivered"));
    // A kill leaves the write-ahead log, with every earlier value of each row.
    await sidecar.kill();
    const files = [...Deno.readDirSync(sidecar.directory)]
      .map(({ name }) => Deno.readFileSync(`${sidecar.directory}/${name}`));
    const stored = Buffer.concat(files);
    assert(
      stored.includes("x-sume-client") && stored.includes("may not", 0, "utf16le"),
      "The search cannot see stored text",
    );
    assert.deepEqual(secretsIn(stored), []);
    assert.deepEqual(secretsIn(sidecar.output), []);
  });
});

Deno.test("a refused start repeats no secret", async () => {
  await using sidecar = new Sidecar("http://127.0.0.1:1");
  const { code, output } = await sidecar.startAndExit({
    SUME_API_KEY: `Bearer ${KEY}`,
    ONCE_TOKEN: `${TOKEN} é`,
    ONCE_EVENTS_URL: `app/events?token=${URL_SECRET}`,
    ONCE_WAIT: SECRETS.ONCE_EVENTS_SECRET,
  });
  assert.equal(code, 1);
  assert.match(output, /SUME_API_KEY.*ONCE_TOKEN.*ONCE_WAIT.*ONCE_EVENTS_URL/s);
  assert.deepEqual(secretsIn(output), []);
});

Deno.test("HTTP_PROXY sees nothing that is meant for loopback", async () => {
  await using proxy = new Receiver();
  proxy.respond = () => 400;
  await using app = new Receiver();
  const { origin } = new URL(proxy.url);
  await using rig = await startRig({
    // Deno would look for its own updates through the proxy.
    env: {
      DENO_NO_UPDATE_CHECK: "1",
      HTTP_PROXY: origin,
      ALL_PROXY: origin,
      ONCE_EVENTS_URL: app.url,
    },
    sume: { jobMs: 0 },
  });
  const { jobId } = await rig.sidecar.ask("proxy", "order-1");
  await until(() => app.taken.length + proxy.received.length > 0);
  assert.deepEqual(proxy.received.map(({ method, path }) => `${method} ${path}`), []);
  assert.equal(app.taken[0].json.job_id, jobId);
});
