import { assert, type Json } from "../support/mod.ts";
import {
  EVENTS_URL,
  keysOf,
  MINUTE,
  SECOND,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";
import {
  assertBooksAgree,
  assertTotalsMatchEntries,
  budgetEvents,
  buy,
  ESTIMATE,
  handOver,
  MODELS,
  order,
  ROUTER,
  setBudget,
  spent,
} from "./books.ts";

const OPTIONS = { sume: { models: MODELS }, env: { ONCE_EVENTS_URL: EVENTS_URL } };
const withSume = (sume: Json) => ({ ...OPTIONS, sume: { models: MODELS, ...sume } });
const ACME = { tenant: "acme" };

virtualTest(
  "200 first calls at once for a new tenant, with room for five, make five jobs",
  async (rig) => {
    await setBudget(rig, "default", { day_usd: "2.00" });
    const answers = await Promise.all(keysOf("burst", 200).map((key) => buy(rig, key, ACME)));
    const byStatus = Object.groupBy(answers, ({ status }) => status);
    assert.deepEqual([byStatus[200]?.length, byStatus[403]?.length], [5, 195]);
    assert.equal(rig.sends().length, 5);
    assert.deepEqual(await rig.scopes(), []);
    assert.equal((await buy(rig, "other", { tenant: "globex" })).status, 200);
    assert.deepEqual((await budgetEvents(rig)).sort(), ["budget.exhausted", "budget.warning"]);
    await assertBooksAgree(rig, rig.sume);
  },
  OPTIONS,
);

virtualTest(
  "a refusal says which budget, and leaves the key unspent, at both doors",
  async (rig) => {
    await setBudget(rig, "tenants/acme", { day_usd: 0.5 });
    await buy(rig, "first", ACME);
    const headers = { "idempotency-key": "proxied", "once-tenant": "acme" };
    const calls = [
      () => buy(rig, "second", ACME),
      () => rig.call(ROUTER, order("proxied").body, headers),
    ];
    for (const call of calls) {
      const { status, json, headers } = await call();
      assert.equal(status, 403);
      assert.partialDeepStrictEqual(json.error, {
        code: "budget_exceeded",
        retryable: true,
        details: {
          budget: "tenant",
          period: "day",
          limit_usd: "0.50",
          spend_usd: "0.40",
          requested_usd: "0.40",
          resets_at: "2027-01-02T00:00:00.000Z",
        },
      });
      assert(Number(headers.get("retry-after")) > 0);
    }
    await setBudget(rig, "tenants/acme", { day_usd: 1.2 });
    for (const call of calls) assert((await call()).status < 300);
    assert.equal(rig.sume.charges().length, 3);
  },
  OPTIONS,
);

virtualTest(
  "a tenant's own budget replaces the default, and the workspace's covers all",
  async (rig) => {
    await setBudget(rig, "default", { hour_usd: "0.40" });
    await setBudget(rig, "tenants/acme", { month_usd: "0.80" });
    await setBudget(rig, "workspace", { day_usd: "1.60" });
    const outcomes = [];
    const tenants = ["acme", "acme", "acme", undefined, undefined, "globex", "initech"];
    for (const [index, tenant] of tenants.entries()) {
      const { json } = await buy(rig, `order-${index}`, { tenant });
      outcomes.push(json.error?.details.budget ?? json.state);
    }
    assert.deepEqual(
      outcomes,
      ["accepted", "accepted", "tenant", "accepted", "default", "accepted", "workspace"],
    );
    const { budgets } = (await rig.call("/budgets")).json;
    assert.deepEqual(
      budgets.flatMap(({ use }: Json) => use.map((u: Json) => [u.budget, u.tenant, u.spend_usd])),
      [
        ["workspace", null, "1.60"],
        ["default", null, "0.40"],
        ["default", "globex", "0.40"],
        ["tenant", "acme", "0.80"],
      ],
    );
    await rig.call("/budgets/workspace", undefined, {}, "DELETE");
    assert.equal((await buy(rig, "order-6", { tenant: "initech" })).status, 200);
  },
  OPTIONS,
);

virtualTest("tenants that look alike share one budget", async (rig) => {
  await setBudget(rig, `tenants/${encodeURIComponent("cafe\u0301 ")}`, { day_usd: "0.40" });
  assert.equal((await buy(rig, "a", { tenant: "caf\u00e9" })).status, 200);
  assert.equal((await buy(rig, "b", { tenant: " cafe\u0301" })).code, "budget_exceeded");
}, OPTIONS);

virtualTest("a replay is free on a spent budget, and makes no estimate", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: "0.40" });
  await buy(rig, "a");
  await rig.restart();
  const { status, json } = await buy(rig, "a");
  assert.deepEqual([status, json.replayed], [200, true]);
  assert.equal(rig.sume.sends({ path: ESTIMATE }).length, 1);
  assert.equal((await buy(rig, "a", { attempt: 2, force: true })).code, "budget_exceeded");
  assert.equal(rig.sends().length, 1);
}, OPTIONS);

