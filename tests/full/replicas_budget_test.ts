import { setTimeout as sleep } from "node:timers/promises";
import { assertBooksAgree, micros, MODELS, order, ROUTER } from "../spend/books.ts";
import { API_KEY, assert, call, Receiver, type Sidecar, until } from "../support/mod.ts";
import { HAND_OVER, recordCounts, startCluster } from "./replicas_cluster.ts";

const SETTLE_MS = 120_000;

function setBudget(sidecar: Sidecar, name: string, body: object) {
  return sidecar.call(`/budgets/${name}`, { method: "PUT", body });
}

/** Repeats a submit, on one sidecar after another, until it is taken or refused for its budget. */
function insist(sidecars: Sidecar[], first: number, envelope: object, options = {}) {
  let turn = first;
  return until(async () => {
    const answer = await sidecars[turn++ % sidecars.length].submit(envelope, options)
      .catch(() => null);
    const isFinal = answer && (answer.status < 300 || answer.json.error.code === "budget_exceeded");
    assert(isFinal || !answer || answer.json.error.retryable, answer?.text);
    return isFinal && answer;
  }, SETTLE_MS);
}

Deno.test("200 first calls at once on three sidecars, with room for five, make five jobs", async () => {
  await using app = new Receiver();
  await using cluster = await startCluster(3, {
    sume: { models: MODELS, jobMs: null, pollSeconds: 5 },
    env: { ONCE_EVENTS_URL: app.url },
  });
  const { sume, sidecars } = cluster;
  // What the other sidecars spent before there was a budget counts too.
  for (const [index, sidecar] of sidecars.entries()) await sidecar.submit(order(`early-${index}`));
  await setBudget(sidecars[0], "default", { month_usd: "2.00" });
  const burst = async (tenant?: string) => {
    const answers = await Promise.all(Array.from(
      { length: 200 },
      (_, index) => insist(sidecars, index, { ...order(`${tenant}-${index}`), tenant }),
    ));
    return answers.filter(({ status }) => status === 200).length;
  };
  assert.deepEqual([await burst("new"), await burst()], [5, 2]);
  assert.equal(sume.charges().length, 10);
  await assertBooksAgree(sidecars[1], sume);
  await until(() => app.taken.length >= 4);
  await sleep(1000);
  assert.deepEqual(app.taken.map(({ json }) => `${json.event} ${json.budget.tenant}`).sort(), [
    "budget.exhausted new",
    "budget.exhausted null",
    "budget.warning new",
    "budget.warning null",
  ]);
});

Deno.test("three sidecars under SIGKILL fill every budget exactly, and keep true books", async () => {
  await using cluster = await startCluster(3, {
    sume: { models: MODELS, jobMs: 500, captureMs: 300, submitMs: [0, 400], pollSeconds: 1 },
  });
  const { sume, sidecars } = cluster;
  await setBudget(sidecars[0], "default", { month_usd: "20.00" });
  await setBudget(sidecars[1], "workspace", { month_usd: "70.00" });
  const tenants = ["acme", "globex", "initech", "umbrella"];

  let next = 0;
  let isKilling = true;
  const load = Promise.all(Array.from({ length: 8 }, async () => {
    while (isKilling || next < 400) {
      const index = next++;
      const tenant = tenants[index % tenants.length];
      const key = `${tenant}-${index}`;
      if (index % 7 === 0) sume.addFaults({ kind: "reset", when: "after", key });
      await insist(sidecars, index, { ...order(key), tenant }, index % 3 === 0 ? HAND_OVER : {});
      await sleep(150);
    }
  }));
  const killsWithRoomLeft = [];
  for (let round = 0; round < 6; round++) {
    await until(() => sume.charges().length >= 20 * (round + 1), SETTLE_MS);
    if (sume.charges().length < 175) killsWithRoomLeft.push(round);
    await sidecars[round % sidecars.length].restart();
  }
  isKilling = false;
  await load;
  assert(killsWithRoomLeft.length >= 3, "The kills came too late to test anything");
  await until(async () => {
    const [{ held_usd }] = (await sidecars[0].call("/spend")).json.rows;
    return held_usd === "0.00" && !(await recordCounts(sidecars[0])).in_doubt;
  }, SETTLE_MS);

  assert.equal(micros(sume.wallet().chargedUsd), micros("70.00"));
  for (const tenant of tenants) {
    const charges = sume.charges().filter(({ key }) => key!.startsWith(tenant));
    assert(charges.length <= 50, `${tenant} has ${charges.length} charges of $0.40`);
  }
  assert.equal(new Set(sume.charges().map(({ key }) => key)).size, sume.charges().length);
  await assertBooksAgree(sidecars[2], sume);
});

Deno.test("no replica sends before a long unused store has caught up, even one that starts later", async () => {
  await using cluster = await startCluster(2, {
    sume: { models: MODELS, jobMs: null, pollSeconds: 5 },
    env: { ONCE_KEY_WINDOW: "2s", ONCE_WAIT: "1s" },
  });
  const { sume, sidecars: [first, second] } = cluster;
  await insist([first], 0, order("known"));
  await Promise.all([first.kill(), second.kill()]);
  const headers = { "x-api-key": API_KEY, "idempotency-key": "missed" };
  const { job } =
    (await call(sume.url + ROUTER, { body: order("missed").body, headers })).json.data;
  sume.forgetKeys();
  await sleep(2500);

  sume.addFaults({ kind: "error", code: "insufficient_scope", path: "/v1/jobs", times: "always" });
  await first.start();
  // By its own reckoning the store is recent, and the sidecar that knew better is dead.
  await first.kill();
  await second.start({ ONCE_KEY_WINDOW: "12h" });
  await first.start({ ONCE_KEY_WINDOW: "12h" });
  for (const sidecar of [first, second]) {
    assert.equal((await sidecar.submit(order("missed"))).json.error.code, "paused");
  }
  sume.clearFaults();
  for (const turn of [0, 1]) {
    assert.equal((await insist([first, second], turn, order("missed"))).json.job.id, job.id);
    assert.equal((await insist([first, second], turn, order(`fresh-${turn}`))).status, 200);
  }
  assert.equal(sume.charges().length, 4);
});
