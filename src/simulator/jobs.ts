import type { Agenda } from "./agenda.ts";
import type { Ending, Job } from "./job.ts";
import type { Settings } from "./settings.ts";

/** Where nothing limits the running jobs, each still shows as `queued` for this share of its time. */
const QUEUED_SHARE = 0.2;
const QUEUE_PLACES_PER_RUNNING_PLACE = 5;

/** Every job. They take Sume's running places first in, first out. */
export class Jobs {
  readonly #settings: Settings;
  readonly #agenda: Agenda;
  readonly #onEnd: (job: Job, at: number) => void;
  readonly #byId = new Map<string, { job: Job; position: number }>();
  readonly #listed: Job[] = [];
  /** The jobs that wait for a running place, oldest first. */
  readonly #line = new Set<Job>();
  readonly #waiters = new Map<Job, PromiseWithResolvers<void>>();
  #running = 0;

  constructor(settings: Settings, agenda: Agenda, onEnd: (job: Job, at: number) => void) {
    this.#settings = settings;
    this.#agenda = agenda;
    this.#onEnd = onEnd;
  }

  get running(): number {
    return this.#running;
  }

  get queued(): number {
    return this.#line.size;
  }

  /** Null where nothing limits the running jobs. */
  get places(): { running: number; queue: number } | null {
    const { runningPlaces: running, queuePlaces } = this.#settings;
    if (typeof running !== "number") return null;
    return { running, queue: queuePlaces ?? running * QUEUE_PLACES_PER_RUNNING_PLACE };
  }

  get isFull(): boolean {
    const { places } = this;
    const limit = Math.min(
      this.#settings.maxUnfinishedJobs ?? Infinity,
      places ? places.running + places.queue : Infinity,
    );
    return this.running + this.queued >= limit;
  }

  get(id: string): Job | undefined {
    return this.#byId.get(id)?.job;
  }

  add(job: Job, now: number): void {
    this.#byId.set(job.id, { job, position: this.#listed.length });
    if (job.route === "jobs") this.#listed.push(job);
    this.#line.add(job);
    this.fillPlaces(now);
  }

  /** Starts as many waiting jobs as there are free places. */
  fillPlaces(now: number): void {
    const { places } = this;
    for (const job of this.#line) {
      if (places && this.#running >= places.running) return;
      this.#line.delete(job);
      this.#running++;
      job.charge.startedAt = now;
      job.processingAt = places ? now : now + 1 + job.durationMs * QUEUED_SHARE;
      const endAt = now + job.durationMs;
      this.#agenda.add(endAt, () => this.end(job, endAt));
      // With limited places, any job's end may start one that is watched.
      if (job.watched || places) this.#agenda.wakeAt(endAt, now);
    }
  }

  /** Does nothing to a job that has ended. */
  end(job: Job, now: number, ending: Ending = job.plan): void {
    if (job.ending) return;
    job.ending = ending;
    job.charge.endedAt = now;
    if (ending.status === "completed") job.resultAt = now + this.#settings.resultDelayMs;
    if (!this.#line.delete(job)) this.#running--;
    this.#waiters.get(job)?.resolve();
    this.#waiters.delete(job);
    this.#onEnd(job, now);
    this.fillPlaces(now);
  }

  ended(job: Job): Promise<void> {
    if (job.ending) return Promise.resolve();
    const waiter = this.#waiters.get(job) ?? Promise.withResolvers<void>();
    this.#waiters.set(job, waiter);
    return waiter.promise;
  }

  /** Newest first; undefined for an unknown cursor. */
  page(limit: number, afterId: string | null): { jobs: Job[]; more: boolean } | undefined {
    const end = afterId === null ? this.#listed.length : this.#byId.get(afterId)?.position;
    if (end === undefined) return undefined;
    const start = Math.max(0, end - limit);
    return { jobs: this.#listed.slice(start, end).reverse(), more: start > 0 };
  }
}
