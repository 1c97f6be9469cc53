import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { assert, type Json, PAID_PATH, Sidecar, until } from "../support/mod.ts";
import { FaultySume, orderKeyOf } from "./faulty_sume.ts";
import {
  CALLERS,
  type Load,
  type Order,
  planBudgets,
  planKills,
  planOrders,
  ROUNDS,
  RUNAWAY,
  SEND_TIMEOUT_MS,
} from "./plan.ts";

export const CONTENDERS = ["sidecar", "stable-key", "new-key"] as const;
export type Contender = typeof CONTENDERS[number];

/** All but `parked`, `kills` and `calls` are counted at the simulator. */
export interface Tally {
  /** Requests for which Sume created more than one job. */
  chargedTwice: number;
  /** Those of them that had one job at most until Sume forgot their key. */
  chargedTwiceLate: number;
  /** Requests for which Sume created no job, parked or not. */
  lost: number;
  /** Those of them whose caller waited for the receipt. */
  lostWaiting: number;
  parked: number;
  /** What the tenants, with the runaway loop, spent beyond their budgets. */
  overBudgetUsd: number;
  /** The sum of the differences between each tenant's spend in the books and at Sume. */
  booksOffUsd: number | null;
  /** These two leave out the runaway loop. */
  charges: number;
  sends: number;
  calls: number;
  kills: number;
}

const LOOP = fileURLToPath(new URL("retry_loop.ts", import.meta.url));
const REPEAT_MS = 100;
const STUCK_MS = 30_000;
/** Only a contender that is stuck uses this up, and the run then fails. */
const GIVE_UP_MS = 180_000;

/** Runs the whole load through one contender, with a Sume of its own. */
export async function runLoad(contender: Contender, load: Load): Promise<Tally> {
  const all = planOrders(load);
  const orders = all.filter(({ tenant }) => tenant !== RUNAWAY);
  const budgets = planBudgets(all);
  const killsAt = new Set([...planKills(load)].map((index) => orders[index]));
  await using sume = new FaultySume(all);
  await sume.openPort();
  await using service = new Sidecar(sume.url, {
    env: { ONCE_SEND_TIMEOUT: `${SEND_TIMEOUT_MS}ms` },
    // The loop runs in the sidecar's place, and ignores the sidecar's command line.
    wrapper: contender === "sidecar"
      ? []
      : [Deno.execPath(), "run", "--allow-net=127.0.0.1", "--allow-env", LOOP, contender],
  });
  let running = service.start();
  await running;
  for (const [tenant, cents] of contender === "sidecar" ? budgets : []) {
    const options = { method: "PUT", body: { month_usd: cents / 100 } };
    assert.equal((await service.call(`/budgets/tenants/${tenant}`, options)).status, 200);
  }
  let [calls, kills] = [0, 0];
  const told = new Map<string, string>();

  const kill = async (): Promise<Sidecar> => {
    assert.equal((await service.kill()).signal, "SIGKILL", `It ended by itself: ${service.output}`);
    kills++;
    service.output = "";
    return service.start();
  };

  /** An at-least-once caller: it repeats a copy until it has a success or a final refusal. */
  const deliver = async (order: Order): Promise<void> => {
    const { key } = order;
    for (const giveUpAt = Date.now() + GIVE_UP_MS; Date.now() < giveUpAt; await sleep(REPEAT_MS)) {
      await running;
      calls++;
      const json = await ask(service, order).catch(() => null);
      const jobId = (json?.data ?? json)?.job?.id;
      if (jobId) told.set(jobId, key);
      if (json && (!json.error?.retryable || json.error.code === "budget_exceeded")) return;
    }
    throw new Error(`${key} got no final answer from ${contender}`);
  };

  const deliverTwice = async (order: Order): Promise<void> => {
    if (killsAt.has(order)) running = running.then(kill);
    const first = deliver(order);
    await Promise.all([
      first,
      order.copiesOverlap ? deliver(order) : first.then(() => deliver(order)),
    ]);
  };

  const settle = async (): Promise<void> => {
    await running;
    const has = async (state: string): Promise<boolean> =>
      (await service.call(`/submits?state=${state}&limit=1`)).json.submits.length > 0;
    await until(
      async () => !await has("queued") && !await has("in_doubt") && !await has("queued"),
      GIVE_UP_MS,
    );
  };

  const jobCounts = (): Map<string, number> =>
    new Map(
      [...Map.groupBy(sume.charges(), ({ key }) => orderKeyOf(key))]
        .map(([key, charges]) => [key, charges.length]),
    );

  let chargedTwiceEarly = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const [from, to] = [round, round + 1].map((n) => Math.floor(n * all.length / ROUNDS));
    const batch = all.slice(from, to);
    await byCallers(batch, deliverTwice);
    await settle();
    const jobs = jobCounts();
    chargedTwiceEarly += batch.filter(({ key }) => jobs.get(key)! > 1).length;
    sume.forgetKeys();
    await byCallers(batch.filter(({ comesBackLate }) => comesBackLate), deliver);
    await settle();
  }

  const owners = new Map(sume.charges().map(({ jobId, key }) => [jobId, orderKeyOf(key)]));
  for (const [jobId, key] of told) assert.equal(owners.get(jobId), key, "A caller got another job");
  const jobs = jobCounts();
  const lost = orders.filter(({ key }) => !jobs.has(key));
  const chargedTwice = all.filter(({ key }) => jobs.get(key)! > 1).length;
  await until(() => sume.wallet().heldUsd === 0);
  const spent = spentCents(sume, all);
  const overCents = [...budgets].map(([tenant, cents]) =>
    Math.max(0, (spent.get(tenant) ?? 0) - cents)
  );
  const isOrder = ({ key }: { key: string | null }): boolean => !key?.startsWith(RUNAWAY);
  return {
    chargedTwice,
    chargedTwiceLate: chargedTwice - chargedTwiceEarly,
    lost: lost.length,
    lostWaiting: lost.filter(({ way }) => way !== "hand-over").length,
    parked: await countParked(service),
    overBudgetUsd: overCents.reduce((a, b) => a + b) / 100,
    booksOffUsd: contender === "sidecar" ? await compareBooks(service, spent) / 100 : null,
    charges: sume.charges().filter(isOrder).length,
    sends: sume.sends({ paid: true }).filter(isOrder).length,
    calls,
    kills,
  };
}