virtualTest(
  "a handed-over submit waits for a higher limit, and holds up no other tenant",
  async (rig) => {
    await setBudget(rig, "tenants/acme", { day_usd: "0.80" });
    for (const key of keysOf("acme", 30)) await handOver(rig, key, ACME);
    await handOver(rig, "globex", { tenant: "globex" });
    await rig.clock.sleep(10 * MINUTE);
    assert.equal((await rig.show("globex")).state, "accepted");
    assert.equal(rig.sends().length, 3);
    const estimates = rig.sume.sends({ path: ESTIMATE }).length;
    await rig.clock.sleep(10 * MINUTE);
    assert.equal(rig.sume.sends({ path: ESTIMATE }).length, estimates);
    assert.match((await rig.call("/metrics")).text, /^once_budget_blocked_tenants 1$/m);

    await setBudget(rig, "tenants/acme", { day_usd: "12.00" });
    await rig.clock.sleep(30 * SECOND);
    assert.equal(rig.sends().length, 31);
    await assertBooksAgree(rig, rig.sume);
  },
  OPTIONS,
);

virtualTest("a refund makes room at once", async (rig) => {
  await setBudget(rig, "workspace", { month_usd: "0.40" });
  const { json } = await buy(rig, "fails");
  await handOver(rig, "waits");
  await rig.clock.sleep(10 * SECOND);
  assert.equal((await rig.show("waits")).state, "queued");
  rig.sume.finishJob(json.job.id, "failed");
  await rig.clock.sleep(MINUTE);
  assert.equal((await rig.show("waits")).state, "accepted");
  await assertBooksAgree(rig, rig.sume);
}, OPTIONS);

virtualTest(
  "a waiting caller's dear request does not hold up the tenant's cheap backlog",
  async (rig) => {
    await setBudget(rig, "tenants/acme", { day_usd: "5.00" });
    await buy(rig, "first", ACME);
    assert.equal((await buy(rig, "dear", { ...ACME, model: "film" })).code, "budget_exceeded");
    await handOver(rig, "cheap", ACME);
    await rig.clock.sleep(5 * SECOND);
    assert.equal((await rig.show("cheap")).state, "accepted");
  },
  OPTIONS,
);

virtualTest(
  "a submit that can never fit is rejected, also if the limit falls while it waits",
  async (rig) => {
    await setBudget(rig, "workspace", { day_usd: "0.50" });
    const { status, json } = await buy(rig, "waiting", { model: "film" });
    assert.deepEqual([status, json.error.code, json.error.retryable], [
      403,
      "budget_exceeded",
      false,
    ]);
    await handOver(rig, "handed", { model: "film" });
    assert.equal((await rig.ended("handed")).error.code, "budget_exceeded");

    await buy(rig, "fits");
    await handOver(rig, "later");
    await rig.clock.sleep(10 * SECOND);
    await setBudget(rig, "workspace", { day_usd: "0.10" });
    assert.equal((await rig.ended("later")).state, "rejected");
    assert.equal(rig.sends().length, 1);
  },
  OPTIONS,
);

