import { parse } from "csv-parse/sync";
import { assert, type Json } from "../support/mod.ts";
import { HOUR, MINUTE, SECOND, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { assertBooksAgree, buy, MODELS, order, setBudget, spent } from "./books.ts";

const OPTIONS = { sume: { models: MODELS }, startAt: Date.parse("2027-01-31T23:00Z") };

/** In January acme has a completed and a failed job. In February three jobs are running. */
async function spendInTwoMonths(rig: VirtualRig): Promise<void> {
  for (const status of ["completed", "failed"] as const) {
    rig.sume.finishJob((await buy(rig, status, { tenant: "acme" })).json.job.id, status);
  }
  await rig.clock.sleep(HOUR);
  await buy(rig, "acme", { tenant: "acme", model: "film" });
  await buy(rig, "globex", { tenant: "globex" });
  await buy(rig, "nobody");
}

virtualTest("spend is grouped and filtered as asked", async (rig) => {
  await spendInTwoMonths(rig);
  const sums = (jobs: number, charged_usd: string, held_usd: string, refunded_usd = "0.00") => (
    { jobs, charged_usd, held_usd, refunded_usd, unpriced: 0 }
  );
  assert.deepEqual(await spent(rig), [sums(5, "0.40", "5.80", "0.40")]);
  assert.deepEqual(await spent(rig, "by=tenant,day"), [
    { tenant: null, day: "2027-02-01", ...sums(1, "0.00", "0.40") },
    { tenant: "acme", day: "2027-01-31", ...sums(2, "0.40", "0.00", "0.40") },
    { tenant: "acme", day: "2027-02-01", ...sums(1, "0.00", "5.00") },
    { tenant: "globex", day: "2027-02-01", ...sums(1, "0.00", "0.40") },
  ]);
  const jobs = async (query: string) => (await spent(rig, query)).map((row) => row.jobs);
  assert.deepEqual(await jobs("by=month"), [2, 3]);
  assert.deepEqual(await jobs("by=month&tenant=acme"), [2, 1]);
  assert.deepEqual(await jobs("from=2027-01-31&to=2027-01-31"), [2]);
  assert.deepEqual(await jobs("from=2027-02-01"), [3]);
  assert.deepEqual(await jobs("by=tenant&to=2027-01-30"), []);
  assert.deepEqual(await jobs("tenant=stranger"), [0]);
  await assertBooksAgree(rig, rig.sume);
}, OPTIONS);

virtualTest("the metrics show the day's money and the fullest budget", async (rig) => {
  await spendInTwoMonths(rig);
  await setBudget(rig, "default", { day_usd: 10 });
  const lines = (await rig.call("/metrics")).text.split("\n");
  assert(lines.includes('once_spend_usd{period="day",state="held"} 5.8'));
  assert(lines.includes('once_spend_usd{period="month",state="charged"} 0'));
  assert(lines.includes('once_budget_used_ratio{budget="default",period="day"} 0.5'));
  assert(!lines.some((line) => line.includes("acme")));
}, OPTIONS);

virtualTest("a tenant's name stays whole, and stays text in a spreadsheet", async (rig) => {
  const names = ["=1+1", "@SUM(A1)", 'a,"b"\nc', "#1", "長".repeat(900), "__proto__", "workspace"];
  for (const [index, tenant] of names.entries()) await buy(rig, `order-${index}`, { tenant });
  assert.deepEqual((await spent(rig, "by=tenant")).map(({ tenant }) => tenant), names.toSorted());
  for (const tenant of names) {
    assert.equal((await spent(rig, `tenant=${encodeURIComponent(tenant)}`))[0].jobs, 1);
  }
  const { text, headers } = await rig.call("/spend?by=tenant&format=csv");
  assert.match(headers.get("content-type")!, /^text\/csv/);
  const rows: Json[] = parse(text, { bom: true, columns: true });
  assert.deepEqual(
    rows.map(({ tenant, held_usd }) => [tenant, held_usd]),
    names.toSorted().map((name) => [name.replace(/^[=@]/, "'$&"), "0.40"]),
  );
}, OPTIONS);

virtualTest("bad input is a 400 that names its field, and changes nothing", async (rig) => {
  const queries = {
    "by=year": "by",
    "from=2027-02-30": "from",
    "to=31/01/2027": "to",
    "from=2027-02-01&to=2027-01-01": "from",
    "format=xlsx": "format",
    "group=tenant": "group",
  };
  for (const [query, field] of Object.entries(queries)) {
    const { status, json } = await rig.call(`/spend?${query}`);
    assert.deepEqual([status, json.error.details.field], [400, field], query);
  }
  const bodies: [string, Json, string][] = [
    ["workspace", { day_usd: -1 }, "day_usd"],
    ["workspace", { day_usd: 5, hour_usd: "five" }, "hour_usd"],
    ["workspace", { month_usd: "0.0000001" }, "month_usd"],
    ["workspace", { day_usd: true }, "day_usd"],
    ["default", { week_usd: 5 }, "week_usd"],
    ["default", { day_usd: null }, "request"],
    ["tenants/%20", { day_usd: 5 }, "tenant"],
    [`tenants/${"x".repeat(1025)}`, { day_usd: 5 }, "tenant"],
  ];
  for (const [name, body, field] of bodies) {
    const { status, json } = await rig.call(`/budgets/${name}`, body, {}, "PUT");
    assert.deepEqual([status, json.error.details.field], [400, field], JSON.stringify(body));
  }
  assert.deepEqual((await rig.call("/budgets")).json.budgets, []);
}, OPTIONS);

virtualTest("a tenant's token sees its own spend and budget, and changes none", async (rig) => {
  await spendInTwoMonths(rig);
  for (const name of ["workspace", "default", "tenants/globex"]) {
    await setBudget(rig, name, { day_usd: 50 });
  }
  await rig.restart({ ONCE_TOKEN: "the-owners-token" });
  const made = { name: "app", role: "submit", tenant: "acme" };
  const { token } = (await rig.call("/tokens", made, { "x-api-key": "the-owners-token" })).json;
  const call = (path: string, body?: Json, method?: string) =>
    rig.call(path, body, { "x-api-key": token }, method);
  assert.deepEqual((await call("/spend")).json.rows.map(({ jobs }: Json) => jobs), [3]);
  assert.deepEqual((await call("/spend?by=tenant")).json.rows.map((r: Json) => r.tenant), ["acme"]);
  assert.equal((await call("/spend?tenant=globex")).status, 403);
  assert.deepEqual(
    (await call("/budgets")).json.budgets.map((
      b: Json,
    ) => [b.budget, b.use.map((u: Json) => u.tenant)]),
    [["default", ["acme"]]],
  );
  assert.equal((await call("/budgets/tenants/acme", { day_usd: 999 }, "PUT")).status, 403);
  assert.equal((await call("/budgets/default", undefined, "DELETE")).status, 403);
}, OPTIONS);

virtualTest(
  "replays, polls, repeated webhooks and a look-up settle one charge once",
  async (rig) => {
    await setBudget(rig, "workspace", { day_usd: 100 });
    const keys = Array.from({ length: 12 }, (_, index) => `raced-${index}`);
    await Promise.all(keys.map(async (key, index) => {
      // The answer is lost and the resend is refused, so only a look-up or a webhook finds the job.
      rig.sume.addFaults({ kind: "reset", when: "after", key });
      if (index % 2) rig.sume.addFaults({ kind: "error", code: "invalid_request", key });
      await Promise.all(Array.from({ length: 8 }, async (_, turn) => {
        await rig.clock.sleep(turn * (100 + 30 * index));
        await Promise.all([buy(rig, key), rig.show(key)]);
      }));
    }));
    await rig.clock.sleep(2 * MINUTE);
    assert.partialDeepStrictEqual(await spent(rig), [{ jobs: 12, charged_usd: "4.80" }]);
    await assertBooksAgree(rig, rig.sume);
  },
  {
    env: { SUME_WEBHOOK_SECRET: "secret" },
    sume: {
      models: MODELS,
      jobMs: SECOND,
      captureMs: 700,
      webhookSecrets: ["secret"],
      webhookUrl: "http://127.0.0.1:4/webhooks/sume",
      webhookCopies: 3,
    },
  },
);

virtualTest(
  "a loop that makes new run or message ids for one request is counted as suspect",
  async (rig) => {
    for (let turn = 0; turn < 150; turn++) {
      const run = { tenant: "acme", order: `order-${turn}`, format: "promo", version: "v1" };
      await rig.call("/submits", { ...order("A run"), key: undefined, run });
      await rig.call("/submits", { ...order("A message"), key: undefined, message: { id: turn } });
    }
    assert.match((await rig.call("/metrics")).text, /^once_suspect_keys_total 298$/m);
  },
  { sume: { models: MODELS, jobMs: SECOND } },
);
