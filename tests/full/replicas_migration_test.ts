// The migration, against the real code of releases 0.1.0 and 0.2.0.
import { setTimeout as sleep } from "node:timers/promises";
import { FIRST_RELEASE, SECOND_RELEASE, unpackCommit } from "../bench/servers/earlier_version.ts";
import { tempFolder } from "../cli/run_cli.ts";
import {
  assert,
  assertOneCharge,
  type Json,
  Receiver,
  Sidecar,
  type SimulatorServer,
  startSimulator,
  until,
} from "../support/mod.ts";
import { freeze, HAND_OVER, recordCounts, thaw } from "./replicas_cluster.ts";
import { Denokv, KV_TOKEN } from "./replicas_denokv.ts";

const range = (length: number) => Array.from({ length }, (_, index) => index);
const runOf = (tenant: string, order: string) => ({
  tenant,
  order,
  format: "promo",
  version: "v1",
});

/** A simulated Sume, and a way to make sidecars of both releases on one store. */
async function setUp(
  {
    release = FIRST_RELEASE,
    shared = false,
    pollSeconds = 300,
    env = {} as Record<string, string>,
  },
) {
  await using stack = new AsyncDisposableStack();
  const folder = stack.use(tempFolder()).path;
  const main = `${await unpackCommit(folder, release)}/main.ts`;
  const sume = stack.use(await startSimulator({ jobMs: null, pollSeconds, priceUsd: 0.25 }));
  const kv = shared ? (await stack.use(new Denokv()).start()).url : `${folder}/once.db`;
  const running = stack.use(new AsyncDisposableStack());
  const options = { env: { ONCE_KV: kv, DENO_KV_ACCESS_TOKEN: KV_TOKEN, ...env } };
  const owned = stack.move();
  return {
    sume,
    oldSidecar: () => running.use(new Sidecar(sume.url, { ...options, main })),
    newSidecar: () => running.use(new Sidecar(sume.url, options)),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function inParallel(count: number, work: (n: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  await Promise.all(
    range(32).map(async () => {
      while (next < count) await work(next++);
    }),
  );
}

function assertNoKeyChargedTwice(sume: SimulatorServer): void {
  assert.equal(new Set(sume.charges().map(({ key }) => key)).size, sume.charges().length);
}

Deno.test("a store of 0.1.0 keeps its tenants, costs, stops and events", async () => {
  await using app = new Receiver();
  await using rig = await setUp({ pollSeconds: 0.1, env: { ONCE_EVENTS_URL: app.url } });
  const { sume } = rig;
  const old = await rig.oldSidecar().start();
  const jobOf = async (envelope: Json) => (await old.submit(envelope)).json.job.id;
  const heard = () => app.taken.map(({ json }) => `${json.event} ${json.submit.key}`);

  const decomposed = await jobOf({ run: runOf("cafe\u0301", "1 ") });
  const twins = [
    await jobOf({ run: runOf("twin ", "1") }),
    await jobOf({ run: runOf("twin", "1") }),
  ];
  sume.finishJob(await jobOf({ key: "told" }), "failed");
  await until(() => heard().includes("job.failed told"));
  const running = await jobOf({ key: "told", attempt: 2 });
  sume.addFaults({
    key: "mistake",
    kind: "error",
    code: "provider_capacity_exceeded",
    retryAfter: 60,
  });
  await old.submit({ key: "mistake" }, HAND_OVER);
  await until(async () => (await old.show("mistake")).sends.length > 0);
  await old.call("/submits/mistake/withdraw", { method: "POST" });
  await old.terminate();
  // The job of a submit that was taken with events off is owed none.
  await old.start({ ONCE_EVENTS_URL: undefined });
  const silent = await jobOf({ key: "silent" });
  await old.terminate();

  sume.forgetKeys();
  const sidecar = await rig.newSidecar().start();
  const composed = (await sidecar.submit({ run: runOf("café", "1") })).json;
  assert.deepEqual([composed.job.id, composed.tenant], [decomposed, "cafe\u0301"]);
  for (const [index, tenant] of ["twin ", "twin"].entries()) {
    assert.equal((await sidecar.submit({ run: runOf(tenant, "1") })).json.job.id, twins[index]);
  }
  assert.equal((await sidecar.call("/submits?tenant=twin")).json.submits.length, 2);
  assert.equal((await sidecar.submit({ key: "mistake" })).json.error.code, "submit_withdrawn");
  assert.equal(sume.charges().length, 6);

  for (const id of [decomposed, ...twins, running, silent]) sume.finishJob(id);
  const spend = async () => (await sidecar.call("/spend")).json.rows[0];
  await until(async () => Number((await spend()).charged_usd) === 1.25);
  await until(async () => Number((await spend()).refunded_usd) === 0.25);
  assert.deepEqual([(await spend()).jobs, Number((await spend()).held_usd)], [6, 0]);
  await until(() => heard().length >= 5);
  await sleep(500);
  assert.deepEqual(heard().sort(), [
    "job.completed cafe%CC%81:1%20:promo:v1",
    "job.completed told",
    "job.completed twin%20:1:promo:v1",
    "job.completed twin:1:promo:v1",
    "job.failed told",
  ]);
});

Deno.test("a migration that is killed again and again ends with every record once", async () => {
  const RECORDS = 12_000;
  await using rig = await setUp({});
  const { sume } = rig;
  const submit = (sidecar: Sidecar, n: number) =>
    sidecar.submit({ run: runOf(`tenant-${n % 3}`, `${n}`) });
  const old = await rig.oldSidecar().start();
  await inParallel(RECORDS, (n) => submit(old, n));
  await old.terminate();

  const sidecar = rig.newSidecar();
  const starts = () => sidecar.logs.filter(({ msg }) => msg === "upgrading the store to format 3");
  for (const [index, delayMs] of [0, 100, 200].entries()) {
    const starting = sidecar.start().catch(() => {});
    await until(() => starts().length > index);
    await sleep(delayMs);
    await sidecar.kill();
    await starting;
    assert.match((await old.startAndExit()).output, /format 3.*Upgrade/);
  }
  await sidecar.start();
  const left = starts().map(({ records_left }) => records_left);
  assert(left[0] === RECORDS && left[3] > 0 && left[3] < RECORDS, `Not killed midway: ${left}`);

  assert.deepEqual(await recordCounts(sidecar), { accepted: RECORDS });
  const { rows } = (await sidecar.call("/spend?by=tenant")).json;
  assert.deepEqual(
    rows.map(({ jobs, held_usd }: Json) => [jobs, Number(held_usd)]),
    range(3).map(() => [RECORDS / 3, RECORDS / 12]),
  );
  sume.forgetKeys();
  await inParallel(RECORDS, async (n) => assert((await submit(sidecar, n)).json.replayed));
  assert.equal(sume.sends({ paid: true }).length, RECORDS);
});

Deno.test("busy old replicas write nothing once several new ones have started at once", async () => {
  await using rig = await setUp({ shared: true });
  const { sume } = rig;
  const olds = await Promise.all(range(2).map(() => rig.oldSidecar().start()));
  const answered = new Map<string, string>();
  let [next, isLoading] = [0, true];
  const load = Promise.all(
    range(32).map(async (caller) => {
      while (isLoading) {
        const key = `order-${next++}`;
        const { jobId } = await olds[caller % 2].ask("proxy", key);
        if (jobId) answered.set(key, jobId);
        else await sleep(50);
      }
    }),
  );
  // If the test fails, its sidecars go away under this load.
  load.catch(() => {});
  await until(() => answered.size >= 300);

  const replicas = await Promise.all(range(3).map(() => rig.newSidecar().start()));
  const firstRefused = next;
  // Longer than it takes for a writer to be taken for dead, and its row to be deleted.
  await sleep(11_000);
  isLoading = false;
  await load;
  assert(next > firstRefused + 100);
  for (let n = firstRefused; n < next; n++) assert.deepEqual(sume.sends({ key: `order-${n}` }), []);
  for (const old of olds) {
    assert.equal((await old.call("/readyz")).status, 503);
    assert.equal((await old.submit({ key: "late" }, HAND_OVER)).status, 503);
  }
  await olds[0].kill();
  assert.match((await olds[0].startAndExit()).output, /format 3.*Upgrade/);

  // The sends that were under way at the seal are in doubt, and end with the jobs that they made.
  await until(async () => Object.keys(await recordCounts(replicas[0])).join() === "accepted");
  const { accepted } = await recordCounts(replicas[0]);
  assert.equal(accepted, sume.charges().length);
  assert.equal((await replicas[1].call("/spend")).json.rows[0].jobs, accepted);
  sume.forgetKeys();
  const jobs = [...answered];
  await inParallel(jobs.length, async (n) => {
    assert.equal((await replicas[n % 3].ask("proxy", jobs[n][0])).jobId, jobs[n][1]);
  });
  assertNoKeyChargedTwice(sume);
});

Deno.test("an old replica that had been taken for dead, and wakes after the migration, is locked out", async () => {
  await using rig = await setUp({ shared: true });
  const { sume } = rig;
  const [frozen, peer] = await Promise.all(range(2).map(() => rig.oldSidecar().start()));
  await peer.ask("proxy", "old");
  freeze(frozen);
  await sleep(11_000);
  await peer.terminate();
  const sidecar = await rig.newSidecar().start();
  sume.forgetKeys();

  thaw(frozen);
  const taken: string[] = [];
  for (let n = 0; !sidecar.output.includes("locked out"); n++) {
    assert(n < 1000, "It was never locked out");
    await frozen.ask("proxy", "old");
    if ((await frozen.ask("proxy", `stray-${n}`)).jobId) taken.push(`stray-${n}`);
  }
  assert(frozen.output.includes("took over"));
  await until(async () => (await frozen.call("/readyz")).status === 503);
  assert.equal((await frozen.ask("proxy", "late")).code, "store_unavailable");
  for (const key of ["old", ...taken]) {
    assertOneCharge(sume, key, await sidecar.untilState(key, "accepted"));
  }
  assert.equal(sume.sends({ key: "old" }).length, 1);
  assertNoKeyChargedTwice(sume);
});

Deno.test("a replica of 0.2.0 sends nothing once a new one has started, which finishes its sends", async () => {
  await using rig = await setUp({ release: SECOND_RELEASE, shared: true });
  const { sume } = rig;
  const old = await rig.oldSidecar().start();
  const before = (await old.ask("proxy", "before")).jobId;
  // One send has made its job and one has not, and the old replica hears of neither in time.
  sume.addFaults({ key: "made", kind: "hold", when: "after" }, { key: "lost", kind: "stall" });
  const underWay = ["made", "lost"];
  for (const key of underWay) await old.submit({ key }, HAND_OVER);
  await until(() => sume.sends({ paid: true }).length === 3);
  await old.call("/pauses/manual", { method: "PUT" });
  await old.submit({ key: "queued" }, HAND_OVER);

  const sidecar = await rig.newSidecar().start();
  sume.release();
  await sidecar.call("/pauses/manual", { method: "DELETE" });
  for (const key of [...underWay, "queued"]) {
    assertOneCharge(sume, key, await sidecar.untilState(key, "accepted"));
  }
  assert.equal(sume.sends({ key: "queued" }).length, 1);

  // For longer than it takes for a writer to be taken for dead, and its row to be deleted.
  const sent = sume.sends({ paid: true }).length;
  for (const second of range(11)) {
    const answers = await Promise.all([
      old.ask("proxy", `late-${second}`, { headers: { prefer: "wait=1" } }),
      old.submit({ key: `handed-over-${second}` }, HAND_OVER),
      sleep(1000),
    ]);
    for (const answer of answers.slice(0, 2)) assert(answer!.status >= 500, answer!.text);
  }
  assert.equal((await old.call("/readyz")).status, 503);
  assert.equal(sume.sends({ paid: true }).length, sent);

  await old.kill();
  const { code, output } = await old.startAndExit();
  assert.equal(code, 1);
  assert.match(output, /format 3.*Upgrade/);
  sume.forgetKeys();
  assert.equal((await sidecar.ask("proxy", "before")).jobId, before);
  assert.deepEqual(await recordCounts(sidecar), { accepted: 4 });
  assert.equal(sume.charges().length, 4);
});
