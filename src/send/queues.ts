import type { Runtime } from "../base/runtime.ts";
import type { QueueName } from "../records/indexes.ts";
import type { QueueIndex } from "../records/queue_index.ts";
import type { WaitReason } from "../sume/traffic.ts";
import { StoredQueue } from "./stored_queue.ts";
import { chooseNext, type QueueHold, Turns, type WhyNot } from "./turns.ts";

/** Every queue of the backlog that is known to have entries. Each is taking turns, or set aside. */
export class Queues {
  #queues = new Map<string, StoredQueue>();
  /** Submits that have been given a turn, and that the store may still show in their queues. */
  #taken = new Map<string, string>();
  /** During a search, the known queues that it has not come across so far. */
  #unseen = new Set<StoredQueue>();
  #isStopped = false;
  #hasLifts = false;
  #turns = new Turns<StoredQueue>();
  #setAside = new Map<StoredQueue, { reason: WaitReason; cancelTimer: () => void }>();

  /** `onReady` is called whenever a queue may have become ready to send. */
  constructor(
    private readonly runtime: Runtime,
    private readonly index: QueueIndex,
    private readonly whyNot: WhyNot,
    private readonly onReady: () => void,
  ) {}

  get isNewcomerNext(): boolean {
    return this.#turns.isNewcomerNext;
  }

  get size(): number {
    return this.#queues.size;
  }

  all(): IteratorObject<StoredQueue> {
    return this.#queues.values();
  }

  /** Opens the queues that are in the store, and closes those that another sidecar has emptied. */
  async search(): Promise<void> {
    this.#unseen = new Set(this.#queues.values());
    for await (const head of this.index.heads()) {
      if (this.#isStopped) return;
      this.noteEntry(head, head.id, head.dueAt);
    }
    for (const queue of this.#unseen) this.#close(queue);
    this.#unseen.clear();
  }

  /** The submit `id` is in this queue, at `dueAt`. */
  noteEntry(name: QueueName, id: string, dueAt: number): void {
    const queue = this.#open(name);
    if (this.#taken.has(id)) return;
    queue.noteEntry(dueAt);
    this.#reconsider(queue);
  }

  /** The submit did not use its turn. It may have gone or still be there, so the queue is read again. */
  putBack(name: QueueName, id: string): void {
    this.#taken.delete(id);
    const queue = this.#open(name);
    queue.forget();
    this.#reconsider(queue);
  }

  /** The queue whose turn it is, with its first entry read and due, or null if none can go. */
  async next(): Promise<StoredQueue | null> {
    while (!this.#isStopped) {
      if (this.#hasLifts) this.#bringBackUnheld();
      const choice = chooseNext(this.#turns, this.whyNot, this.runtime.now());
      if (choice.kind === "nothing") return null;
      const { queue } = choice;
      if (choice.kind === "set_aside") this.#putAside(queue, choice.hold);
      else if (queue.isRead) return queue;
      else if (!await this.#read(queue)) this.#close(queue);
    }
    return null;
  }

  /** Gives the queue its turn, and returns the id of the submit that is to be sent. */
  take(queue: StoredQueue): string {
    this.#turns.served(queue);
    const id = queue.take();
    this.#taken.set(id, keyOf(queue));
    return id;
  }

  /** Whether the submit was given a turn, and has not been seen to leave its queue. */
  isTaken(id: string): boolean {
    return this.#taken.has(id);
  }

  /** The submit has left its queue. */
  noteLeft(id: string): void {
    this.#taken.delete(id);
  }

  /** A hold has been lifted. Thousands can be at once, so the queues are looked at only by `next`. */
  noteLift(): void {
    this.#hasLifts = true;
    this.onReady();
  }

  /** Cancels the timers. */
  stop(): void {
    this.#isStopped = true;
    for (const { cancelTimer } of this.#setAside.values()) cancelTimer();
  }

  #open(name: QueueName): StoredQueue {
    const known = this.#queues.get(keyOf(name));
    if (known) {
      this.#unseen.delete(known);
      return known;
    }
    const queue = new StoredQueue(this.runtime, name);
    this.#queues.set(keyOf(queue), queue);
    this.#turns.add(queue);
    return queue;
  }

  #close(queue: StoredQueue): void {
    if (this.#queues.get(keyOf(queue)) !== queue) return;
    this.#queues.delete(keyOf(queue));
    this.#setAside.get(queue)?.cancelTimer();
    this.#setAside.delete(queue);
    this.#turns.delete(queue);
  }

  /** A queue that waits for its first entry to be due may now have an earlier one. */
  #reconsider(queue: StoredQueue): void {
    const reason = this.#setAside.get(queue)?.reason;
    if (reason === undefined) this.onReady();
    else if (reason === "turn" && !queue.isRead) this.#bringBack(queue);
  }

  #putAside(queue: StoredQueue, { reason, forMs }: QueueHold): void {
    this.#turns.delete(queue);
    const cancelTimer = this.runtime.timer(Math.ceil(forMs), () => this.#bringBack(queue));
    this.#setAside.set(queue, { reason, cancelTimer });
  }

  #bringBackUnheld(): void {
    this.#hasLifts = false;
    for (const [queue, { reason }] of this.#setAside) {
      if (reason !== "turn" && !this.whyNot(queue)?.forMs) this.#bringBack(queue);
    }
  }

  #bringBack(queue: StoredQueue): void {
    this.#setAside.get(queue)?.cancelTimer();
    this.#setAside.delete(queue);
    this.#turns.add(queue);
    this.onReady();
  }

  #read(queue: StoredQueue): Promise<boolean> {
    const key = keyOf(queue);
    // A copy, since a submit that leaves during the read may still be on the page.
    const taken = new Set(this.#taken.keys().filter((id) => this.#taken.get(id) === key));
    return queue.read(this.index, taken);
  }
}

function keyOf({ tenant, batch, model }: QueueName): string {
  return JSON.stringify([tenant, batch, model]);
}
