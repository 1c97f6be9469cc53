import { setTimeout as sleep } from "node:timers/promises";
import { SimulatorServer } from "../../src/simulator/server.ts";
import { ANSWER_MS, MODELS, type Order } from "./plan.ts";

/** The logical request behind a key. The loop that makes new keys adds a slash and a UUID. */
export function orderKeyOf(key: string | null): string {
  return (key ?? "").split("/")[0];
}

/** Deals out faults by logical request and not by key, so that a new key does not dodge them. */
export class FaultySume extends SimulatorServer {
  readonly #faults: Map<string, Order["faults"]>;

  constructor(orders: Order[]) {
    super({ detailedLedger: false, keyTtlMs: null, models: MODELS, captureMs: 700 });
    this.#faults = new Map(orders.map(({ key, faults }) => [key, [...faults]]));
  }

  override async fetch(request: Request): Promise<Response> {
    const key = request.headers.get("idempotency-key");
    const fault = this.#faults.get(orderKeyOf(key))?.shift();
    if (key && fault) this.addFaults({ ...fault, key });
    const response = await super.fetch(request);
    await sleep(ANSWER_MS);
    return response;
  }
}
