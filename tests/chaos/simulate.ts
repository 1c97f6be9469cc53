import { setImmediate } from "node:timers";
import type { createSidecar } from "../../src/sidecar.ts";
import { Simulator } from "../../src/simulator/simulator.ts";
import { App } from "./app.ts";
import { auditStore, auditWork, unfinished } from "./audit.ts";
import { Backups } from "./backups.ts";
import { auditEntries, auditTotals, type SpendRow } from "./books.ts";
import { Callers } from "./callers.ts";
import { Checker } from "./checker.ts";
import { Client } from "./client.ts";
import { type Disk, modelDisk } from "./disk.ts";
import { Fleet } from "./fleet.ts";
import type { Journal } from "./journal.ts";
import { type Stage, strike } from "./mishaps.ts";
import { Network } from "./network.ts";
import { Operator } from "./operator.ts";
import { type Order, pickOrder, withoutKey } from "./order.ts";
import { World } from "./world.ts";

/** After the last fault and the last of Sume's waits: twice the longest back-off, and a little. */
const SETTLE_MS = 32 * 60_000;
const MAX_STEPS = 3_000_000;

/** Runs one seed: a storm of calls and faults, then a calm in which all work must end. */
export async function simulate(
  seed: number,
  disk: Disk = modelDisk(),
  create?: typeof createSidecar,
): Promise<Journal> {
  const run = new Run(seed, disk, create);
  const { clock, journal } = run.world;
  const onRejection = (event: PromiseRejectionEvent) => {
    event.preventDefault();
    journal.fail("health", `unhandled rejection: ${event.reason?.stack ?? event.reason}`);
  };
  addEventListener("unhandledrejection", onRejection);
  try {
    let over = false;
    clock.atOnce(() => void run.play().then(() => over = true));
    await clock.run(() => {
      run.checker.step();
      if (clock.steps > MAX_STEPS) journal.fail(5, "the run does not end");
      return !over && !journal.violation;
    });
    // Unhandled rejections are reported only at a turn of the real event loop.
    await new Promise((resolve) => setImmediate(resolve));
  } finally {
    removeEventListener("unhandledrejection", onRejection);
    disk.close();
  }
  return journal;
}

class Run implements Stage {
  readonly world: World;
  readonly sume: Simulator;
  readonly checker: Checker;
  readonly app: App;
  readonly network: Network;
  readonly fleet: Fleet;
  readonly callers: Callers;
  readonly backups: Backups;
  #client: Client;
  #operator: Operator;
  #orders: Order[];

