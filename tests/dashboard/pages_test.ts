// What single pages and forms offer, on a store that holds just what each needs.
import { buy, MODELS, setBudget } from "../spend/books.ts";
import { assert, PAID_PATH } from "../support/mod.ts";
import { keysOf, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { hiddenFields, query, words } from "./story.ts";

const OPTIONS = { sume: { models: MODELS } };

const open = async (rig: VirtualRig, path: string) => (await rig.call(path)).text;
const linkIn = (html: string, text: string) =>
  new RegExp(`href="([^"]*)"[^>]*>${text}`).exec(html)?.[1].replaceAll("&amp;", "&");

virtualTest("a new attempt with its price limit cleared has no limit", async (rig) => {
  assert.equal((await buy(rig, "film", { model: "film", max_spend_usd: 1 })).status, 422);
  const path = query("act", { action: "attempt", key: "film", attempt: "1" });
  const body = await open(rig, "/submits/film/request");
  const form = { ...hiddenFields(await open(rig, path)), body, max_spend_usd: "" };
  await rig.call(path, String(new URLSearchParams(form)));
  assert.partialDeepStrictEqual(await rig.ended("film"), { attempt: 2, state: "accepted" });
}, OPTIONS);

virtualTest("the keys that begin alike are listed at once, however old they are", async (rig) => {
  await rig.call("/pauses/manual", undefined, {}, "PUT");
  await rig.handOver(...keysOf("old", 30));
  const newer = keysOf("new", 600).map((key) => JSON.stringify({ key, path: PAID_PATH, body: {} }));
  await rig.call("/bulk/submit", newer.join("\n"));
  const found = await open(rig, query("search", { q: "old-" }));
  assert.match(words(await open(rig, linkIn(found, "List them all")!)), /30 submits .*old-0/);
});

virtualTest("a list offers no action that would read all of it for nothing", async (rig) => {
  await rig.submit("accepted");
  await rig.call("/pauses/manual", undefined, {}, "PUT");
  await rig.handOver("queued");
  const accepted = await open(rig, query("submits", { state: "accepted" }));
  assert.equal(linkIn(accepted, "Withdraw these"), undefined);
  assert.match(linkIn(accepted, "Retry those that failed")!, /job_status=failed/);
  const queued = await open(rig, query("submits", { state: "queued" }));
  assert(linkIn(queued, "Withdraw these"));
  assert.equal(linkIn(queued, "Retry"), undefined);
});

virtualTest("a retry of what people stopped says that it is one", async (rig) => {
  await rig.call("/pauses/manual", undefined, {}, "PUT");
  await rig.handOver("stopped");
  await rig.call("/submits/stopped/withdraw", {});
  const list = await open(rig, query("submits", { state: "withdrawn" }));
  assert.doesNotMatch(list, /that failed/);
  assert.match(words(await open(rig, linkIn(list, "Retry these")!)), /did not fail.*stopped/);
});

virtualTest("finance gets one row for each tenant, and any tenant's budget", async (rig) => {
  await setBudget(rig, "default", { day_usd: 10 });
  await buy(rig, "little", { tenant: "frugal" });
  for (const tenant of keysOf("big", 12)) await buy(rig, tenant, { tenant, model: "film" });

  const spend = await open(rig, "/dashboard/spend");
  const csv = await open(rig, linkIn(spend, "Download every tenant")!);
  assert.match(csv, /^tenant,jobs,.*\r\nfrugal,1,0\.00,0\.40,/s);

  assert.doesNotMatch(await open(rig, "/dashboard/budgets"), /frugal/);
  const found = await open(rig, query("search", { q: "frugal" }));
  const budget = await open(rig, linkIn(found, "Its budget")!);
  assert.match(words(budget), /frugal : \$0\.40 of \$10\.00 used today/);
  assert.doesNotMatch(budget, /big-0/);
}, OPTIONS);

virtualTest(
  "a new attempt shows its price, although other tenants could not afford it",
  async (rig) => {
    await setBudget(rig, "default", { day_usd: 0.01 });
    await setBudget(rig, "tenants/rich", { day_usd: 100 });
    await buy(rig, "film", { tenant: "rich", model: "film", max_spend_usd: 1 });
    const page = await open(rig, query("act", { action: "attempt", key: "film", attempt: "1" }));
    assert.match(words(page), /should cost about \$5\.00/);
  },
  OPTIONS,
);
