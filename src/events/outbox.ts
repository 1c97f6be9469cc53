import pMap from "p-map";
import { sha256 } from "../base/crypto.ts";
import { invalid, refuse } from "../base/errors.ts";
import type { Payload } from "../base/payload.ts";
import { toBytes } from "../base/text.ts";
import type { Holds } from "../rules/holds.ts";
import { Change, type Key } from "../store/change.ts";
import type { Payloads } from "../store/payloads.ts";
import type { Store } from "../store/store.ts";
import { type Again, type Task, TaskQueue } from "../store/task_queue.ts";
import { backOffMs, MAX_WAIT_MS } from "../sume/waits.ts";
import type { EventSink, NewEvent } from "./events.ts";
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

export type StoredEvent = Task<Undelivered>;

/** An empty row, there once a sidecar with a receiver has started. */
const HAS_RECEIVER: Key = ["has_receiver"];
const MAX_BACK_OFF_MS = 5 * 60_000;
const DELIVERIES_AT_ONCE = 32;
const DROPS_AT_ONCE = 64;
const INLINE_CHARS = 4096;

/**
 * Stores events, and delivers each at least once and on its own schedule. A sidecar that has no
 * receiver stores them all the same, for one that has.
 */
export class Outbox implements EventSink {
  #queue: TaskQueue<Undelivered>;

  constructor(
    private readonly store: Store,
    private readonly payloads: Payloads,
    private readonly holds: Holds,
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
    const { receiver, store } = this;
    if (receiver) store.context.tasks.track("events", store.commit(new Change().set(HAS_RECEIVER)));
    if (receiver) {
      this.#queue.start((id, event, change) => this.#deliver(receiver, id, event, change));
    }
  }

  add(change: Change, event: NewEvent): void {
    this.#add(change, event, JSON.stringify(event.body));
  }

  /** For an event that no submit owes. It is stored if any sidecar of this store has had a receiver. */
  readonly addIfWanted = async (change: Change, event: NewEvent): Promise<void> => {
    if (this.isOn || await this.store.get(HAS_RECEIVER)) this.add(change, event);
  };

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

  /** A page of the undelivered events, in the order of their next tries. */
  async page(
    { limit, cursor }: { limit: number; cursor?: string },
  ): Promise<{ events: StoredEvent[]; nextCursor: string | null }> {
    const events: StoredEvent[] = [];
    for await (
      const event of this.#queue.scan(cursor === undefined ? undefined : readCursor(cursor))
    ) {
      if (events.length === limit) {
        return { events, nextCursor: `${events[limit - 1].at}_${events[limit - 1].id}` };
      }
      events.push(event);
    }
    return { events, nextCursor: null };
  }

  /** Gives an event up, or throws a 404. */
  async drop(id: string): Promise<StoredEvent> {
    while (true) {
      const event = await this.find(id);
      if (await this.#drop(event)) return event;
    }
  }

  /** Gives up the events of the submits that have these keys. */
  async dropAbout(keys: Set<string>): Promise<void> {
    const dropIfAbout = async (event: StoredEvent): Promise<boolean> =>
      event.value.event.startsWith("budget.") || !keys.has(event.value.about) ||
      await this.#drop(event);
    // An event that was tried meanwhile has moved, and is met again by the next pass.
    while (
      (await pMap(this.#queue.scan(), dropIfAbout, { concurrency: DROPS_AT_ONCE })).includes(false)
    );
  }

  /** Makes an event due now, or throws a 404. */
  async retry(id: string): Promise<StoredEvent> {
    this.holds.lift("receiver");
    while (true) {
      const event = await this.find(id);
      const at = this.store.context.runtime.now();
      if (event.at <= at) return event;
      const change = this.#queue.add(this.#queue.take(new Change(), event), at, id, event.value);
      if (await this.store.commit(change) !== null) return { ...event, at };
    }
  }

  /** The event, or a 404. Events are stored by time, so this reads through them. */
  async find(id: string): Promise<StoredEvent> {
    for await (const event of this.#queue.scan()) if (event.id === id) return event;
    throw refuse("not_found", "No undelivered event has this id. It may have been delivered.");
  }

  async #drop(event: StoredEvent): Promise<boolean> {
    const change = this.#forget(this.#queue.take(new Change(), event), event.value);
    return await this.store.commit(change) !== null;
  }

  #forget(change: Change, { body }: Undelivered): Change {
    if (typeof body !== "string") this.payloads.drop(change, body);
    return change.count("events", -1);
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
    const quietMs = this.holds.leftMs("receiver");
    if (quietMs > 0) return { at: runtime.now() + quietMs, value: event };
    const body = typeof event.body === "string"
      ? toBytes(event.body)
      : await this.payloads.read(event.body);
    // A missing body means that another sidecar has delivered the event.
    const answer = body && await postEvent(runtime, receiver, id, body);
    if (!answer || (answer.status !== null && answer.status >= 200 && answer.status < 300)) {
      this.#forget(change, event);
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
      this.holds.set("receiver", Math.max(this.holds.leftMs("receiver"), waitMs ?? 1000));
    }
    return { at, value: { ...event, failures, lastStatus: status } };
  }
}

function readCursor(cursor: string): [at: number, id: string] {
  const [, at, id] = /^(\d{1,16}(?:\.\d{1,20})?)_(\w{1,64})$/.exec(cursor) ?? [];
  if (id === undefined) throw invalid("cursor", "must be the next_cursor of a page of events.");
  return [Number(at), id];
}