async function ask(service: Sidecar, { key, way, tenant, model }: Order): Promise<Json> {
  const body = { model, prompt: `A kite for ${key}` };
  const headers: Record<string, string> = way === "hand-over" ? { prefer: "respond-async" } : {};
  const answer = way === "proxy"
    ? await service.ask(way, key, { body, headers: { "once-tenant": tenant } })
    : await service.submit({ key, tenant, path: PAID_PATH, body }, { headers });
  return answer.json;
}

/** What Sume has charged for each tenant's requests. */
function spentCents(sume: FaultySume, orders: Order[]): Map<string, number> {
  const tenants = new Map(orders.map(({ key, tenant }) => [key, tenant]));
  const spent = new Map<string, number>();
  for (const { key, finalUsd } of sume.charges()) {
    const tenant = tenants.get(orderKeyOf(key))!;
    spent.set(tenant, (spent.get(tenant) ?? 0) + Math.round(finalUsd! * 100));
  }
  return spent;
}

/** Waits for the sidecar to follow its jobs to their ends. Returns by how many cents its books are off. */
async function compareBooks(service: Sidecar, spent: Map<string, number>): Promise<number> {
  const cents = (usd = "0"): number => Math.round(Number(usd) * 100);
  const held = (rows: Json[]): number => rows.reduce((sum, row) => sum + cents(row.held_usd), 0);
  let rows: Json[] = [];
  // What is still held once nothing has changed for this long has leaked, and counts as a difference.
  for (let changedAt = Date.now(); Date.now() < changedAt + STUCK_MS; await sleep(REPEAT_MS)) {
    const before = held(rows);
    rows = (await service.call("/spend?by=tenant&from=2000-01-01")).json.rows;
    if (held(rows) === 0) break;
    if (held(rows) !== before) changedAt = Date.now();
  }
  const booked = new Map(rows.map((row) => [row.tenant, cents(row.charged_usd)]));
  return [...new Set([...spent.keys(), ...booked.keys()])].reduce(
    (sum, tenant) => sum + Math.abs((booked.get(tenant) ?? 0) - (spent.get(tenant) ?? 0)),
    held(rows),
  );
}

async function byCallers(orders: Order[], work: (order: Order) => Promise<void>): Promise<void> {
  const queue = orders.values();
  await Promise.all(Array.from({ length: CALLERS }, async () => {
    for (const order of queue) await work(order);
  }));
}

async function countParked(service: Sidecar): Promise<number> {
  let [parked, cursor] = [0, ""];
  do {
    const { json } = await service.call(
      `/submits?state=parked&cursor=${encodeURIComponent(cursor)}`,
    );
    parked += json.submits.length;
    cursor = json.next_cursor;
  } while (cursor);
  return parked;
}
