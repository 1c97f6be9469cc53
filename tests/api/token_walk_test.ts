// Every route, tool and dashboard page, with each kind of token.
import pMap from "p-map";
import { assert, type Json, PAID_PATH, Receiver, startRig, until } from "../support/mod.ts";
import { everyPage, everyRoute, everyTool, type Planned } from "./every_call.ts";
import { callTool } from "./mcp_call.ts";

/** Written out again, so that a change to the sidecar's own table must be made here too. */
const KINDS = [
  { role: "read", tenant: "acme", may: ["probe", "read"] },
  { role: "read", may: ["probe", "read", "read_workspace"] },
  { role: "submit", tenant: "acme", may: ["probe", "read", "submit"] },
  { role: "submit", may: ["probe", "read", "read_workspace", "submit"] },
];
/** Everything of the other tenant's, and of nobody's, has this in its name or its prompt. */
const MARK = "zq7";
const OTHER = `globex-${MARK}`;
/** What the other tenant's jobs cost, and its budget. */
const AMOUNTS = ["6543.21", "98765.00"];

Deno.test("no token sees another tenant's or changes more than its role allows", async (t) => {
  await using app = new Receiver();
  app.respond = () => 500;
  await using rig = await startRig({
    env: { ONCE_TOKEN: "the-owners-own-token", ONCE_EVENTS_URL: app.url, ONCE_WAIT: "1s" },
    sume: { jobMs: null, priceUsd: 6543.21 },
  });
  const { sume, sidecar } = rig;
  const owner = async (path: string, options = {}): Promise<Json> => {
    const { status, json, text } = await sidecar.call(path, options);
    assert(status < 300, `${path}: ${text}`);
    return json;
  };

  // The other tenant has a submit in every state, a batch, a budget, a token and undelivered events.
  const body = { model: "video-1.0", prompt: `A secret of ${MARK}` };
  const theirs = (name: string, more = {}, prefer = "wait=10") =>
    owner("/submits", {
      body: {
        key: `${name}-${MARK}`,
        path: PAID_PATH,
        body,
        tenant: OTHER,
        batch: `batch-${MARK}`,
        ...more,
      },
      headers: { prefer },
    });
  const [running, failed, nobodys] = [
    await theirs("running"),
    await theirs("failed"),
    await theirs("nobodys", { tenant: null, batch: null }),
  ].map(({ job }) => job.id);
  sume.finishJob(failed, "failed");
  sume.addFaults(
    { kind: "reset", key: `parked-${MARK}` },
    { kind: "error", code: "invalid_request", key: `parked-${MARK}` },
    { kind: "error", code: "invalid_request", key: `rejected-${MARK}` },
    { kind: "error", code: "internal_error", key: `open-${MARK}`, retryAfter: 3000 },
  );
  for (const name of ["parked", "rejected", "open"]) await theirs(name, {}, "respond-async");
  await sidecar.untilState(`parked-${MARK}`, "parked");
  await sidecar.untilState(`rejected-${MARK}`, "rejected");
  await until(async () => (await sidecar.show(`open-${MARK}`)).sends.length > 0);
  await until(() => new Set(app.received.map(({ json }) => json.event)).size === 3);
  await owner(`/budgets/tenants/${OTHER}`, { method: "PUT", body: { month_usd: AMOUNTS[1] } });
  const theirToken = await owner("/tokens", { body: { name: MARK, role: "read", tenant: OTHER } });
  sume.configure({ priceUsd: 0.4 });

  const tokens = await Promise.all(
    KINDS.map(({ role, tenant }) => owner("/tokens", { body: { name: "Walker", role, tenant } })),
  );
  const jobIds = [running, failed, nobodys];
  const { submits } = await owner("/submits");
  const keys = submits.map(({ key }: Json) => key);
  const eventIds = app.received.map(({ headers }) => headers.get("idempotency-key")!);
  const targets = {
    key: keys,
    job: jobIds,
    tenant: [OTHER, "acme"],
    batch: [`batch-${MARK}`],
    usd: ["10"],
    others: [theirToken.id, eventIds[0]],
    path: [
      PAID_PATH,
      ..."jobs balance open/balance open/catalog open/estimate assets assets/asset_1/complete workspaces/select webhooks/signing-secret webhooks/signing-secret/rotate webhooks/test-deliveries api-keys"
        .split(" ").map((path) => `/v1/${path}`),
      `/v1/jobs?starting_after=${nobodys}`,
      ...["", "/status", "/result", "/events", "/cancel", "/webhook/redeliver"]
        .flatMap((end) => [`/v1/jobs/${running}${end}`, `/v1/format-runs/${running}${end}`]),
      `/v1/jobs/${nobodys}`,
    ],
  };
  const routes = await everyRoute(sidecar, targets);
  // This takes two fields together, and the walk varies one at a time.
  const forced = { key: `running-${MARK}`, attempt: 2, force: true };
  for (const path of ["/submits", "/bulk/submit"]) {
    routes.push({ method: "POST", path, body: forced, needs: "submit" });
  }
  const tools = await everyTool(sidecar, targets, {
    path: PAID_PATH,
    body,
    max_spend_usd: 10,
    timeout_seconds: 0,
  });
  const pages = await everyPage(sidecar);
  assert(routes.length > 500 && tools.length > 50 && pages.some(({ method }) => method === "POST"));

  /** What only the owner may change. */
  const settings = async () => ({
    pauses: (await owner("/pauses")).pauses.map(({ scope }: Json) => scope),
    tokens: await owner("/tokens"),
    budgets: (await owner("/budgets")).budgets.map((budget: Json) => ({ ...budget, use: null })),
    secrets: sume.settings.webhookSecrets,
    accountCalls: sume.sends().filter(({ path }) =>
      /\/v1\/(webhooks|workspaces|api-keys)/.test(path)
    ),
    parked: (await sidecar.show(`parked-${MARK}`)).state,
    attemptsOfRunning: sume.charges(`running-${MARK}:attempt-2`),
    request: (await sidecar.call(`/submits/running-${MARK}/request`)).text,
  });
  const theirSubmits = async () => ({
    submits: await Promise.all(keys.map((key: string) => sidecar.show(key))),
    spend: await owner(`/spend?tenant=${OTHER}`),
    writes:
      sume.sends().filter(({ method, path }) =>
        method !== "GET" && jobIds.some((id) => path.includes(`/${id}`))
      ).length,
  });
  const everything = async () => ({
    submits: await owner("/submits?limit=100"),
    writes: sume.sends().filter(({ method }) => !["GET", "OPTIONS"].includes(method)).length,
  });

  for (const [index, { role, tenant, may }] of KINDS.entries()) {
    await t.step(`role ${role}, for ${tenant ?? "every tenant"}`, async () => {
      const { token } = tokens[index];
      const fixed = () =>
        Promise.all([settings(), tenant && theirSubmits(), role === "read" && everything()]);
      const before = await fixed();
      const assertNothingSeen = (asked: unknown, answer: string) => {
        assert(!answer.includes(token), answer);
        if (!tenant) return;
        // An answer may repeat what its call said.
        const question = JSON.stringify(asked);
        // A batch's name is nobody's secret, and a token that submits has used this one too.
        const batches = role === "read" ? targets.batch : [];
        const leaks = [
          ...keys,
          ...jobIds,
          ...batches,
          ...AMOUNTS,
          OTHER,
          theirToken.id,
          body.prompt,
        ]
          .filter((secret) => answer.includes(secret) && !question.includes(secret));
        assert.deepEqual(leaks, [], `${question} got ${answer.slice(0, 2000)}`);
      };
      const ask = async ({ path, needs: _, ...options }: Planned) => {
        const headers = {
          ...options.headers,
          authorization: `Bearer ${token}`,
          prefer: "wait=0.1",
        };
        const answer = await sidecar.call(path, { ...options, headers });
        assert.notEqual(answer.status, 500, `${options.method} ${path}: ${answer.text}`);
        assertNothingSeen([path, options], JSON.stringify([...answer.headers]) + answer.text);
        return answer;
      };

      await pMap(routes, async (route) => {
        const { status, json } = await ask(route);
        if (may.includes(route.needs!)) return;
        assert.deepEqual([status, json.error.code], [403, "forbidden"], JSON.stringify(route));
      }, { concurrency: 16 });
      await pMap(tools, async ({ name, args }) => {
        assertNothingSeen([name, args], (await callTool(sidecar, name, args, { token })).wire);
      }, { concurrency: 16 });
      for (const page of pages) {
        const { status } = await ask(page);
        if (page.method === "POST") assert.equal(status, 403, page.path);
      }
      assert.deepEqual(await fixed(), before);
    });
  }

  await t.step("a revoked token gets nothing but the probes", async () => {
    const { id, token } = tokens[3];
    await owner(`/tokens/${id}`, { method: "DELETE" });
    const oneOfEach = new Map(
      [...routes, ...pages].map((call) => [call.method + call.path.split("?")[0], call]),
    );
    for (const { path, needs, ...options } of oneOfEach.values()) {
      const { status } = await sidecar.call(path, { ...options, headers: { "x-api-key": token } });
      assert.equal(status, needs === "probe" ? 200 : 401, path);
    }
  });
});
