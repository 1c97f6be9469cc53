import { assert } from "../support/mod.ts";
import { EVENTS_URL, HOUR, MINUTE, SECOND, virtualTest } from "../support/virtual_rig.ts";
import {
  assertBooksAgree,
  budgetEvents,
  buy,
  handOver,
  MODELS,
  setBudget,
  spent,
} from "./books.ts";

function at(time: string, zone = "UTC", jobMs: number | null = SECOND) {
  return {
    startAt: Date.parse(time),
    longestMs: 100 * HOUR,
    sume: { models: MODELS, jobMs },
    env: { ONCE_TIME_ZONE: zone, ONCE_EVENTS_URL: EVENTS_URL },
  };
}

function assertSentAt(sends: { at: number }[], time: string): void {
  assert.equal(sends.length, 1);
  const lateMs = sends[0].at - Date.parse(time);
  assert(lateMs >= 0 && lateMs < 5 * SECOND, `${lateMs} ms late`);
}

virtualTest("a refund after the month has turned goes to the month of the send", async (rig) => {
  await setBudget(rig, "workspace", { month_usd: "0.40" });
  const { json } = await buy(rig, "january");
  await rig.clock.sleep(2 * MINUTE);
  assert.equal((await buy(rig, "february")).status, 200);
  rig.sume.finishJob(json.job.id, "failed");
  await rig.clock.sleep(5 * MINUTE);
  assert.equal((await buy(rig, "no-room")).code, "budget_exceeded");
  assert.partialDeepStrictEqual(await spent(rig, "by=month"), [
    { month: "2027-01", held_usd: "0.00", refunded_usd: "0.40" },
    { month: "2027-02", held_usd: "0.40", refunded_usd: "0.00" },
  ]);
  await assertBooksAgree(rig, rig.sume);
}, at("2027-01-31T23:59Z", "UTC", null));

virtualTest("the day turns at midnight in the operator's zone", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: "0.40" });
  await buy(rig, "today");
  await handOver(rig, "tomorrow");
  await rig.ended("tomorrow");
  assertSentAt(rig.sends("tomorrow"), "2027-01-01T18:30Z");
  assert.deepEqual((await spent(rig, "by=day")).map(({ day }) => day), [
    "2027-01-01",
    "2027-01-02",
  ]);
  assert.equal((await budgetEvents(rig)).filter((name) => name === "budget.exhausted").length, 2);
}, at("2027-01-01T18:00Z", "Asia/Kolkata"));

virtualTest("a day of 23 hours has one day's budget, and ends on time", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: "0.40" });
  await buy(rig, "today");
  await handOver(rig, "tomorrow");
  await rig.clock.sleep(24 * HOUR);
  assertSentAt(rig.sends("tomorrow"), "2027-03-15T04:00Z");
}, at("2027-03-14T05:00Z", "America/New_York"));

virtualTest("the hour that comes twice has two hours' budgets, in one day", async (rig) => {
  await setBudget(rig, "workspace", { hour_usd: "0.40" });
  await buy(rig, "summer");
  await handOver(rig, "winter");
  await rig.ended("winter");
  assertSentAt(rig.sends("winter"), "2027-11-07T06:00Z");
  assert.partialDeepStrictEqual(await spent(rig, "by=day"), [{ day: "2027-11-07", jobs: 2 }]);
}, at("2027-11-07T05:50Z", "America/New_York"));

virtualTest("a sidecar that was down at midnight starts the new day unaided", async (rig) => {
  await setBudget(rig, "workspace", { day_usd: "0.40" });
  await buy(rig, "today");
  await handOver(rig, "tomorrow");
  await handOver(rig, "the-day-after");
  await rig.clock.sleep(MINUTE);
  await rig.stop();
  await rig.clock.sleep(HOUR);
  await rig.restart();
  await rig.clock.sleep(MINUTE);
  assert.deepEqual((await spent(rig, "by=day")).map(({ jobs }) => jobs), [1, 1]);
}, at("2027-01-01T23:50Z"));

virtualTest("after a change of zone, a charge is settled on the day that it had", async (rig) => {
  const { json } = await buy(rig, "before");
  await rig.restart({ ONCE_TIME_ZONE: "Asia/Tokyo" });
  await buy(rig, "after");
  rig.sume.finishJob(json.job.id);
  await rig.clock.sleep(MINUTE);
  assert.partialDeepStrictEqual(await spent(rig, "by=day"), [
    { day: "2027-01-01", charged_usd: "0.40", held_usd: "0.00" },
    { day: "2027-01-02", charged_usd: "0.00", held_usd: "0.40" },
  ]);
}, at("2027-01-01T20:00Z", "UTC", null));

virtualTest("totals outlive retention, and the rows of old hours are dropped", async (rig) => {
  await rig.restart({ ONCE_RETENTION: "1h" });
  await buy(rig, "old", { tenant: "acme" });
  const hourRows = async () => {
    const rows = Array.fromAsync(rig.kv.list({ prefix: ["spend", "hour"] }));
    return (await rig.clock.during(rows)).length;
  };
  await rig.clock.sleep(MINUTE);
  assert.equal(await hourRows(), 2);
  await rig.clock.sleep(76 * HOUR);
  assert.equal((await rig.show("old")).receipt, null);
  assert.equal(await hourRows(), 0);
  assert.partialDeepStrictEqual(await spent(rig, "tenant=acme"), [{ charged_usd: "0.40" }]);
}, at("2027-01-01T23:00Z"));
