import { API_KEY, assert, BODY, type Json, PAID_PATH, startRig } from "../support/mod.ts";

const OWNER = "the-owners-own-token";
const bearer = (token: string) => ({ headers: { authorization: `Bearer ${token}` } });

Deno.test("tokens", async (t) => {
  await using rig = await startRig({ env: { ONCE_TOKEN: OWNER, ONCE_LOG_LEVEL: "debug" } });
  const { sume, sidecar } = rig;
  const secrets: string[] = [];
  const make = async (role: string, tenant?: string) => {
    const made = await sidecar.call("/tokens", { body: { name: "A test", role, tenant } });
    assert.equal(made.status, 201, made.text);
    assert.equal(made.headers.get("cache-control"), "no-store");
    secrets.push(made.json.token);
    return made.json;
  };
  const reads = async (options: { headers: Record<string, string> }) =>
    (await sidecar.call("/submits", options)).status;

  await t.step("one works in every form, across a restart, until it is revoked", async () => {
    const { id, token } = await make("read");
    await sidecar.restart();
    assert.equal(await reads(bearer(token)), 200);
    assert.equal(await reads({ headers: { "x-api-key": token } }), 200);
    const basic = { headers: { authorization: `Basic ${btoa(`any:${token}`)}` } };
    assert.equal((await sidecar.call("/", basic)).status, 200);
    const otherSecret = token.slice(0, -1) + (token.endsWith("0") ? "1" : "0");
    for (const near of [otherSecret, `${token}0`, id]) assert.equal(await reads(bearer(near)), 401);

    const revoke = () => sidecar.call(`/tokens/${id}`, { method: "DELETE" });
    assert.equal((await revoke()).json.id, id);
    assert.equal(await reads(bearer(token)), 401);
    assert.equal((await revoke()).status, 404);
    await sidecar.restart();
    assert.equal(await reads(bearer(token)), 401);
  });

  await t.step(
    "beside the Sume key a token's rights count, and two tokens are refused",
    async () => {
      const [reader, submitter] = [await make("read"), await make("submit")];
      const both = (key: string) => ({
        headers: { ...bearer(reader.token).headers, "x-api-key": key },
      });
      assert.equal((await sidecar.submit({ key: "both" }, both(API_KEY))).status, 403);
      assert.equal((await sidecar.submit({ key: "both" }, both(submitter.token))).status, 401);
      assert.deepEqual(sume.sends({ key: "both" }), []);
    },
  );

  await t.step("a tenant's token acts as that tenant, and follows its own job", async () => {
    const { token } = await make("submit", "cafe\u0301 ");
    const as = (more = {}) => ({ headers: { ...bearer(token).headers, ...more } });
    const theirs = await sidecar.ask("proxy", "theirs", { headers: { "once-tenant": "globex" } });
    sume.configure({ jobMs: null });
    const { jobId, json } = await sidecar.ask("proxy", "mine", as({ "x-sume-token": token }));
    assert.equal((await sidecar.show("mine")).tenant, "café");

    const status = await sidecar.call(new URL(json.data.status_url).pathname, as());
    assert.equal(status.json.data.job_id, jobId);
    assert.equal((await sidecar.call(`/v1/jobs/${theirs.jobId}`, as())).status, 404);
    const { jobs } = (await sidecar.call("/v1/jobs?limit=5", as())).json.data;
    assert.deepEqual(jobs.map(({ id }: Json) => id), [jobId]);
    assert.equal((await sidecar.call("/v1/open/catalog", as())).status, 200);
    assert.equal((await sidecar.call("/v1/files/upload", { ...as(), body: "A file" })).status, 200);

    const run = { tenant: "globex", order: "1", format: "f", version: "1" };
    for (
      const envelope of [{ run }, { key: "a", tenant: "globex" }, {
        key: "mine",
        attempt: 2,
        force: true,
      }]
    ) {
      assert.equal((await sidecar.submit(envelope, as())).status, 403);
    }
    const clash = await sidecar.call(PAID_PATH, {
      ...as({ "idempotency-key": "theirs" }),
      body: BODY,
    });
    assert.deepEqual([clash.status, clash.json.submit], [409, undefined]);
    assert.equal(sume.charges().length, 2);

    const canceled = await sidecar.call(`/v1/jobs/${jobId}/cancel`, { ...as(), body: {} });
    assert.equal(canceled.json.data.canceled, true);
  });

  await t.step("a bad request makes none", async () => {
    const before = (await sidecar.call("/tokens")).json.tokens;
    for (
      const [field, body] of [
        ["role", { name: "a", role: "owner" }],
        ["role", { name: "a" }],
        ["name", { name: " ", role: "read" }],
        ["tenant", { name: "a", role: "read", tenant: "" }],
        ["tenant", { name: "a", role: "read", tenant: "\ud800" }],
        ["tennant", { name: "a", role: "read", tennant: "acme" }],
        ["request", { name: `In place of ${secrets[0]}`, role: "read" }],
      ]
    ) {
      const { status, json } = await sidecar.call("/tokens", { body });
      assert.deepEqual([status, json.error.details.field], [400, field]);
    }
    assert.deepEqual((await sidecar.call("/tokens")).json.tokens, before);
  });

  await t.step("none is found in a later answer, the log or the store", async () => {
    const list = await sidecar.call("/tokens");
    assert.deepEqual(Object.keys(list.json.tokens[0]), [
      "id",
      "name",
      "role",
      "tenant",
      "created_at",
    ]);
    await sidecar.terminate();
    const files = [...Deno.readDirSync(sidecar.directory)]
      .map(({ name }) => Deno.readTextFileSync(`${sidecar.directory}/${name}`));
    const everything = [list.text, sidecar.output, JSON.stringify(sume.sends()), ...files].join();
    for (const secret of secrets) assert(!everything.includes(secret.slice(-64)));
  });

  await t.step("none can be made where a caller needs no token at all", async () => {
    await sidecar.start({ ONCE_TOKEN: undefined });
    const { status, json } = await sidecar.call("/tokens", { body: { name: "a", role: "read" } });
    assert.equal(status, 403);
    assert.match(json.error.message, /Set ONCE_TOKEN/);
  });
});
