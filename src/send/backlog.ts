import type { Context } from "../base/context.ts";
import { Wakeup } from "../base/wakeup.ts";
import { jobOf } from "../model/charges.ts";
import { isHandedOver, isOpen, isSending, latest, type Submit } from "../model/submit.ts";
import { type QueueName, queueOf } from "../records/indexes.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Holds } from "../rules/holds.ts";
import type { Spend } from "../spend/spend.ts";
import { isProviderError } from "../sume/error_codes.ts";
import type { Permit } from "../sume/traffic.ts";
import type { Capacity } from "./capacity.ts";
import { Queues } from "./queues.ts";
import type { RateLimiter } from "./rate_limiter.ts";
import { WaitReasons } from "./wait_reasons.ts";
import type { Workers } from "./workers.ts";

export interface BacklogDeps {
  records: SubmitRepository;
  limiter: RateLimiter;
  workers: Workers;
  spend: Spend;
  capacity: Capacity;
  holds: Holds;
}

/** This process hears of its own commits. Searches find what others added, or left behind. */
const SEARCH_MS = { shared: 500, alone: 30_000 };
/** A search reads every queue, so with many of them it is made more rarely. */
const SEARCH_MS_FOR_QUEUE = 2;
/** Room at Sume can also come from time passing, or from what another sidecar stores. */
const ROOM_CHECK_MS = { shared: 500, alone: 2500 };
/** A submit whose turn went wrong gets its next one after this long. */
const RETRY_MS = 1000;
/** The trouble may be the store's, so all other turns wait a little too. */
const REST_AFTER_ERROR_MS = 100;

/**
 * Sends the queued, handed-over submits. A send needs three things: a queue whose turn it is
 * (`Queues`), room at Sume (`Capacity`), and a permit (`RateLimiter`).
 */
export class Backlog {
  readonly waits: WaitReasons;
  #wakeup: Wakeup;
  #queues: Queues;
  #underWay = 0;
  #lastSendAt = -Infinity;
  #lastMissed: string | undefined;
  #hadError = false;

  constructor(private readonly context: Context, private readonly deps: BacklogDeps) {
    const { records, holds, limiter, capacity } = deps;
    this.#wakeup = new Wakeup(context.runtime);
    this.#queues = new Queues(
      context.runtime,
      records.queues,
      (queue) => this.waits.whyNot(queue),
      this.#wakeup.wake,
    );
    this.waits = new WaitReasons(context, {
      ...deps,
      queues: this.#queues,
      hasRoom: () => this.#waitForRoomMs() === 0,
    });
    records.onChange((before, after) => {
      this.#noteQueue(after);
      this.#noteModel(before, after);
      this.#noteJob(before, after);
    });
    holds.onLift(() => this.#queues.noteLift());
    limiter.onLift((scope) => {
      if (scope !== "queue_full") return;
      capacity.forget();
      this.#wakeup.wake();
    });
  }

