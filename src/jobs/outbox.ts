import { sha256 } from "../base/crypto.ts";
import { toBytes } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import type { Payload } from "../store/payloads.ts";
import { type Again, TaskQueue } from "../store/task_queue.ts";
import type { SubmitRepository } from "../submits/repository.ts";
import { backOffMs } from "../sume/waits.ts";
import { type EventReceiver, postEvent } from "./post_event.ts";

export interface Undelivered {
  event: string;
  /** The submit's key, or the job's id if it has no submit. */
  about: string;
  createdAt: number;
  failures: number;
  /** The receiver's last status, or null if it gave none. */
  lastStatus?: number | null;
  /** Small events are kept whole; a job's end can be large. */
  body: string | Payload;
}

const MAX_BACK_OFF_MS = 5 * 60_000;
const DELIVERIES_AT_ONCE = 32;
const INLINE_CHARS = 4096;

/** Delivers events to the app, each at least once and each on its own schedule. */
export class Outbox {
  #queue: TaskQueue<Undelivered>;

  constructor(private readonly records: SubmitRepository, private readonly options: EventReceiver) {
    this.#queue = new TaskQueue(records.store, {
      name: "event",
      atOnce: DELIVERIES_AT_ONCE,
      run: (id, event, change) => this.#deliver(id, event, change),
    });
    // Nobody is waiting to hear how a handed-over submit ends, so its bad endings are events.
    records.follow((change, before, after) => {
      if (after.deadline !== null || before?.state === after.state) return;
      if (after.state !== "rejected" && after.state !== "parked") return;
      const { key, attempt, state, failure, updatedAt } = after;
      const event = `submit.${state}`;
      const reason = after.state === "parked" ? after.reason : undefined;
      const body = {
        event,
        status: "ERROR",
        error: failure?.error,
        reason,
        submit: { key, attempt },
      };
      this.#add(change, [key, attempt, updatedAt], event, key, JSON.stringify(body));
    });
  }

  start(): void {
    this.#queue.start();
  }

  /** Adds the event of a job's end to `change`. */
  async addJobEnd(
    change: Change,
    event: string,
    jobId: string,
    about: string,
    body: string,
  ): Promise<void> {
    const stored = body.length <= INLINE_CHARS
      ? body
      : await this.records.payloads.put(change, toBytes(body));
    this.#add(change, [jobId], event, about, stored);
  }

  /** The events that are due first, and when. */
  list(limit: number): Promise<{ at: number; value: Undelivered }[]> {
    return this.#queue.list(limit);
  }

  #add(
    change: Change,
    subject: unknown[],
    event: string,
    about: string,
    body: string | Payload,
  ): void {
    const createdAt = this.records.store.context.runtime.now();
    const id = `evt_${sha256(JSON.stringify([event, ...subject])).slice(0, 32)}`;
    this.#queue.add(change.count("events", 1), createdAt, id, {
      event,
      about,
      createdAt,
      failures: 0,
      body,
    });
  }

  async #deliver(id: string, event: Undelivered, change: Change): Promise<Again<Undelivered>> {
    const { runtime, log } = this.records.store.context;
    const { payloads } = this.records;
    const body = typeof event.body === "string"
      ? toBytes(event.body)
      : await payloads.read(event.body);
    // A missing body means that another sidecar has delivered the event.
    const status = body && (await postEvent(runtime, this.options, id, body)).status;
    if (!body || (status !== null && status >= 200 && status < 300)) {
      if (typeof event.body !== "string") payloads.drop(change, event.body);
      change.count("events", -1);
      return null;
    }
    const failures = event.failures + 1;
    log.write(failures === 1 ? "warn" : "debug", "event not delivered", {
      id,
      event: event.event,
      about: event.about,
      status,
    });
    const at = runtime.now() + backOffMs(failures, runtime.random(), MAX_BACK_OFF_MS);
    return { at, value: { ...event, failures, lastStatus: status } };
  }
}