  constructor(seed: number, disk: Disk, create?: typeof createSidecar) {
    const world = this.world = new World(seed);
    const { clock, random, scenario } = world;
    this.#orders = Array.from(
      { length: scenario.orders },
      (_, index) => pickOrder(random, index, scenario.crowded),
    ).map((order) => scenario.byContent && random.chance(0.7) ? withoutKey(order) : order);
    const sume = this.sume = new Simulator(scenario.sume, {
      now: () => clock.now,
      random: random.next,
      setTimer: (callback, ms) => clock.after(ms, () => void callback()),
      fetch: (request) => this.#carryWebhook(request),
    });
    const checker = this.checker = new Checker(world, sume, this.#orders);
    this.app = new App(world, sume);
    this.network = new Network(world, sume, this.app, checker);
    this.fleet = new Fleet(world, disk, this.network, checker, create);
    this.backups = new Backups(world, disk, checker);
    this.#client = new Client(world, this.fleet, checker);
    this.#operator = new Operator(world, this.#client, checker);
    this.callers = new Callers(world, sume, this.fleet, this.#client, checker);
    checker.onStored = (order) => {
      if (world.strikes(scenario.raceRate)) this.callers.act(order);
      const isLater = checker.historyOf(order)!.live!.number > 1;
      if (scenario.hidesJobs && isLater && world.strikes(0.2)) this.#operator.interfere();
    };
  }

  async play(): Promise<void> {
    const { world, checker: { histories } } = this;
    const { clock, scenario, journal } = world;
    journal.note(JSON.stringify(scenario));
    journal.count(
      `run: ${scenario.shared ? `${scenario.sidecars} on a shared store` : "embedded"}`,
    );
    for (const machine of this.fleet.machines) this.fleet.start(machine);
    await clock.sleep(1000);
    if (scenario.budgets) await this.#operator.setBudget();
    await this.#storm();
    const reported = await this.#calm();
    if (!reported) return;
    auditWork(world, histories, this.app);
    auditEntries(world, histories, this.sume);
    auditTotals(world, histories, reported);
    auditStore(world);
  }

  async #storm(): Promise<void> {
    const { clock, random, scenario } = this.world;
    const { callers } = this;
    for (const order of scenario.crowded ? this.#orders : []) {
      callers.handOver(order);
      await clock.sleep(10);
    }
    // A gateway's refusals count only while other orders pass between them. Hidden jobs come first.
    const isTurnedAway = scenario.wireFaults.join() === "one order always turned away";
    for (const order of isTurnedAway || scenario.hidesJobs ? this.#orders : []) {
      callers.handOver(order);
      await clock.sleep(1500);
    }
    if (scenario.mishaps.includes("restore") && random.chance(0.5)) this.backups.take();
    let order = this.#orders[0];
    for (let move = 0; move < scenario.moves; move++) {
      const kind = random.next();
      const actsOnAll = !scenario.crowded && (kind < 0.22 || move === 0);
      if (kind < 0.12) await strike(this, random.pick(scenario.mishaps));
      else if (kind < 0.17) this.#operator.act();
      else if (kind < 0.19) this.sume.topUp(1);
      else if (kind > 1 - scenario.bulkRetryRate) this.#operator.retryAll();
      else if (actsOnAll) this.#orders.forEach((each) => callers.act(each));
      else callers.act(order = random.chance(0.5) ? order : random.pick(this.#orders));
      if (scenario.deadJobRate > 0 && random.chance(0.3)) {
        const dead = random.pick(["failed", "failed", "cancelled", "expired"]);
        this.sume.configure({
          jobOutcome: random.chance(scenario.deadJobRate) ? dead : "completed",
        });
      }
      await clock.sleep(random.spread(scenario.longestGapMs));
    }
    // Long enough, at times, for a chain of resends to run out.
    const longestMs = scenario.shared ? 20_000 : 400_000;
    await clock.sleep(random.pick([0, 1, random.next()]) * random.pick([2000, 10_000, longestMs]));
  }

  /**
   * No caller retries here. The operator tops the account up, and undoes only what a person must.
   * Resolves, once all work has ended, with the totals that the sidecar reports.
   */
  async #calm(): Promise<SpendRow[] | void> {
    const { world, checker, fleet } = this;
    const { clock, journal, scenario } = world;
    world.calmSince = clock.now;
    journal.note("the faults stop");
    this.sume.configure({
      apiKeys: [],
      balanceUsd: 2_000_000,
      spendLimitUsd: null,
      maxUnfinishedJobs: null,
      writeBudget: 1_000_000,
      readBudget: 1_000_000,
    });
    // Events are owed whatever the settings, but someone must be able to deliver them.
    for (const process of fleet.processes) {
      if (scenario.events && !process.settings.events) fleet.stop(process);
    }
    let reported: SpendRow[] | undefined;
    let entriesThen = "";
    while (true) {
      const left = this.#client.waiting > 0
        ? "a call has had no answer"
        : clock.now <= Math.max(world.commitsLandBy, this.network.arrivesBy)
        ? "something is still on its way"
        : unfinished(world, checker.histories);
      const entries = JSON.stringify(checker.histories.map(({ record }) => record?.entries));
      if (!left && reported && entries === entriesThen) return reported;
      // A sidecar that starts with a slow clock counts a stored wait, of up to an hour, afresh.
      const waitsEnd = world.calmSince + Math.min(world.clockSpreadMs, 3_600_000);
      if (clock.now > Math.max(waitsEnd, checker.pauses.lastEnd) + SETTLE_MS) {
        for (const line of world.stored.describe()) journal.note(line);
        return journal.fail(5, left ?? "the totals cannot be read");
      }
      entriesThen = entries;
      reported = left ? undefined : await this.#operator.readSpend();
      await clock.sleep(reported ? 100 : 1000);
      if (left) await this.#operator.clearTheWay();
    }
  }

  #carryWebhook(request: Request): Promise<Response> {
    const { clock, random, scenario, journal } = this.world;
    return new Promise((resolve, reject) => {
      const arrive = async (body: string) => {
        const process = this.fleet.pick("webhooks");
        const { url, method, headers } = request;
        const answer = process &&
          await this.fleet.request(
            process,
            "webhooks",
            new Request(url, { method, headers, body }),
          );
        if (!answer) return reject(new TypeError("connection refused"));
        journal.note(`webhook to ${process.name}: ${body.slice(0, 60)} ${answer.status}`);
        journal.count(`webhook: ${JSON.parse(answer.body).status ?? "refused"}`);
        resolve(new Response(null, { status: answer.status }));
      };
      clock.after(random.spread(scenario.wireLatencyMs), async () => {
        arrive(await request.text());
      });
    });
  }
}