virtualTest(
  "a limit lowered below what is spent stops new work, and settles the old",
  async (rig) => {
    await setBudget(rig, "workspace", { day_usd: "100" });
    for (const key of keysOf("early", 5)) await buy(rig, key);
    const { use: [use] } = await setBudget(rig, "workspace", { day_usd: "1.00" });
    assert.deepEqual([use.spend_usd, use.left_usd], ["2.00", "0.00"]);
    assert.equal((await buy(rig, "late")).code, "budget_exceeded");
    for (const { jobId } of rig.sume.charges()) rig.sume.finishJob(jobId);
    await rig.clock.sleep(MINUTE);
    assert.partialDeepStrictEqual(await spent(rig), [{ charged_usd: "2.00", held_usd: "0.00" }]);
    assert.deepEqual((await budgetEvents(rig)).sort(), ["budget.exhausted", "budget.warning"]);
  },
  OPTIONS,
);

virtualTest("a new budget counts what was spent a moment before it", async (rig) => {
  await Promise.all(keysOf("early", 4).map((key) => buy(rig, key, ACME)));
  await setBudget(rig, "default", { hour_usd: "2.00" });
  const answers = await Promise.all(keysOf("late", 4).map((key) => buy(rig, key, ACME)));
  assert.deepEqual(answers.map(({ status }) => status).sort(), [200, 403, 403, 403]);
}, OPTIONS);

virtualTest(
  "a new budget keeps room for the sends that were under way with no price",
  async (rig) => {
    rig.sume.addFaults({ kind: "delay", ms: 10 * SECOND, times: 4 });
    const early = Promise.all(keysOf("early", 4).map((key) => buy(rig, key)));
    await rig.clock.sleep(SECOND);
    const { use: [use] } = await setBudget(rig, "workspace", { day_usd: "2.00" });
    assert.equal(use.unpriced, 4);
    await Promise.all(keysOf("late", 4).map((key) => buy(rig, key)));
    await early;
    assert.equal(rig.sume.wallet().heldUsd, 2);
  },
  OPTIONS,
);

virtualTest(
  "a thousand charges of $0.004 add up exactly, and never pass their budget",
  async (rig) => {
    // Sume holds, and reports, a whole cent for each.
    await setBudget(rig, "workspace", { day_usd: "10.00" });
    for (let round = 0; round < 10; round++) {
      const keys = keysOf(`round-${round}`, 100);
      const answers = await Promise.all(keys.map((key) => buy(rig, key, { model: "icon" })));
      assert(answers.every(({ status }) => status === 200));
    }
    assert.equal((await buy(rig, "one-more", { model: "icon" })).code, "budget_exceeded");
    await rig.clock.sleep(2 * MINUTE);
    assert.partialDeepStrictEqual(await spent(rig), [{ jobs: 1000, charged_usd: "10.00" }]);
    assert(!(await budgetEvents(rig)).includes("budget.exceeded"));
    await assertBooksAgree(rig, rig.sume);
  },
  withSume({ jobMs: SECOND }),
);

virtualTest(
  "what Sume charges past its price is recorded in full and reported once",
  async (rig) => {
    await setBudget(rig, "tenants/acme", { day_usd: "0.80" });
    await Promise.all([buy(rig, "a", ACME), buy(rig, "b", ACME)]);
    await rig.clock.sleep(MINUTE);
    await rig.restart();
    assert.equal((await budgetEvents(rig)).filter((name) => name === "budget.exceeded").length, 1);
    const { json } = rig.events.find(({ json }) => json.event === "budget.exceeded")!;
    assert.partialDeepStrictEqual(json.budget, {
      tenant: "acme",
      period: "day",
      limit_usd: "0.80",
    });
    assert.partialDeepStrictEqual(await spent(rig), [{ charged_usd: "1.20" }]);
    await assertBooksAgree(rig, rig.sume);
  },
  withSume({ jobMs: SECOND, captureMs: 700, captureRatio: 1.5 }),
);

virtualTest("a capture below the hold gives the rest back to the budget", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: "1.00" });
  for (const key of keysOf("half", 5)) await handOver(rig, key);
  await rig.clock.sleep(5 * MINUTE);
  assert.partialDeepStrictEqual(await spent(rig), [{ jobs: 4, charged_usd: "0.80" }]);
}, withSume({ jobMs: SECOND, captureRatio: 0.5 }));

