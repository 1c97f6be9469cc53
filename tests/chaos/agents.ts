import type { Checker } from "./checker.ts";
import type { Client } from "./client.ts";
import type { Call } from "./history.ts";
import { toolCall } from "./mcp.ts";
import { bodyOf, headersOf, type Order } from "./order.ts";
import type { World } from "./world.ts";

/** How long `generate` holds a call. */
const GENERATE_MS = 25_000;

/** What agents and SDKs do. They cannot keep a key, so their repeats are known by their content. */
export class Agents {
  /** The keys that have been made up for each order, one of which a client may use again. */
  #keys = new Map<string, string[]>();

  constructor(
    private readonly world: World,
    private readonly client: Client,
    private readonly checker: Checker,
  ) {}

  /** `order` is either what the agent wants, or one of the submits that this has led to. */
  act(order: Order): void {
    const { random, scenario } = this.world;
    if (!scenario.mcp || order.key === "" || random.chance(0.6)) return this.order(order);
    const jobId = this.checker.historyOf(order)!.live?.jobId;
    if (random.chance(0.5)) {
      return this.#callTool({ order, kind: "withdraw" }, "jobs_cancel", { key: order.key });
    }
    this.#callTool({ order, kind: "read" }, "jobs_wait", {
      ...jobId && random.chance(0.5) ? { job_ids: [jobId] } : { keys: [order.key] },
      timeout_seconds: random.pick([0, 5]),
    });
  }

  order(of: Order): void {
    const { random, scenario } = this.world;
    const byMcp = scenario.mcp && random.chance(0.7);
    const order = { ...of, key: "", take: byMcp && random.chance(0.2) ? 2 : 1 };
    for (let copies = random.pick([1, 1, 1, 2, 3]); copies > 0; copies--) {
      const key = this.#pickKey(order);
      if (byMcp) this.#generate(order, key);
      else this.#byProxy(order, key);
    }
  }

  #pickKey({ name }: Order): string | undefined {
    const { random } = this.world;
    if (random.chance(0.4)) return undefined;
    const used = this.#keys.get(name) ?? [];
    if (used.length > 0 && random.chance(0.3)) return random.pick(used);
    this.#keys.set(name, [...used, `${name}-try-${used.length}`]);
    return `${name}-try-${used.length}`;
  }

  #generate(order: Order, key: string | undefined): void {
    const { path, take, maxSpendUsd = 5 } = order;
    const givenKey = key && (take === 1 ? key : `${key}:take-${take}`);
    this.#callTool({ order, kind: "submit", edit: 0, waitMs: GENERATE_MS, givenKey }, "generate", {
      path,
      body: JSON.parse(bodyOf(order, 0)),
      max_spend_usd: maxSpendUsd,
      idempotency_key: key,
      take: take === 1 ? undefined : take,
    });
  }

  #byProxy(order: Order, givenKey: string | undefined): void {
    const { random, scenario } = this.world;
    const headers = headersOf(order);
    if (givenKey) headers["idempotency-key"] = givenKey;
    this.client.call("POST", `/by-content${order.path}`, {
      about: { order, kind: "submit", edit: 0, waitMs: scenario.waitMs, givenKey },
      headers,
      body: bodyOf(order, 0, random.chance(0.3)),
    });
  }

  #callTool(about: Call, name: string, args: object): void {
    const { headers, body } = toolCall(name, args);
    this.world.journal.count(`tool: ${name}`);
    this.client.call("POST", "/mcp", {
      about: { ...about, isTool: true },
      headers: { ...headers, ...headersOf(about.order) },
      body,
    });
  }
}
