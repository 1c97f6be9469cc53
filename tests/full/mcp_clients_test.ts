// The MCP door with the official clients, and the ways in which tool calls have run twice elsewhere.
import { fileURLToPath } from "node:url";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { type Revision, REVISIONS } from "../api/mcp_call.ts";
import { assert, type Json, type Sidecar, startRig, until } from "../support/mod.ts";
import { mustRun } from "./run_program.ts";

const ONCE_TOKEN = "the-owners-own-token";
const TOOLS = [
  "budget",
  "generate",
  "jobs_cancel",
  "jobs_list",
  "jobs_status",
  "jobs_wait",
  "models",
];
const PYTHON_CLIENT = fileURLToPath(new URL("mcp_client.py", import.meta.url));

const order = (prompt: string, more = {}) => ({
  path: "/v1/video-router/generate",
  body: { model: "video-1.0", prompt },
  max_spend_usd: 1,
  ...more,
});

async function tokenFor(sidecar: Sidecar, tenant: string): Promise<string> {
  const body = { name: "An agent", role: "submit", tenant };
  return (await sidecar.call("/tokens", { body })).json.token;
}

async function connect(sidecar: Sidecar, revision: Revision, token: string) {
  const client = new Client({ name: "test", version: "1" }, {
    versionNegotiation: { mode: revision === "2025-11-25" ? "legacy" : { pin: revision } },
  });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(`${sidecar.url}/mcp`), {
      requestInit: { headers: { authorization: `Bearer ${token}` } },
    }),
  );
  assert.equal(client.getNegotiatedProtocolVersion(), revision);
  // From here on the client checks every result against its tool's output schema.
  assert.deepEqual((await client.listTools()).tools.map(({ name }) => name).sort(), TOOLS);
  const attempt = (name: string, args: Json = {}): Promise<Json> =>
    client.callTool({ name, arguments: args });
  return {
    attempt,
    async call(name: string, args: Json = {}): Promise<Json> {
      const result = await attempt(name, args);
      assert(!result.isError, result.content[0].text);
      return result.structuredContent;
    },
    [Symbol.asyncDispose]: () => client.close(),
  };
}

for (const revision of REVISIONS) {
  Deno.test(`the TypeScript client, on ${revision}`, async (t) => {
    await using rig = await startRig({
      env: { ONCE_TOKEN },
      sume: { jobMs: 100 },
      keepPorts: true,
    });
    const { sume, sidecar } = rig;
    const token = await tokenFor(sidecar, "acme");
    await using agent = await connect(sidecar, revision, token);
    const costsOneCharge = (name: string, jobIds: () => Promise<string[]>) =>
      t.step(`${name} costs one charge`, async () => {
        const before = sume.charges().length;
        const seen = new Set(await jobIds());
        assert.deepEqual([...seen], sume.charges().slice(before).map(({ jobId }) => jobId));
        assert.equal(seen.size, 1);
      });
    const generate = async (args: Json, by = agent) => (await by.call("generate", args)).job_id;

    await costsOneCharge("a job from the catalog to its result", async () => {
      const [{ id, path }] = (await agent.call("models")).models;
      const args = { path, body: { model: id, prompt: "A kite" }, max_spend_usd: "0.40" };
      assert.equal((await agent.call("generate", { ...args, dry_run: true })).price_usd, "0.40");
      const jobId = await generate(args);
      const { jobs: [job] } = await agent.call("jobs_wait", { job_ids: [jobId] });
      assert.equal(job.status, "completed");
      assert(job.result.artifacts[0].url);
      assert.equal((await agent.call("jobs_cancel", { job_id: jobId })).outcome, "too_late");
      await agent.call("budget");
      return [
        jobId,
        (await agent.call("jobs_status", { key: job.key })).job_id,
        (await agent.call("jobs_list")).jobs[0].job_id,
      ];
    });

    await costsOneCharge(
      "one call dispatched twice under different ids",
      () => Promise.all([generate(order("twice")), generate(order("twice"))]),
    );

    await costsOneCharge("one call in two sessions on different revisions", async () => {
      await using other = await connect(sidecar, REVISIONS.find((r) => r !== revision)!, token);
      return await Promise.all([generate(order("sessions")), generate(order("sessions"), other)]);
    });

    await costsOneCharge("a repeat with a new key while the first is in flight", async () => {
      sume.addFaults({ kind: "delay", when: "after", ms: 1000, path: order("").path });
      const charged = sume.charges().length;
      const first = generate(order("in flight", { idempotency_key: "first" }));
      await until(() => sume.charges().length > charged);
      return [await generate(order("in flight", { idempotency_key: "second" })), await first];
    });

    await costsOneCharge("one key through both REST and MCP", async () => {
      const { path, body } = order("both");
      const headers = { authorization: `Bearer ${token}` };
      const rest = () => sidecar.submit({ key: "both", path, body }, { headers });
      const { job } = (await rest()).json;
      const viaMcp = await generate(order("both", { idempotency_key: "both" }));
      return [job.id, viaMcp, (await rest()).json.job.id];
    });

    await costsOneCharge("a lost answer, a restart and a repeat", async () => {
      sume.addFaults({ kind: "stall", when: "after", path: order("").path });
      const charged = sume.charges().length;
      const lost = assert.rejects(generate(order("lost", { idempotency_key: "lost-1" })));
      await until(() => sume.charges().length > charged);
      await sidecar.restart();
      await lost;
      return [await generate(order("lost", { idempotency_key: "lost-2" }))];
    });

    await t.step(
      "an agent that rewords its prompt in a loop is stopped by its budget",
      async () => {
        const budget = { method: "PUT", body: { month_usd: "2.00" } };
        assert.equal((await sidecar.call("/budgets/tenants/looper", budget)).status, 200);
        await using looper = await connect(sidecar, revision, await tokenFor(sidecar, "looper"));
        const before = sume.charges().length;
        const results = [];
        for (let turn = 0; turn < 20; turn++) {
          results.push(await looper.attempt("generate", order(`A kite, wording ${turn}`)));
        }
        assert.equal(sume.charges().length - before, 5);
        for (const { isError, content } of results.slice(5)) {
          assert(isError);
          assert.match(content[0].text, /^budget_exceeded: .*\nMoney: Nothing was spent/s);
        }
        assert.equal((await looper.call("budget")).left_usd, "0.00");
      },
    );
  });
}

Deno.test("the Python client pays once, in both revisions", async () => {
  await using rig = await startRig({ env: { ONCE_TOKEN }, sume: { jobMs: 100 } });
  const { sume, sidecar } = rig;
  const token = await tokenFor(sidecar, "acme");
  for (const [index, mode] of ["legacy", "auto"].entries()) {
    const { revision, tools, first, again, waited, refused } = JSON.parse(
      await mustRun(["python3", PYTHON_CLIENT, `${sidecar.url}/mcp`, token, mode]),
    );
    assert.equal(revision, REVISIONS[index]);
    assert.deepEqual(tools.sort(), TOOLS);
    assert.deepEqual(sume.charges().slice(index).map(({ jobId }) => jobId), [first.job_id]);
    assert.deepEqual([again.job_id, first.replayed, again.replayed], [first.job_id, false, true]);
    assert.equal(waited.jobs[0].status, "completed");
    assert.match(refused, /^invalid_request: force is not known/);
  }
});