virtualTest(
  "each event comes once across restarts, and again for a limit that was raised",
  async (rig) => {
    await setBudget(rig, "workspace", { day_usd: "2.00" });
    for (const key of keysOf("early", 3)) await buy(rig, key);
    assert.deepEqual(await budgetEvents(rig), []);
    await buy(rig, "fourth");
    assert.deepEqual(await budgetEvents(rig), ["budget.warning"]);
    for (const key of keysOf("late", 3)) {
      await rig.restart();
      await buy(rig, key);
    }
    assert.deepEqual(await budgetEvents(rig), ["budget.warning", "budget.exhausted"]);
    await setBudget(rig, "workspace", { day_usd: "2.80" });
    await buy(rig, "after");
    assert.deepEqual((await budgetEvents(rig)).slice(2), ["budget.warning"]);
  },
  OPTIONS,
);

virtualTest("a send that creates nothing gives its reservation back", async (rig) => {
  await setBudget(rig, "workspace", { hour_usd: "0.40" });
  rig.sume.addFaults(
    { kind: "error", code: "invalid_request", key: "refused" },
    { kind: "error", code: "rate_limited", scope: "write", retryAfter: 120, key: "limited" },
  );
  assert.equal((await buy(rig, "refused")).status, 400);
  assert.equal((await buy(rig, "limited")).status, 429);
  await handOver(rig, "withdrawn");
  await rig.call("/submits/withdrawn/withdraw", undefined, {}, "POST");
  await rig.clock.sleep(3 * MINUTE);
  assert.partialDeepStrictEqual(await spent(rig), [{ jobs: 0, held_usd: "0.00" }]);
  assert.equal((await buy(rig, "fits")).status, 200);
  await assertBooksAgree(rig, rig.sume);
}, OPTIONS);

virtualTest(
  "a reservation in doubt never lapses, and a resend needs one of its own",
  async (rig) => {
    await setBudget(rig, "workspace", { month_usd: "0.40" });
    rig.sume.addFaults(
      { kind: "reset", key: "lost" },
      { kind: "error", code: "invalid_request", key: "lost" },
    );
    await handOver(rig, "lost");
    assert.equal((await rig.ended("lost")).state, "parked");
    await rig.clock.sleep(120 * MINUTE);
    assert.equal((await buy(rig, "next")).code, "budget_exceeded");

    await rig.call("/submits/lost/resolve", { resend: true }, { prefer: "wait=5" });
    await rig.clock.sleep(MINUTE);
    assert.equal(rig.sends("lost").length, 2);
    await setBudget(rig, "workspace", { month_usd: "0.80" });
    assert.equal((await rig.ended("lost")).state, "accepted");
    assert.partialDeepStrictEqual(await spent(rig), [{ jobs: 2, held_usd: "0.80" }]);
    await assertTotalsMatchEntries(rig);
  },
  { ...OPTIONS, env: { ONCE_KEY_WINDOW: "1h" } },
);

for (const kind of ["fails", "unconfirmed"] as const) {
  virtualTest(
    `a commit that reserves and ${kind === "fails" ? kind : `is ${kind}`} leaks nothing`,
    async (rig) => {
      await setBudget(rig, "workspace", { day_usd: "0.40" });
      rig.commitFault = { kind, writing: /"possible"/ };
      await buy(rig, "a");
      assert.equal(rig.commitFault, null);
      await rig.clock.sleep(3 * MINUTE);
      assert.equal((await buy(rig, "a")).status, 200);
      assert.equal((await buy(rig, "b")).code, "budget_exceeded");
      await assertBooksAgree(rig, rig.sume);
    },
    OPTIONS,
  );
}

virtualTest(
  "when the submit that did not fit is withdrawn, a cheaper one behind it goes",
  async (rig) => {
    await setBudget(rig, "tenants/acme", { day_usd: "5.00" });
    await buy(rig, "first", ACME);
    await handOver(rig, "dear", { ...ACME, model: "film" });
    await rig.clock.sleep(5 * SECOND);
    await handOver(rig, "cheap", ACME);
    await rig.call("/submits/dear/withdraw", undefined, {}, "POST");
    await rig.clock.sleep(5 * SECOND);
    assert.equal((await rig.show("cheap")).state, "accepted");
  },
  OPTIONS,
);

