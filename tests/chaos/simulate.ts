import { Simulator } from "../../src/simulator/simulator.ts";
import { App } from "./app.ts";
import { auditStore, auditWork, unfinished } from "./audit.ts";
import { Callers } from "./callers.ts";
import { Checker } from "./checker.ts";
import { type Disk, modelDisk } from "./disk.ts";
import { Fleet } from "./fleet.ts";
import type { Journal } from "./journal.ts";
import { Network } from "./network.ts";
import { type Order, pickOrder } from "./order.ts";
import type { Mishap } from "./scenario.ts";
import { World } from "./world.ts";

/** After the last fault and the last of Sume's waits: twice the longest back-off, and a little. */
const SETTLE_MS = 12 * 60_000;
const MAX_STEPS = 3_000_000;

/** Runs one seed: a storm of calls and faults, then a calm in which all work must end. */
export async function simulate(seed: number, disk: Disk = modelDisk()): Promise<Journal> {
  const run = new Run(seed, disk);
  const { clock, journal } = run.world;
  const onRejection = (event: PromiseRejectionEvent) => {
    event.preventDefault();
    journal.fail("health", `unhandled rejection: ${event.reason?.stack ?? event.reason}`);
  };
  addEventListener("unhandledrejection", onRejection);
  try {
    let over = false;
    clock.atOnce(() => void run.play().then(() => over = true));
    while (!over && !journal.violation) {
      await clock.step();
      run.checker.step();
      if (clock.steps > MAX_STEPS) journal.fail(5, "the run does not end");
    }
    // Unhandled rejections are reported only at a turn of the real event loop.
    await new Promise((resolve) => setTimeout(resolve));
  } finally {
    removeEventListener("unhandledrejection", onRejection);
    disk.close();
  }
  return journal;
}

class Run {
  readonly world: World;
  readonly checker: Checker;
  #orders: Order[];
  #sume: Simulator;
  #app: App;
  #network: Network;
  #fleet: Fleet;
  #callers: Callers;

