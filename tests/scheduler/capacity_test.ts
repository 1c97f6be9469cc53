import type { SettingsInput } from "../../src/simulator/settings.ts";
import { shareWorkspace, type Workspace } from "../bench/rig/shared_workspace.ts";
import { assert, assertOneCharge } from "../support/mod.ts";
import {
  HOUR,
  keysOf,
  MINUTE,
  SECOND,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";
import { allAccepted } from "./all_accepted.ts";

const TWO_PLACES = { sume: { runningPlaces: 2, jobMs: 10 * SECOND } };
/** Jobs end only when the test says so, and Sume asks not to be polled for a long time. */
const HELD_JOBS = { sume: { runningPlaces: 4, pollSeconds: 300 } };

async function handOver(rig: VirtualRig, keys: string[], envelope: object) {
  for (const key of keys) {
    assert.equal((await rig.submit(key, envelope, "respond-async")).status, 202);
  }
}

const withModel = (model: string) => ({ body: { model, prompt: "A kite" } });
const pause = (rig: VirtualRig, method: "PUT" | "DELETE") =>
  rig.call("/pauses/manual", undefined, {}, method);

for (
  const [name, variant] of Object.entries(
    {
      "its limits stated": {},
      "no limits stated": { sume: { generationLimits: false } },
      "answers as slow as its jobs": { sume: { submitMs: 10 * SECOND } },
      "another program at work": { othersShare: 0.25 },
      "three replicas": { replicas: 3 },
      "answers of 10 to 30 s": { sume: { submitMs: [10 * SECOND, 30 * SECOND] } },
      "two places and another program": { places: 2, lengths: 150, othersShare: 0.25 },
    } satisfies Record<string, Partial<Workspace>>,
  )
) {
  Deno.test(`a batch keeps Sume busy and delays nobody much, with ${name}`, async () => {
    const got = await shareWorkspace("sidecar", {
      places: 6,
      jobMs: 10 * SECOND,
      lengths: 20,
      ...variant,
    });
    const isMet = got.turnedAway === 0 && got.callerTime <= 2 && got.orderTime <= 2.5 &&
      got.placesUsed >= 95 && got.refused < 2;
    assert(isMet, JSON.stringify(got));
  });
}

/** The shares of the next `seconds` in which both places are taken, and in which a job is queued. */
async function sampleLoad(rig: VirtualRig, seconds: number) {
  let [full, withQueue] = [0, 0];
  for (let second = 0; second < seconds; second++) {
    await rig.clock.sleep(SECOND);
    const { running, queued } = rig.sume.load();
    if (running === 2) full++;
    if (queued > 0) withQueue++;
  }
  return { full: full / seconds, withQueue: withQueue / seconds };
}

const MINUTE_JOBS: { sume: SettingsInput } = {
  sume: { runningPlaces: 2, jobMs: [55 * SECOND, 65 * SECOND], pollSeconds: 300 },
};

virtualTest("once job lengths are known, Sume's queue is mostly left empty", async (rig) => {
  await rig.handOver(...keysOf("k", 50));
  await rig.clock.sleep(5 * MINUTE);
  const readsBefore = rig.sume.sends({ method: "GET" }).length;
  const { full, withQueue } = await sampleLoad(rig, 600);
  assert(full > 0.95 && withQueue < 0.2, JSON.stringify({ full, withQueue }));
  const reads = rig.sume.sends({ method: "GET" }).length - readsBefore;
  assert(reads < 4 * 600, `${reads} reads`);
}, MINUTE_JOBS);

virtualTest("a job that Sume is slow to take is sent before its place is free", async (rig) => {
  rig.sume.addFaults({ kind: "delay", ms: 15 * SECOND, method: "POST", times: "always" });
  await rig.handOver(...keysOf("k", 50));
  await rig.clock.sleep(5 * MINUTE);
  const { full } = await sampleLoad(rig, 600);
  assert(full > 0.95, `${full}`);
}, MINUTE_JOBS);

virtualTest("jobs that end far sooner than foreseen leave no place empty for long", async (rig) => {
  await rig.handOver(...keysOf("k", 100));
  await rig.clock.sleep(5 * MINUTE);
  rig.sume.configure({ jobMs: 10 * SECOND });
  const { full } = await sampleLoad(rig, 300);
  assert(full > 0.9, `${full}`);
}, MINUTE_JOBS);

virtualTest("a running job that cannot be read gets a successor in Sume's queue", async (rig) => {
  await rig.handOver(...keysOf("k", 50));
  await rig.clock.sleep(5 * MINUTE);
  for (const { jobId } of rig.sume.charges()) rig.sume.finishJob(jobId);
  await rig.clock.sleep(10 * SECOND);
  assert.deepEqual(rig.sume.load(), { running: 2, queued: 0 });
  rig.sume.addFaults({ kind: "error", code: "not_found", path: "/v1/jobs/*" });
  await rig.clock.sleep(3 * SECOND);
  assert.deepEqual(rig.sume.load(), { running: 2, queued: 1 });
}, MINUTE_JOBS);

virtualTest("lone orders join Sume's queue at once, three for each ordinary turn", async (rig) => {
  await handOver(rig, keysOf("row", 20), { tenant: "bulk" });
  await rig.clock.sleep(10 * SECOND);
  rig.sume.finishJob(rig.sume.charges()[0].jobId);
  await rig.clock.sleep(SECOND);
  const before = rig.sume.charges().length;
  for (const key of keysOf("order", 6)) await handOver(rig, [key], { tenant: key });
  await rig.clock.sleep(SECOND);
  assert.deepEqual(rig.sume.charges().slice(before).map(({ key }) => key), keysOf("order", 3));
}, HELD_JOBS);

virtualTest("a submit that only its own back-off holds waits for its turn", async (rig) => {
  rig.sume.addFaults({ kind: "error", code: "provider_capacity_exceeded" });
  await rig.handOver("k");
  await rig.clock.sleep(50);
  assert.equal((await rig.show("k")).waiting_for, "turn");
  assert.match((await rig.call("/metrics")).text, /^once_waiting\{reason="turn"\} 1$/m);
});

virtualTest("tenants take equal turns, as do a tenant's batches, across a restart", async (rig) => {
  await pause(rig, "PUT");
  await handOver(rig, keysOf("a-spring", 20), { tenant: "a", batch: "spring" });
  await handOver(rig, keysOf("a-single", 20), { tenant: "a" });
  await handOver(rig, keysOf("b", 20), { tenant: "b" });
  await handOver(rig, keysOf("nobody", 20), {});
  await rig.restart();
  // A start reads the queues one by one, and only those that it has read can take a turn.
  await rig.clock.sleep(SECOND);
  await pause(rig, "DELETE");
  await rig.ended("b-19");
  const first = rig.sume.charges().slice(0, 24).map(({ key }) => key!);
  for (const [name, share] of Object.entries({ "a-spring": 4, "a-single": 4, b: 8, nobody: 8 })) {
    assert.deepEqual(first.filter((key) => key.startsWith(name)), keysOf(name, share));
  }
}, TWO_PLACES);

virtualTest(
  "the line stays here, where it can be withdrawn, and says why it waits",
  async (rig) => {
    await rig.handOver(...keysOf("k", 30));
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(rig.sume.load(), { running: 4, queued: 1 });
    assert.equal((await rig.show("k-20")).waiting_for, "capacity");
    assert.equal((await rig.show("k-0")).waiting_for, null);
    assert.match((await rig.call("/metrics")).text, /^once_waiting\{reason="capacity"\} 25$/m);

    await pause(rig, "PUT");
    assert.equal((await rig.show("k-20")).waiting_for, "pause");
    assert.match((await rig.call("/metrics")).text, /^once_waiting\{reason="pause"\} 25$/m);
  },
  HELD_JOBS,
);

virtualTest("a job that ends frees its place long before its next poll", async (rig) => {
  await rig.handOver(...keysOf("k", 30));
  await rig.clock.sleep(10 * SECOND);
  for (const { jobId } of rig.sume.charges().slice(0, 4)) rig.sume.finishJob(jobId);
  await rig.clock.sleep(SECOND / 2);
  // The jobs' length is now known, so no spare one is queued behind those that have just started.
  assert.deepEqual(rig.sume.load(), { running: 4, queued: 0 });
}, HELD_JOBS);

virtualTest("long jobs cost few reads, and add little to Sume's queue", async (rig) => {
  await rig.handOver(...keysOf("k", 30));
  await rig.clock.sleep(HOUR);
  assert(rig.sume.load().queued <= 4, `${rig.sume.load().queued} are queued`);
  const reads = rig.sume.sends({ method: "GET" }).length;
  assert(reads < 1.2 * HOUR / SECOND, `${reads} reads`);
}, HELD_JOBS);

virtualTest("a limit that Sume showed once is still known after a restart", async (rig) => {
  const keys = keysOf("k", 60);
  await rig.handOver(...keys);
  await rig.clock.sleep(5 * MINUTE);
  const before = rig.sends().length;
  await rig.restart();
  await rig.handOver(...keysOf("more", 30));
  await allAccepted(rig, [...keys, ...keysOf("more", 30)]);
  assert(rig.sends().slice(before).every(({ answer }) => answer?.status === 202));
}, { sume: { ...TWO_PLACES.sume, generationLimits: false } });

virtualTest("where only unfinished jobs are limited, most of that limit is used", async (rig) => {
  const keys = keysOf("k", 240);
  const startedAt = rig.now;
  await rig.handOver(...keys);
  await allAccepted(rig, keys);
  const fastestMs = keys.length / 24 * 30 * SECOND;
  assert(rig.now - startedAt < 1.5 * fastestMs, `It took ${rig.now - startedAt} ms`);
}, { sume: { maxUnfinishedJobs: 24, jobMs: 30 * SECOND, pollSeconds: 2 } });

virtualTest("where Sume has shown no limit, unfinished jobs slow nothing", async (rig) => {
  const keys = keysOf("k", 300);
  const startedAt = rig.now;
  await rig.handOver(...keys);
  await allAccepted(rig, keys);
  assert(rig.now - startedAt < SECOND);
});

virtualTest("jobs that never end do not stall the backlog", async (rig) => {
  await rig.handOver(...keysOf("stuck", 3));
  await rig.clock.sleep(MINUTE);
  rig.sume.configure({ jobMs: 10 * SECOND });
  const [keys, startedAt] = [keysOf("k", 20), rig.now];
  await rig.handOver(...keys);
  await allAccepted(rig, keys);
  assert(rig.now - startedAt < 200 * SECOND, `It took ${rig.now - startedAt} ms`);
}, HELD_JOBS);

for (const code of ["not_found", "insufficient_scope", "internal_error"] as const) {
  virtualTest(`jobs whose reads all get ${code} do not stall the backlog`, async (rig) => {
    const [keys, startedAt] = [keysOf("k", 20), rig.now];
    rig.sume.addFaults({ kind: "error", code, path: "/v1/jobs/*", times: "always" });
    await rig.handOver(...keys);
    await allAccepted(rig, keys);
    assert(rig.now - startedAt < 30 * MINUTE, `It took ${rig.now - startedAt} ms`);
  }, TWO_PLACES);
}

virtualTest("a steady stream of waiting callers does not starve the backlog", async (rig) => {
  const callers = [];
  for (const key of keysOf("caller", 60)) {
    callers.push(rig.submit(key));
    if (callers.length === 4) await rig.handOver("a", "b", "c");
    await rig.clock.sleep(callers.length < 4 ? 100 : 5 * SECOND);
  }
  for (const key of ["a", "b", "c"]) assertOneCharge(rig.sume, key, await rig.show(key));
  assert((await Promise.all(callers)).every(({ status }) => status === 200));
}, TWO_PLACES);

for (const code of ["provider_capacity_exceeded", "provider_submission_failed"] as const) {
  virtualTest(`a model that answers ${code} is skipped, and is no outage`, async (rig) => {
    const keys = keysOf("k", 1000);
    rig.sume.addFaults({ kind: "error", code, model: "down", times: "always" });
    await handOver(rig, keys, withModel("down"));
    await handOver(rig, ["just-behind"], withModel("up"));
    await rig.clock.sleep(SECOND);
    assertOneCharge(rig.sume, "just-behind", await rig.show("just-behind"));

    await rig.clock.sleep(10 * MINUTE);
    assert.deepEqual(await rig.scopes(), []);
    assert(rig.sends().length < 60, `${rig.sends().length} sends`);
    assert.equal((await rig.show("k-900")).waiting_for, "capacity");

    await handOver(rig, ["healthy"], withModel("up"));
    await rig.clock.sleep(SECOND);
    assertOneCharge(rig.sume, "healthy", await rig.show("healthy"));

    rig.sume.clearFaults();
    const recoveredAt = rig.now;
    await allAccepted(rig, keys);
    assert(rig.now - recoveredAt < MINUTE);
  });
}

virtualTest(
  "a tenant whose budget is spent is skipped, until the budget is raised",
  async (rig) => {
    const budget = (day_usd: string) => rig.call("/budgets/tenants/poor", { day_usd }, {}, "PUT");
    const [poor, rich] = [keysOf("poor", 20), keysOf("rich", 5)];
    await budget("0.80");
    await handOver(rig, poor, { tenant: "poor", ...withModel("any") });
    await handOver(rig, rich, { tenant: "rich" });
    await allAccepted(rig, rich);
    await rig.clock.sleep(MINUTE);
    assert.equal(rig.sume.charges().length, 2 + rich.length);
    assert.equal((await rig.show("poor-19")).waiting_for, "budget");
    assert.match((await rig.call("/metrics")).text, /^once_waiting\{reason="budget"\} 18$/m);

    await budget("100");
    await rig.clock.sleep(SECOND);
    assert.equal(rig.sume.charges().length, poor.length + rich.length);
  },
);

virtualTest("a replica takes over the backlog when the one that fed Sume stops", async (rig) => {
  const rigs = [rig, rig.replica()];
  for (const each of rigs) await each.restart();
  const keys = keysOf("k", 40);
  await rig.handOver(...keys);
  await rig.clock.sleep(MINUTE);
  // Either may lead, so each is stopped in turn.
  for (const each of rigs) {
    await each.stop();
    const before = rig.sume.charges().length;
    await rig.clock.sleep(30 * SECOND);
    assert(rig.sume.charges().length >= before + 4);
    await each.restart();
  }
  await allAccepted(rig, keys);
  await rigs[1].stop();
}, TWO_PLACES);

virtualTest("lifting the pause of a full queue makes the backlog try at once", async (rig) => {
  const keys = keysOf("k", 20);
  await rig.handOver(...keys);
  await rig.clock.sleep(SECOND);
  rig.sume.configure({ maxUnfinishedJobs: 100 });
  await rig.call("/pauses/queue_full", undefined, {}, "DELETE");
  await rig.clock.sleep(SECOND);
  assert.equal(rig.sume.charges().length, keys.length);
}, { sume: { maxUnfinishedJobs: 2 } });

Deno.test("the same load through a plain retry loop leaves other tenants behind the batch", async () => {
  const got = await shareWorkspace("retry loop", { places: 6, jobMs: 10 * SECOND, lengths: 20 });
  assert(got.orderTime > 10 && got.callerTime > 2 && got.refused > 2, JSON.stringify(got));
});