  start(): void {
    const { tasks, runtime } = this.context;
    const searchNow = new Wakeup(runtime);
    this.deps.records.store.onReturn(searchNow.wake);
    tasks.loop("backlog search", () => this.#search(), searchNow);
    tasks.loop("backlog", () => this.#sendWhatCanGo(), this.#wakeup);
    tasks.track("backlog", tasks.sleep(Infinity).then(() => this.#queues.stop()));
  }

  /** Returns the time of the next search. */
  async #search(): Promise<number> {
    const { runtime } = this.context;
    const { store } = this.deps.records;
    await this.#queues.search();
    const restMs = this.#queues.size * SEARCH_MS_FOR_QUEUE;
    return runtime.now() + Math.max(restMs, SEARCH_MS[store.shared ? "shared" : "alone"]);
  }

  /** Starts sends until no more can go, and returns the time at which to look again. */
  async #sendWhatCanGo(): Promise<number> {
    const { runtime, tasks } = this.context;
    const { limiter, capacity, records: { store } } = this.deps;
    while (!tasks.stopping && await this.#queues.next()) {
      const waitMs = this.#waitForRoomMs();
      if (waitMs > 0) {
        const checkMs = ROOM_CHECK_MS[store.shared ? "shared" : "alone"];
        return runtime.now() + Math.ceil(Math.min(waitMs, capacity.look(this.#wakeup), checkMs));
      }
      await this.deps.workers.untilReadyToSend();
      if (this.#hadError) {
        await tasks.sleep(runtime.now() + REST_AFTER_ERROR_MS);
        this.#hadError = false;
      }
      const permit = await limiter.acquire("backlog", { until: Infinity });
      if (permit) await this.#use(permit);
    }
    return Infinity;
  }

  /** The wait for the permit may have been long, so what it is used for is decided afresh. */
  async #use(permit: Permit): Promise<void> {
    const { limiter } = this.deps;
    const queue = await this.#queues.next().catch((error) => {
      limiter.release(permit);
      throw error;
    });
    if (!queue?.isRead || this.#waitForRoomMs() > 0) return limiter.release(permit);
    this.deps.holds.trying(`model ${queue.model}`);
    this.context.tasks.track("backlog", this.#send(queue, this.#queues.take(queue), permit));
  }

  async #send(queue: QueueName, id: string, permit: Permit): Promise<void> {
    const { runtime, tasks, log } = this.context;
    let mustRest = false;
    this.#underWay++;
    this.#lastSendAt = runtime.monotonic();
    try {
      await this.deps.workers.sendQueued(id, permit);
    } catch (error) {
      log.failure("backlog", error);
      mustRest = this.#hadError = true;
    }
    this.#underWay--;
    this.#wakeup.wake();
    if (!this.#queues.isTaken(id)) return;

    // The turn was missed: another sidecar was first, say, or the submit did not fit its budget.
    mustRest ||= id === this.#lastMissed;
    this.#lastMissed = id;
    if (mustRest) await tasks.sleep(runtime.now() + RETRY_MS);
    this.#queues.putBack(queue, id);
  }

  #waitForRoomMs(): number {
    const { capacity, limiter } = this.deps;
    return capacity.waitMs({
      underWay: this.#underWay,
      callersUnderWay: limiter.awaitedSends,
      sinceLastMs: this.context.runtime.monotonic() - this.#lastSendAt,
      isNewcomerNext: this.#queues.isNewcomerNext,
    });
  }

  #noteQueue(submit: Submit): void {
    const attempt = latest(submit);
    if (attempt.state === "queued" && isHandedOver(attempt)) {
      this.#queues.noteEntry(queueOf(submit), submit.id, attempt.due.from + attempt.due.forMs);
    } else this.#queues.noteLeft(submit.id);
  }

  #noteModel(before: Submit | null, after: Submit): void {
    const [was, is] = [before && latest(before), latest(after)];
    if (!was || !isSending(was)) return;
    const { holds, limiter } = this.deps;
    if (is.state === "accepted" && !holds.isEmpty) {
      holds.lift(`model ${queueOf(after).model}`);
    } else if (isOpen(is) && is.failure && is.failures > was.failures) {
      // In an outage every model fails, and the outage's own pause does the waiting.
      const isOutage = limiter.pauses.get("outage") && !isProviderError(is.failure);
      if (!isOutage) holds.failed(`model ${queueOf(after).model}`);
    }
  }

  #noteJob(before: Submit | null, after: Submit): void {
    const { capacity } = this.deps;
    const [was, job] = [before && jobOf(before), jobOf(after)];
    const attempt = latest(after);
    if (!job || (was?.id === job.id && was.status === job.status)) return;
    // A job that was found or recovered has an older place in Sume's queue than its last send.
    const send = attempt.state === "accepted" && attempt.origin === "created" &&
      attempt.sends.at(-1);
    if (send && was?.id !== job.id) {
      const model = attempt.request.model ?? attempt.request.path;
      capacity.queue.add({ id: job.id, statusPath: job.statusPath, model, sentAt: send.at });
    }
    capacity.queue.note(job);
    if (capacity.isLimited) this.#wakeup.wake();
  }
}
