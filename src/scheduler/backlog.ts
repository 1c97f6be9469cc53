import type { Context } from "../base/context.ts";
import { Wakeup } from "../base/wakeup.ts";
import type { Spend } from "../spend/spend.ts";
import type { LineEntry } from "../submits/lines.ts";
import type { SubmitRepository } from "../submits/repository.ts";
import { isDue, isHandedOver } from "../submits/submit.ts";
import type { RateLimiter } from "./rate_limiter.ts";
import type { Workers } from "./workers.ts";

export interface BacklogDeps {
  records: SubmitRepository;
  limiter: RateLimiter;
  workers: Workers;
  spend: Spend;
}

const PAGE = 256;
const SHARED_POLL_MS = 500;

/** Gives the queued, handed-over submits their turns, one line after another. */
export class Backlog {
  #wakeup: Wakeup;
  #sending = new Set<string>();

  constructor(private readonly context: Context, private readonly deps: BacklogDeps) {
    this.#wakeup = new Wakeup(context.runtime);
    deps.records.onChange((_, after) => {
      if (after.state === "queued" && isHandedOver(after)) this.#wakeup.wake();
    });
    deps.spend.onRoom(this.#wakeup.wake);
    deps.records.store.onReturn(this.#wakeup.wake);
  }

  start(): void {
    this.context.tasks.loop("backlog", () => this.#pass(), this.#wakeup);
  }

  /** Returns the time of the next pass. */
  async #pass(): Promise<number> {
    const { records, spend } = this.deps;
    const { runtime, tasks } = this.context;
    let nextAt = records.store.shared ? runtime.now() + SHARED_POLL_MS : Infinity;
    for await (const head of records.lines.heads()) {
      const underWay = new Set(this.#sending);
      for (const entry of await records.lines.read(head, PAGE)) {
        const dueAt = Math.max(
          isDue(entry, runtime.now()) ? 0 : entry.dueAt,
          spend.blockedUntil(entry.tenant),
        );
        if (dueAt > runtime.now()) {
          nextAt = Math.min(nextAt, dueAt);
          break;
        }
        if (!underWay.has(entry.id)) await this.#send(entry);
        if (tasks.stopping) return Infinity;
      }
    }
    return nextAt;
  }

  async #send({ id, dueAt }: LineEntry): Promise<void> {
    const { limiter, workers } = this.deps;
    const permit = await limiter.acquire("backlog", { until: Infinity, since: dueAt });
    if (!permit) return;
    this.#sending.add(id);
    const { tasks, runtime } = this.context;
    const sent = workers.sendQueued(id, permit).catch(async (error) => {
      await tasks.sleep(runtime.now() + 1000);
      throw error;
    });
    tasks.track("backlog", sent).then(() => {
      this.#sending.delete(id);
      this.#wakeup.wake();
    });
  }
}