virtualTest(
  "a budget's events are kept for the receiver by a sidecar that has none",
  async (rig) => {
    await rig.restart({ ONCE_EVENTS_URL: "" });
    await rig.call("/budgets/workspace", { day_usd: "0.40" }, {}, "PUT");
    await rig.submit("k");
    await rig.clock.sleep(MINUTE);
    await rig.restart({ ONCE_EVENTS_URL: EVENTS_URL });
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(rig.events.map(({ json }) => json.event).sort(), [
      "budget.exhausted",
      "budget.warning",
    ]);
  },
  { env: { ONCE_EVENTS_URL: EVENTS_URL, ONCE_UNPRICED_USD: "0.40" } },
);

virtualTest("one budget's change, and a scrape, read no other tenant's totals", async (rig) => {
  for (const tenant of keysOf("tenant", 20)) await buy(rig, tenant, { tenant });
  await rig.clock.sleep(MINUTE);
  const listed = new Set<unknown>();
  const list = rig.kv.list.bind(rig.kv);
  rig.kv.list = async function* (selector: Deno.KvListSelector, options: Deno.KvListOptions) {
    for await (const entry of list(selector, options)) {
      if (entry.key[0] === "spend" && entry.key[1] === "month") listed.add(entry.key.at(-1));
      yield entry;
    }
  } as Json;

  await setBudget(rig, "workspace", { day_usd: 100 });
  assert.match((await rig.call("/metrics")).text, /ratio\{budget="workspace",period="day"\} 0\.08/);
  // A report reads one row of a month, to learn that the month has any.
  assert(listed.size <= 1, `${listed.size} rows`);

  await setBudget(rig, "default", { day_usd: 100 });
  await rig.clock.sleep(MINUTE);
  listed.clear();
  await setBudget(rig, "tenants/tenant-7", { day_usd: 0.45 });
  assert.deepEqual(await budgetEvents(rig), ["budget.warning"]);
  assert.equal(listed.size, 0);
}, OPTIONS);

/** Tells `story` with a second sidecar, which `fallBehind` keeps from hearing news for a while. */
async function withSlowReplica(
  rig: VirtualRig,
  story: (slow: VirtualRig, fallBehind: () => Promise<void>) => Promise<void>,
) {
  const slow = rig.replica();
  await rig.restart();
  await slow.restart();
  await buy(slow, "warm-up", { model: "icon" });
  await story(slow, async () => {
    slow.listMs = 3 * SECOND;
    await rig.clock.sleep(SECOND / 2);
    slow.listMs = 0;
  }).finally(() => slow.stop());
}

virtualTest(
  "a budget binds a replica that has not heard of it yet",
  (rig) =>
    withSlowReplica(rig, async (slow, fallBehind) => {
      await fallBehind();
      await setBudget(rig, "workspace", { day_usd: 0.5 });
      const answers = await Promise.all(keysOf("k", 5).map((key) => buy(slow, key)));
      assert.equal(answers.filter(({ code }) => code === "budget_exceeded").length, 4);
      assert.equal(rig.sends().length, 2);
    }),
  OPTIONS,
);

virtualTest(
  "a new budget counts the hold that a replica behind it books",
  (rig) =>
    withSlowReplica(rig, async (slow, fallBehind) => {
      slow.connectMs = 1.5 * SECOND;
      const bought = buy(slow, "first", { model: "film" });
      await rig.clock.sleep(SECOND / 10);
      await fallBehind();
      await setBudget(rig, "workspace", { day_usd: 5.2 });
      assert.equal((await bought).json.state, "accepted");
      assert.equal((await buy(rig, "second")).code, "budget_exceeded");
      assert.equal(rig.sends().length, 2);
    }),
  OPTIONS,
);

virtualTest(
  "a replica that is behind rejects nothing for a budget that has been raised",
  (rig) =>
    withSlowReplica(rig, async (slow, fallBehind) => {
      await setBudget(rig, "workspace", { day_usd: 1 });
      await rig.clock.sleep(SECOND);
      await fallBehind();
      await setBudget(rig, "workspace", { day_usd: 10 });
      assert.equal((await buy(slow, "dear", { model: "film" })).json.state, "accepted");
    }),
  OPTIONS,
);
