import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { assert, type PaidAnswer, Sidecar, until } from "../support/mod.ts";
import { FaultySume, orderKeyOf } from "./faulty_sume.ts";
import {
  CALLERS,
  type Load,
  type Order,
  planKills,
  planOrder,
  ROUNDS,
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
  charges: number;
  sends: number;
  calls: number;
  kills: number;
}

const LOOP = fileURLToPath(new URL("retry_loop.ts", import.meta.url));
const REPEAT_MS = 100;
/** Only a contender that is stuck uses this up, and the run then fails. */
const GIVE_UP_MS = 180_000;

/** Runs the whole load through one contender, with a Sume of its own. */
export async function runLoad(contender: Contender, load: Load): Promise<Tally> {
  const orders = Array.from({ length: load.requests }, (_, index) => planOrder(load, index));
  const killsAt = new Set([...planKills(load)].map((index) => orders[index]));
  await using sume = new FaultySume(orders);
  await sume.openPort();
  await using service = new Sidecar(sume.url, {
    env: { ONCE_SEND_TIMEOUT: `${SEND_TIMEOUT_MS}ms` },
    // The loop runs in the sidecar's place, and ignores the sidecar's command line.
    wrapper: contender === "sidecar"
      ? []
      : [Deno.execPath(), "run", "--allow-net=127.0.0.1", "--allow-env", LOOP, contender],
  });
  let running = service.start();
  let [calls, kills] = [0, 0];
  const told = new Map<string, string>();

  const kill = async (): Promise<Sidecar> => {
    assert.equal((await service.kill()).signal, "SIGKILL", `It ended by itself: ${service.output}`);
    kills++;
    service.output = "";
    return service.start();
  };

  /** An at-least-once caller: it repeats a copy until it has a success or a final refusal. */
  const deliver = async ({ key, way }: Order): Promise<void> => {
    for (const giveUpAt = Date.now() + GIVE_UP_MS; Date.now() < giveUpAt; await sleep(REPEAT_MS)) {
      await running;
      calls++;
      const options = { body: { prompt: `A kite for ${key}` } };
      const answer: PaidAnswer | null = await (way === "hand-over"
        ? service.ask("submit API", key, { ...options, headers: { prefer: "respond-async" } })
        : service.ask(way, key, options)).catch(() =>
          null
        );
      if (answer?.jobId) told.set(answer.jobId, key);
      if (answer && !answer.json?.error?.retryable) return;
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
    const [from, to] = [round, round + 1].map((n) => Math.floor(n * orders.length / ROUNDS));
    const batch = orders.slice(from, to);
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
  const chargedTwice = orders.filter(({ key }) => jobs.get(key)! > 1).length;
  return {
    chargedTwice,
    chargedTwiceLate: chargedTwice - chargedTwiceEarly,
    lost: lost.length,
    lostWaiting: lost.filter(({ way }) => way !== "hand-over").length,
    parked: await countParked(service),
    charges: sume.charges().length,
    sends: sume.sends({ paid: true }).length,
    calls,
    kills,
  };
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
