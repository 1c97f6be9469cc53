import { sha256 } from "../base/crypto.ts";
import { toBytes } from "../base/text.ts";
import type { Change } from "../store/change.ts";
import type { Payload, Payloads } from "../store/payloads.ts";
import type { Store } from "../store/store.ts";
import { type Again, TaskQueue } from "../store/task_queue.ts";
import type { EventSink, NewEvent } from "../submits/events.ts";
import { backOffMs, MAX_WAIT_MS } from "../sume/waits.ts";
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

/**
 * Stores events, and delivers each at least once and on its own schedule. A sidecar that has no
 * receiver stores them all the same, for one that has.
 */
export class Outbox implements EventSink {
  #queue: TaskQueue<Undelivered>;
  /** The time before which the receiver has asked for no more events. */
  #quietUntil = 0;

  constructor(
    private readonly store: Store,
    private readonly payloads: Payloads,
    private readonly receiver: EventReceiver | undefined,
  ) {
    const options = { name: "event", atOnce: DELIVERIES_AT_ONCE, longestDelayMs: MAX_WAIT_MS };
    this.#queue = new TaskQueue(store, options);
  }

  /** Whether this sidecar delivers events. */
  get isOn(): boolean {
    return this.receiver !== undefined;
  }

  start(): void {
    const { receiver } = this;
    if (receiver) {
      this.#queue.start((id, event, change) => this.#deliver(receiver, id, event, change));
    }
  }

  add(change: Change, event: NewEvent): void {
    this.#add(change, event, JSON.stringify(event.body));
  }

  /** For an event whose body may be of any size. */
  async addLarge(change: Change, event: NewEvent): Promise<void> {
    const body = JSON.stringify(event.body);
    this.#add(
      change,
      event,
      body.length <= INLINE_CHARS ? body : await this.payloads.put(change, toBytes(body)),
    );
  }

  /** The events that are due first, and when. */
  list(limit: number): Promise<{ at: number; value: Undelivered }[]> {
    return this.#queue.list(limit);
  }

  #add(change: Change, { event, subject, about }: NewEvent, body: string | Payload): void {
    const createdAt = this.store.context.runtime.now();
    const id = `evt_${sha256(JSON.stringify([event, ...subject])).slice(0, 32)}`;
    const undelivered = { event, about, createdAt, failures: 0, body };
    this.#queue.add(change.count("events", 1), createdAt, id, undelivered);
  }

  async #deliver(
    receiver: EventReceiver,
    id: string,
    event: Undelivered,
    change: Change,
  ): Promise<Again<Undelivered>> {
    const { runtime, log } = this.store.context;
    if (runtime.now() < this.#quietUntil) return { at: this.#quietUntil, value: event };
    const body = typeof event.body === "string"
      ? toBytes(event.body)
      : await this.payloads.read(event.body);
    // A missing body means that another sidecar has delivered the event.
    const answer = body && await postEvent(runtime, receiver, id, body);
    if (!answer || (answer.status !== null && answer.status >= 200 && answer.status < 300)) {
      if (typeof event.body !== "string") this.payloads.drop(change, event.body);
      change.count("events", -1);
      return null;
    }
    const { status, waitMs } = answer;
    const failures = event.failures + 1;
    log.write(failures === 1 ? "warn" : "debug", "event not delivered", {
      id,
      event: event.event,
      about: event.about,
      status,
    });
    const at = runtime.now() +
      Math.max(waitMs ?? 0, backOffMs(failures, runtime.random(), MAX_BACK_OFF_MS));
    // These statuses are about the receiver and not the event, so the wait is for all events.
    if (status === 429 || (status === 503 && waitMs !== null)) {
      this.#quietUntil = Math.max(this.#quietUntil, runtime.now() + (waitMs ?? 1000));
    }
    return { at, value: { ...event, failures, lastStatus: status } };
  }
}
