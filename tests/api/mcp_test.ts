import { assert, type Json, startRig, until } from "../support/mod.ts";
import { callTool, REVISIONS, rpc } from "./mcp_call.ts";

const PATH = "/v1/video-router/generate";
const order = (prompt: string, more = {}) => ({
  path: PATH,
  body: { model: "video-1.0", prompt },
  max_spend_usd: 1,
  ...more,
});

for (const revision of REVISIONS) {
  Deno.test(`the MCP tools, on ${revision}`, async (t) => {
    await using rig = await startRig({ sume: { jobMs: null } });
    const { sume, sidecar } = rig;
    const attempt = (name: string, args?: Json, signal?: AbortSignal) =>
      callTool(sidecar, name, args, { revision, signal });
    const call = async (name: string, args?: Json): Promise<Json> => {
      const { isError, text, value } = await attempt(name, args);
      assert(!isError, text);
      assert.deepEqual(JSON.parse(text), value);
      return value;
    };
    const refusal = async (name: string, args?: Json): Promise<string> => {
      const { isError, text } = await attempt(name, args);
      assert(isError, text);
      assert.match(text, /^\w+: .+\nMoney: .+\nNext: .+$/);
      return text;
    };
    const paidSends = () => sume.sends({ paid: true }).length;

    await t.step("say which of them change anything", async () => {
      const { tools } = (await rpc(sidecar, "tools/list", [], { revision })).json.result;
      const changing = tools.filter(({ annotations }: Json) => !annotations.readOnlyHint);
      assert.deepEqual(changing.map(({ name }: Json) => name), ["generate", "jobs_cancel"]);
      const { description: _, ...body } = changing[0].inputSchema.properties.body;
      assert.deepEqual(body, { type: "object", additionalProperties: true });
      for (const tool of tools) assert(tool.description && tool.outputSchema, tool.name);
    });

    await t.step("bad input says what to change, and nothing is sent", async () => {
      const withBody = (body: string) => `{"path":"${PATH}","max_spend_usd":1,"body":${body}}`;
      const cases: [Json, RegExp][] = [
        [order("a", { max_spend_usd: undefined }), /max_spend_usd is required/],
        [order("a", { max_spend_usd: "$1" }), /max_spend_usd must be an amount/],
        [order("a", { max_spend_usd: 0.1 }), /^max_spend_exceeded: .*0\.40/],
        [order("a", { body: '{"prompt": "a"}' }), /body must be the JSON object/],
        [order("a", { body: [] }), /body must be/],
        [order("a", { path: "video" }), /path must be a path under \/v1\//],
        [order("a", { path: "/v1/jobs/job_1/cancel" }), /path .*does not make a job/],
        [order("a", { take: 0 }), /take must be/],
        [order("a", { idempotency_key: "鍵" }), /idempotency_key must be printable ASCII/],
        ...["force", "reopen", "attempt", "tenant"].map((name): [Json, RegExp] => [
          order("a", { [name]: true }),
          new RegExp(`${name} is not known here`),
        ]),
        [withBody('{"seed":12345678901234567891}'), /body\.seed is a number that would be rounded/],
        [withBody('{"a":[0.12345678901234567891]}'), /body\.a\[0\] is a number that would be/],
        [withBody('{"a":1e999}'), /body\.a is a number that would be/],
        [withBody('{"a":1,"a":2}'), /appears twice/],
        [withBody(`${'{"a":'.repeat(200)}1${"}".repeat(200)}`), /nested at most/],
      ];
      for (const [args, expected] of cases) {
        const text = await refusal("generate", args);
        assert.match(text, expected);
        assert.match(text, /Money: Nothing was spent/);
      }
      assert.match(await refusal("jobs_wait"), /job_ids or keys/);
      assert.match(await refusal("jobs_wait", { keys: Array(21).fill("a") }), /at most 20/);
      assert.match(await refusal("jobs_status", { job_id: "job_none" }), /^not_found/);
      assert.match(await refusal("models", { id: "vidoe" }), /The models are video-1\.0/);
      assert.equal(paidSends(), 0);
    });

    await t.step("a dry run gives the price, and stores and sends nothing", async () => {
      const before = await call("jobs_list");
      const { would, price_usd } = await call("generate", order("dry", { dry_run: true }));
      assert.deepEqual([would, price_usd, paidSends()], ["send", "0.40", 0]);
      assert.deepEqual(await call("jobs_list"), before);
    });

    await t.step("a running job is no error, and a wait brings its result and cost", async () => {
      const made = await call("generate", order("kite"));
      assert.deepEqual([made.status, made.cost_usd, made.cost_state], ["running", "0.40", "held"]);
      assert.match(made.next_step, /jobs_wait/);
      const short = await call("jobs_wait", { keys: [made.key], timeout_seconds: 1 });
      assert.deepEqual([short.outcome, short.jobs[0].status], ["wait_slice_expired", "running"]);

      const waiting = call("jobs_wait", { job_ids: [made.job_id] });
      sume.finishJob(made.job_id);
      const { outcome, jobs: [job] } = await waiting;
      assert.deepEqual([outcome, job.status, job.cost_usd], ["finished", "completed", "0.40"]);
      assert(job.result.artifacts[0].url);
      const again = await call("generate", order("kite", { max_spend_usd: 2 }));
      assert.deepEqual([again.job_id, again.replayed, again.result], [
        made.job_id,
        true,
        job.result,
      ]);
      assert.equal(sume.charges().length, 1);
    });

    await t.step("a second take is a second job, and repeating it is not a third", async () => {
      for (const key of [undefined, "kept"]) {
        const before = sume.charges().length;
        const jobIds = [];
        for (const take of [undefined, 2, 2, 1]) {
          jobIds.push(
            (await call("generate", order(`takes ${key}`, { take, idempotency_key: key }))).job_id,
          );
        }
        const [first, second, ...others] = sume.charges().slice(before).map(({ jobId }) => jobId);
        assert.deepEqual([jobIds, others], [[first, second, second, first], []]);
      }
    });

    await t.step("the list has pages, and a canceled job is refunded", async () => {
      const made = await call("generate", order("unwanted"));
      const page = await call("jobs_list", { limit: 2 });
      const rest = await call("jobs_list", { cursor: page.next_cursor });
      assert.deepEqual(
        [...page.jobs, ...rest.jobs].map(({ job_id }) => job_id).filter(Boolean),
        sume.charges().map(({ jobId }) => jobId).reverse(),
      );
      assert.equal((await call("jobs_cancel", { job_id: made.job_id })).outcome, "canceled");
      await until(async () =>
        (await call("jobs_status", { key: made.key })).cost_state === "refunded"
      );
    });

    await t.step(
      "Sume's refusal says that nothing was spent, and doubt says that it may be",
      async () => {
        sume.addFaults({ kind: "error", code: "invalid_request", path: PATH });
        assert.match(
          await refusal("generate", order("refused")),
          /^invalid_request.*\nMoney: Nothing/,
        );
        sume.addFaults({ kind: "reset", path: PATH }, {
          kind: "error",
          code: "invalid_request",
          path: PATH,
        });
        assert.match(
          await refusal("generate", order("doubt")),
          /^submit_parked.*\nMoney: .*may have/,
        );
      },
    );

    await t.step("what a person withdrew stays withdrawn", async () => {
      const { path, body } = order("stopped");
      await sidecar.call("/pauses/manual", { method: "PUT" });
      await sidecar.submit({ key: "stopped", path, body }, {
        headers: { prefer: "respond-async" },
      });
      await sidecar.call("/submits/stopped/withdraw", { method: "POST" });
      await sidecar.call("/pauses/manual", { method: "DELETE" });
      const text = await refusal("generate", order("stopped", { idempotency_key: "stopped" }));
      assert.match(text, /^submit_withdrawn/);
      assert.deepEqual(sume.sends({ key: "stopped" }), []);
    });

    await t.step("a hang-up withdraws what has not been sent, and a repeat sends it", async () => {
      sume.addFaults({
        kind: "error",
        code: "rate_limited",
        scope: "write",
        retryAfter: 2,
        key: "left",
      });
      const args = order("left", { idempotency_key: "left" });
      const hangUp = new AbortController();
      const left = assert.rejects(attempt("generate", args, hangUp.signal));
      await until(async () => (await sidecar.show("left")).sends?.length === 1);
      hangUp.abort();
      await left;
      await sidecar.untilState("left", "withdrawn");
      assert.deepEqual(sume.charges("left"), []);
      assert.equal((await call("generate", args)).job_id, sume.charges("left")[0].jobId);
    });

    assert.deepEqual(sidecar.logs.filter(({ level }) => level === "error"), []);
  });
}

Deno.test("/mcp stands behind the guard, and says why it cannot read a message", async () => {
  await using rig = await startRig();
  const { sidecar } = rig;
  const fromPage = await sidecar.call("/mcp", { body: {}, headers: { origin: "https://a.test" } });
  assert.equal(fromPage.status, 403);
  assert.equal((await sidecar.call("/mcp")).status, 405);
  for (
    const [body, expected] of [['{"id": 1,}', /trailing comma/], ["[]", /one JSON object/]] as const
  ) {
    const { status, json } = await sidecar.call("/mcp", { body });
    assert.deepEqual([status, json.jsonrpc], [400, "2.0"]);
    assert.match(json.error.message, expected);
  }
});

Deno.test("headers give an agent a tenant and a cap that it cannot raise", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const as = (tenant: string, usd = "5") => ({
    headers: { "once-tenant": tenant, "once-max-spend-usd": usd },
  });
  const capped = await callTool(sidecar, "generate", order("kite"), as("acme", "0.10"));
  assert.match(capped.text, /^max_spend_exceeded/);
  const { key } = (await callTool(sidecar, "generate", order("kite"), as("acme"))).value;
  assert.equal((await sidecar.show(key)).tenant, "acme");
  assert.match((await callTool(sidecar, "jobs_status", { key }, as("globex"))).text, /^not_found/);
  assert.equal(sume.charges().length, 1);
});

Deno.test("an agent is not told that an abandoned order has no job", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  sume.addFaults({ kind: "error", code: "internal_error", retryable: false, key: "k" });
  await callTool(sidecar, "generate", order("kite", { idempotency_key: "k" }));
  await sidecar.call("/submits/k/resolve", { body: { abandon: true } });
  const { value } = await callTool(sidecar, "jobs_status", { key: "k" });
  assert.deepEqual([value.status, value.cost_state], ["withdrawn", "possible"]);
  assert.match(value.next_step, /Sume may have its job/);
});
