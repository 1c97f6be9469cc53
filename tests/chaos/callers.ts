import type { Simulator } from "../../src/simulator/simulator.ts";
import { Agents } from "./agents.ts";
import type { Checker } from "./checker.ts";
import type { Client } from "./client.ts";
import type { Fleet } from "./fleet.ts";
import type { Call } from "./history.ts";
import { bodyOf, headersOf, keyOfAttempt, type Order } from "./order.ts";
import { SUME_URL } from "./scenario.ts";
import type { World } from "./world.ts";

/** What apps, their queues and the people behind them do about single orders. */
export class Callers {
  /** Each order's submits so far, any of which a queue may deliver again. */
  #delivered = new Map<Order, (() => void)[]>();
  #agents: Agents;

  constructor(
    private readonly world: World,
    private readonly sume: Simulator,
    private readonly fleet: Fleet,
    private readonly client: Client,
    private readonly checker: Checker,
  ) {
    this.#agents = new Agents(world, client, checker);
  }

  /** Does something about an order, most often what its state invites. */
  act(order: Order): void {
    const { random, scenario } = this.world;
    if (order.key === "" && random.chance(0.5)) {
      const submits = this.checker.histories.filter((each) => each.order.name === order.name);
      order = random.pick(submits)?.order ?? order;
    }
    const live = this.checker.historyOf(order)?.live;
    if (order.take && (!live || random.chance(0.5))) return this.#agents.act(order);
    if (!live) return random.chance(0.06) ? this.#goAround(order) : this.#submit(order);
    if (live.state === "parked" && random.chance(scenario.hidesJobs ? 0.8 : 0.4)) {
      return this.#resolve(order);
    }
    const hasNoJobComing = live.state === "rejected" || live.state === "withdrawn";
    if (hasNoJobComing && live.number > 1 && random.chance(0.4)) return this.#redeliver(order);
    const nextAttempt = () => this.#submit(order, live.number + random.pick([1, 1, 1, 1, 0, 2]));
    if (live.settledAt !== null && random.chance(scenario.hidesJobs ? 0.6 : 0.3)) {
      return nextAttempt();
    }
    random.pick([
      ...Array(4).fill(() => this.#submit(order, random.pick([undefined, live.number]))),
      ...Array(2).fill(() => this.#redeliver(order)),
      nextAttempt,
      () => this.#stop(order),
      () => this.#read(order),
      () => random.chance(0.3) ? this.#resolve(order) : this.#list(),
    ])();
  }

  handOver(order: Order): void {
    if (order.take) return this.#agents.order(order);
    this.#byEnvelope({ order, kind: "submit", edit: 0, waitMs: Infinity }, bodyOf(order, 0), [
      "respond-async",
    ]);
  }

  /** Cancels a job through the proxy, which is a free write. */
  cancel(): void {
    const charge = this.world.random.pick(this.sume.charges());
    if (charge) this.client.call("POST", `/v1/jobs/${charge.jobId}/cancel`);
  }