  constructor(seed: number, disk: Disk) {
    const world = this.world = new World(seed);
    const { clock, random, scenario } = world;
    this.#orders = Array.from({ length: scenario.orders }, (_, index) => pickOrder(random, index));
    const sume = this.#sume = new Simulator(scenario.sume, {
      now: () => clock.now,
      random: random.next,
      setTimer: (callback, ms) => clock.after(ms, () => void callback()),
      fetch: (request) => this.#carryWebhook(request),
    });
    this.checker = new Checker(world, sume, this.#orders);
    this.#app = new App(world, sume);
    this.#network = new Network(world, sume, this.#app, this.checker);
    this.#fleet = new Fleet(world, disk, this.#network, this.checker);
    this.#callers = new Callers(world, sume, this.#fleet, this.checker);
    this.checker.onStored = (order) => {
      if (world.strikes(scenario.raceRate)) this.#callers.act(order);
    };
  }

  async play(): Promise<void> {
    const { clock, scenario, journal } = this.world;
    journal.note(JSON.stringify(scenario));
    journal.count(
      `run: ${scenario.shared ? `${scenario.sidecars} on a shared store` : "embedded"}`,
    );
    for (const slot of "ABC".slice(0, scenario.sidecars)) this.#fleet.start(slot);
    await clock.sleep(400);
    await this.#storm();
    await this.#calm();
    auditWork(this.world, this.checker.histories, this.#app);
    auditStore(this.world, this.checker.histories);
  }

  async #storm(): Promise<void> {
    const { clock, random, scenario } = this.world;
    let order = this.#orders[0];
    for (let move = 0; move < scenario.moves; move++) {
      const kind = random.next();
      if (kind < 0.12) await this.#strike(random.pick(scenario.mishaps));
      else if (kind < 0.14) this.#callers.lift(random.pick(["account", "write", "read", "outage"]));
      else if (kind < 0.16) this.#sume.topUp(1);
      else if (kind < 0.19 || move === 0) this.#orders.forEach((each) => this.#callers.act(each));
      else this.#callers.act(order = random.chance(0.5) ? order : random.pick(this.#orders));
      if (scenario.deadJobRate > 0 && random.chance(0.3)) {
        const jobOutcome = random.chance(scenario.deadJobRate) ? "failed" : "completed";
        this.#sume.configure({ jobOutcome });
      }
      await clock.sleep(random.spread(scenario.longestGapMs));
    }
    // Long enough, at times, for a chain of resends to run out.
    const longestMs = scenario.shared ? 20_000 : 400_000;
    await clock.sleep(random.pick([0, 1, random.next()]) * random.pick([2000, 10_000, longestMs]));
  }

  async #strike(mishap: Mishap | undefined): Promise<void> {
    const { clock, random, journal, scenario } = this.world;
    const fleet = this.#fleet;
    const process = random.pick(fleet.processes);
    if (!mishap || !process) return;
    const forMs = random.pick([500, 3000, 6000, 14_000]);
    if (mishap !== "freeze") journal.fault(mishap, `${process.name} ${forMs}`);
    switch (mishap) {
      case "crash":
        return process.kill();
      case "stop":
        return fleet.stop(process);
      case "freeze":
        return process.freeze(forMs);
      case "downtime": {
        const downMs = random.pick([40_000, 400_000, 2 * 3_600_000, 30 * 3_600_000]);
        fleet.downUntil = clock.now + downMs;
        for (const each of fleet.processes) {
          if (random.chance(0.3)) each.freeze(downMs + random.spread(20_000));
          else each.kill();
        }
        return await clock.sleep(downMs);
      }
      case "store away": {
        const fromAll = !scenario.shared || random.chance(0.5);
        if (fromAll) fleet.storeAwayUntil = clock.now + forMs;
        for (const each of fromAll ? fleet.processes : [process]) {
          each.storeAwayUntil = clock.now + forMs;
        }
        return;
      }
      case "Sume down":
        return void (this.#network.sumeDownUntil = clock.now + forMs);
      case "app down":
        return void (this.#app.downUntil = clock.now + forMs);
      case "new Sume key":
        fleet.apiKey = `sume-key-${clock.steps}`;
        this.#sume.configure({ apiKeys: random.chance(0.5) ? [fleet.apiKey] : [] });
        return fleet.stop(process);
      case "cancelled job":
        return this.#callers.cancel();
      case "forgotten keys":
        this.#sume.forgetKeys();
        return this.checker.keysForgotten();
    }
  }

  /** No caller retries here. The operator only refills the account, and lifts its pause. */
  async #calm(): Promise<void> {
    const { world, checker } = this;
    const { clock, journal, stored } = world;
    world.stormy = false;
    journal.note("the faults stop");
    this.#sume.configure({
      apiKeys: [],
      balanceUsd: null,
      spendLimitUsd: null,
      maxUnfinishedJobs: null,
      writeBudget: 1_000_000,
      readBudget: 1_000_000,
    });
    const since = clock.now;
    while (true) {
      await clock.sleep(1000);
      const left = this.#callers.waiting > 0
        ? "a call has had no answer"
        : clock.now <= Math.max(world.commitsLandBy, this.#network.arrivesBy)
        ? "something is still on its way"
        : unfinished(world, checker.histories);
      if (!left) return;
      if (clock.now > Math.max(since, checker.pauses.lastEnd) + SETTLE_MS) {
        return journal.fail(5, left);
      }
      if (stored.get(["pause", "account"]) && stored.under("backlog").length > 0) {
        await this.#callers.lift("account");
      }
    }
  }

  #carryWebhook(request: Request): Promise<Response> {
    const { clock, random, scenario, journal } = this.world;
    return new Promise((resolve, reject) => {
      const arrive = async (body: string) => {
        const process = this.#fleet.pick();
        const { url, method, headers } = request;
        const answer = process &&
          await this.#fleet.request(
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
