import { LRUCache } from "lru-cache";
import type { Runtime } from "../base/runtime.ts";
import { backOffMs } from "../sume/waits.ts";

const FAILURES_TO_SKIP = 3;
const MODELS_REMEMBERED = 1000;

interface Trouble {
  /** Failed sends in a row. Once the model counts as failing, each try counts until one succeeds. */
  failures: number;
  /** When the backlog may next try the model, in monotonic time. */
  retryAt: number;
}

/** Knows which models keep failing, so that the backlog tries each only now and then. */
export class ModelHealth {
  #troubles = new LRUCache<string, Trouble>({ max: MODELS_REMEMBERED });

  constructor(private readonly runtime: Runtime) {}

  get hasTroubles(): boolean {
    return this.#troubles.size > 0;
  }

  /** How long the backlog must leave the model alone. */
  waitMs(model: string): number {
    const retryAt = this.#troubles.peek(model)?.retryAt ?? 0;
    return retryAt === 0 ? 0 : Math.max(0, retryAt - this.runtime.monotonic());
  }

  isFailing(model: string): boolean {
    return (this.#troubles.peek(model)?.failures ?? 0) >= FAILURES_TO_SKIP;
  }

  /** The backlog is about to try the model. If it is failing, the next try must wait. */
  trying(model: string): void {
    const trouble = this.#troubles.get(model);
    if (!trouble || !this.isFailing(model)) return;
    const tries = ++trouble.failures - FAILURES_TO_SKIP;
    trouble.retryAt = this.runtime.monotonic() + backOffMs(tries, this.runtime.random());
  }

  failed(model: string): void {
    if (this.isFailing(model)) return;
    const failures = (this.#troubles.get(model)?.failures ?? 0) + 1;
    this.#troubles.set(model, { failures, retryAt: 0 });
  }

  succeeded(model: string): void {
    this.#troubles.delete(model);
  }
}