  #submit(order: Order, attempt?: number): void {
    const { random, scenario } = this.world;
    // A person may retry an agent's submit by its key, but only the agent gives its request.
    if (order.take && (attempt ?? 1) === 1) return this.#agents.order(order);
    const edit = random.pick([0, 0, 0, 0, 0, 1, 2]);
    const body = bodyOf(order, edit, random.chance(0.3));
    const seconds = random.pick([undefined, undefined, 0, 1, 3, 20]);
    const prefer = seconds === undefined ? [] : [`wait=${seconds}`];
    const waitMs = seconds === undefined ? scenario.waitMs : seconds * 1000;
    const call: Call = { order, kind: "submit", attempt, edit, waitMs };
    let send = () => this.#byProxy(call, body, prefer);
    if (order.take || random.chance(0.65)) {
      if (random.chance(0.35)) {
        prefer.push("respond-async");
        call.waitMs = Infinity;
      }
      if (attempt && attempt > 1) {
        call.force = random.chance(0.15) || undefined;
        if (order.take || random.chance(0.4)) call.edit = undefined;
      }
      call.reopen =
        random.chance(this.checker.historyOf(order)!.stored.stops.length ? 0.3 : 0.03) ||
        undefined;
      send = () => this.#byEnvelope(call, body, prefer);
    }
    this.#delivered.set(order, [...this.#delivered.get(order) ?? [], send]);
    for (let copies = random.pick([1, 1, 1, 2, 3]); copies > 0; copies--) send();
  }

  /** A queue delivers an old call again, unchanged, whatever has happened since. */
  #redeliver(order: Order): void {
    const { random, journal } = this.world;
    const delivered = this.#delivered.get(order);
    if (!delivered) return this.#submit(order);
    const { record, stops } = this.checker.historyOf(order)!.stored;
    if (stops.length > 0) journal.count("redelivery: after a stop");
    if (record!.live.number > 1) journal.count("redelivery: after a later attempt");
    random.pick([delivered[0], random.pick(delivered)])();
  }

  #byProxy(about: Call, body: string, prefer: string[]): void {
    const { order, attempt } = about;
    const headers = {
      ...headersOf(order),
      "idempotency-key": keyOfAttempt(order, attempt ?? 1),
      prefer: prefer.join(),
    };
    this.client.call("POST", order.path, { about, headers, body });
  }

  #byEnvelope(about: Call, body: string, prefer: string[]): void {
    const { order, attempt, force, reopen, edit } = about;
    const { identity, tenant, batch, maxSpendUsd: max_spend_usd } = order;
    const head = JSON.stringify({
      ...identity,
      tenant,
      batch,
      max_spend_usd,
      attempt,
      force,
      reopen,
    });
    this.client.call("POST", "/submits", {
      about,
      headers: { prefer: prefer.join() },
      body: edit === undefined
        ? head
        : `${head.slice(0, -1)},"path":"${order.path}","body":${body}}`,
    });
  }

  #stop(order: Order): void {
    const verb = this.world.random.pick(["withdraw", "withdraw", "withdraw", "cancel"]);
    this.client.call("POST", `${urlOf(order)}/${verb}`, { about: { order, kind: "withdraw" } });
  }

  #read(order: Order): void {
    const { random } = this.world;
    this.client.call("GET", urlOf(order) + random.pick(["", "?until=finished"]), {
      about: { order, kind: "read" },
      headers: { prefer: `wait=${random.pick([0, 5])}` },
    });
  }

  #list(): void {
    const filters = ["", "?state=parked", "?state=accepted", "?tenant=a", "?job_status=failed"];
    const paths = [...filters.map((filter) => `/submits${filter}`), "/v1/jobs", "/readyz"];
    this.client.call("GET", this.world.random.pick(paths));
  }

  #resolve(order: Order): void {
    const { random } = this.world;
    const attempt = this.checker.historyOf(order)!.live!.number;
    // A careful operator names the newest job under the key; a careless one, any job at all.
    const charge = this.sume.charges(keyOfAttempt(order, attempt)).at(-1) ??
      random.pick(this.sume.charges());
    const [kind, body] = random.pick([
      ["resend", { resend: true }],
      ["abandon", { abandon: true }],
      ...Array(this.world.scenario.hidesJobs ? 3 : 0).fill(["abandon", { abandon: true }]),
      ["adopt", { job_id: charge?.jobId ?? "job_unknown" }],
    ]);
    this.client.call("POST", `${urlOf(order)}/resolve`, {
      about: { order, kind },
      body: JSON.stringify(body),
    });
  }

  /** An app that is not behind the sidecar yet uses the order's key at Sume itself. */
  #goAround(order: Order): void {
    const headers = { authorization: `Bearer ${this.fleet.apiKey}`, "idempotency-key": order.key };
    const body = bodyOf(order, this.world.random.pick([0, 3]));
    this.sume.fetch(new Request(SUME_URL + order.path, { method: "POST", headers, body }));
  }
}

function urlOf({ key }: Order): string {
  return `/submits/${encodeURIComponent(key)}`;
}
