import type { SpendRow } from "./books.ts";
import { periods } from "./budget_checker.ts";
import type { Checker } from "./checker.ts";
import type { Client } from "./client.ts";
import { BATCHES, TENANTS } from "./order.ts";
import type { Process } from "./process.ts";
import type { Limits } from "./record.ts";
import type { World } from "./world.ts";

const KEEP_BUDGETS_MS = 20_000;
const BUDGETS = ["workspace", "default", ...TENANTS.map((name) => `tenants/${name}`)];

/** What an operator does to the sidecar as a whole. */
export class Operator {
  constructor(
    private readonly world: World,
    private readonly client: Client,
    private readonly checker: Checker,
  ) {}

  act(): void {
    const { random, scenario } = this.world;
    const lift = () => this.lift(random.pick(["account", "write", "read", "outage", "restored"]));
    random.pick([
      lift,
      lift,
      () => this.#pauseFor(random.pick([500, 5000, 20_000])),
      () => this.#stopAll("withdraw"),
      () => this.#stopAll(random.pick(["withdraw", "erase"])),
      () => this.#reconcile(),
      () => this.retryAll(),
      () => this.client.call("GET", random.pick(["/spend?by=tenant", "/budgets"])),
      ...scenario.budgets ? [() => this.setBudget(), () => this.setBudget()] : [],
    ])();
  }

  /** Holds a later attempt back, or looks for the job of an earlier one. */
  interfere(): void {
    const { random } = this.world;
    if (random.chance(0.6)) this.#reconcile();
    else this.#pauseFor(random.pick([2000, 10_000]));
  }

  async readSpend(): Promise<SpendRow[] | undefined> {
    const path = "/spend?by=tenant,day&from=2027-01-01&to=2027-12-31";
    return (await this.client.call("GET", path))?.json.rows;
  }

  /** Undoes what holds queued work back, and does not end by itself in good time. */
  async clearTheWay(): Promise<void> {
    const { stored, scenario, clock, calmSince } = this.world;
    for (const { scope, status } of stored.pauses) {
      // No balance shows that a key's spend limit has been raised.
      const isUnseen = scope === "account" && status !== 401 &&
        (status !== 402 || scenario.sume.balanceRoutes === "none");
      if (scope === "manual" || scope === "restored" || isUnseen) await this.lift(scope);
    }
    // Until then, what fits its budget has time to go by itself.
    if (clock.now < calmSince + KEEP_BUDGETS_MS) return;
    for (const name of stored.budgets.keys()) await this.changeBudget(name, null);
  }

  async lift(scope: string): Promise<void> {
    const done = this.checker.pauses.lifting(scope);
    let lifter: Process | undefined;
    const answer = await this.client.call("DELETE", `/pauses/${scope}`, {
      onArrival: (process) => {
        if (scope === "restored") this.checker.released(process);
        if (scope === "manual") (lifter = process).unconfirmedLifts++;
      },
    });
    if (lifter && answer && answer.status < 500) lifter.unconfirmedLifts--;
    done(answer?.status === 200);
  }

  setBudget(): Promise<void> {
    const { random } = this.world;
    const limits = { [random.pick(periods())]: random.pick([0.5, 1, 1, 2, 4]) };
    return this.changeBudget(random.pick(["workspace", "default", ...BUDGETS]), limits);
  }

  async changeBudget(name: string, limits: Limits | null): Promise<void> {
    const confirmed = this.checker.budgets.changing(name, limits);
    const fields = Object.entries(limits ?? {}).map(([period, usd]) => [`${period}_usd`, usd]);
    const answer = await this.client.call(limits ? "PUT" : "DELETE", `/budgets/${name}`, {
      body: limits ? JSON.stringify(Object.fromEntries(fields)) : undefined,
    });
    if (answer && answer.status < 300) confirmed();
  }

  async retryAll(): Promise<void> {
    const { random, journal } = this.world;
    const filter = random.pick([{}, {}, { tenant: random.pick(TENANTS) }, { batch: BATCHES[0] }]);
    const attempt = random.pick([2, 2, 2, 3]);
    const outcome = random.pick([{ job_status: "failed" }, { job_status: "failed" }, {
      state: "rejected",
    }]);
    let ended = () => {};
    const answer = await this.client.call("POST", "/bulk/retry", {
      body: JSON.stringify({ ...filter, ...outcome, attempt }),
      onArrival: (process) => ended = this.checker.retrying(filter, attempt, process),
    });
    ended();
    for (const name in answer?.json.counts) {
      if (answer!.json.counts[name] > 0) journal.count(`bulk retry: ${name}`);
    }
  }

  #reconcile(): void {
    const body = JSON.stringify({ adopt: this.world.random.chance(0.5), from: "2027-01-01" });
    this.client.call("POST", "/reconcile", { body });
  }

  async #pauseFor(ms: number): Promise<void> {
    const confirmed = this.checker.pauses.pausing();
    let asked: Process | undefined;
    const answer = await this.client.call("PUT", "/pauses/manual", {
      onArrival: (process) => asked = process,
    });
    if (answer?.status === 200) confirmed(asked!);
    await this.world.clock.sleep(ms);
    await this.lift("manual");
  }

  /** Erasing withdraws what is still queued, too. */
  async #stopAll(verb: "withdraw" | "erase"): Promise<void> {
    const { random } = this.world;
    const filter = random.pick([{ tenant: random.pick(TENANTS) }, { batch: random.pick(BATCHES) }]);
    await this.client.call("POST", `/bulk/${verb}`, {
      body: JSON.stringify(filter),
      onArrival: () => this.checker.bulkStops.asked(filter, verb),
    });
  }
}
