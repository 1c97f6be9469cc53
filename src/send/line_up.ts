import type { Runtime } from "../base/runtime.ts";
import type { LineName } from "../records/indexes.ts";
import type { Lines } from "../records/lines.ts";
import type { WaitReason } from "../sume/traffic.ts";
import { LineCursor } from "./line_cursor.ts";
import { chooseNext, type QueueHold, Turns, type WhyNot } from "./turns.ts";

/** Every line of the backlog that is known to have entries. Each is taking turns, or set aside. */
export class LineUp {
  #cursors = new Map<string, LineCursor>();
  /** Submits that have been given a turn, and that the store may still show in their lines. */
  #taken = new Map<string, string>();
  /** During a search, the known lines that it has not come across so far. */
  #unseen = new Set<LineCursor>();
  #isStopped = false;
  #hasLifts = false;
  #turns = new Turns<LineCursor>();
  #setAside = new Map<LineCursor, { reason: WaitReason; cancelTimer: () => void }>();

  /** `onReady` is called whenever a line may have become ready to send. */
  constructor(
    private readonly runtime: Runtime,
    private readonly lines: Lines,
    private readonly whyNot: WhyNot,
    private readonly onReady: () => void,
  ) {}

  get isNewcomerNext(): boolean {
    return this.#turns.isNewcomerNext;
  }

  get size(): number {
    return this.#cursors.size;
  }

  all(): IteratorObject<LineCursor> {
    return this.#cursors.values();
  }

  /** Opens the lines that are in the store, and closes those that another sidecar has emptied. */
  async search(): Promise<void> {
    this.#unseen = new Set(this.#cursors.values());
    for await (const head of this.lines.heads()) {
      if (this.#isStopped) return;
      this.noteEntry(head, head.id, head.dueAt);
    }
    for (const line of this.#unseen) this.#close(line);
    this.#unseen.clear();
  }

  /** The submit `id` is in this line, at `dueAt`. */
  noteEntry(name: LineName, id: string, dueAt: number): void {
    const line = this.#open(name);
    if (this.#taken.has(id)) return;
    line.noteEntry(dueAt);
    this.#reconsider(line);
  }

  /** The submit did not use its turn. It may have gone or still be there, so the line is read again. */
  putBack(name: LineName, id: string): void {
    this.#taken.delete(id);
    const line = this.#open(name);
    line.forget();
    this.#reconsider(line);
  }

  /** The line whose turn it is, with its first entry read and due, or null if none can go. */
  async next(): Promise<LineCursor | null> {
    while (!this.#isStopped) {
      if (this.#hasLifts) this.#bringBackUnheld();
      const choice = chooseNext(this.#turns, this.whyNot, this.runtime.now());
      if (choice.kind === "nothing") return null;
      const { line } = choice;
      if (choice.kind === "set_aside") this.#putAside(line, choice.hold);
      else if (line.isRead) return line;
      else if (!await this.#read(line)) this.#close(line);
    }
    return null;
  }

  /** Gives the line its turn, and returns the id of the submit that is to be sent. */
  take(line: LineCursor): string {
    this.#turns.served(line);
    const id = line.take();
    this.#taken.set(id, keyOf(line));
    return id;
  }

  /** Whether the submit was given a turn, and has not been seen to leave its line. */
  isTaken(id: string): boolean {
    return this.#taken.has(id);
  }

  /** The submit has left its line. */
  noteLeft(id: string): void {
    this.#taken.delete(id);
  }

  /** A hold has been lifted. Thousands can be at once, so the lines are looked at only by `next`. */
  noteLift(): void {
    this.#hasLifts = true;
    this.onReady();
  }

  /** Cancels the timers. */
  stop(): void {
    this.#isStopped = true;
    for (const { cancelTimer } of this.#setAside.values()) cancelTimer();
  }

  #open(name: LineName): LineCursor {
    const known = this.#cursors.get(keyOf(name));
    if (known) {
      this.#unseen.delete(known);
      return known;
    }
    const line = new LineCursor(this.runtime, name);
    this.#cursors.set(keyOf(line), line);
    this.#turns.add(line);
    return line;
  }

  #close(line: LineCursor): void {
    if (this.#cursors.get(keyOf(line)) !== line) return;
    this.#cursors.delete(keyOf(line));
    this.#setAside.get(line)?.cancelTimer();
    this.#setAside.delete(line);
    this.#turns.delete(line);
  }

  /** A line that waits for its first entry to be due may now have an earlier one. */
  #reconsider(line: LineCursor): void {
    const reason = this.#setAside.get(line)?.reason;
    if (reason === undefined) this.onReady();
    else if (reason === "turn" && !line.isRead) this.#bringBack(line);
  }

  #putAside(line: LineCursor, { reason, forMs }: QueueHold): void {
    this.#turns.delete(line);
    const cancelTimer = this.runtime.timer(Math.ceil(forMs), () => this.#bringBack(line));
    this.#setAside.set(line, { reason, cancelTimer });
  }

  #bringBackUnheld(): void {
    this.#hasLifts = false;
    for (const [line, { reason }] of this.#setAside) {
      if (reason !== "turn" && !this.whyNot(line)?.forMs) this.#bringBack(line);
    }
  }

  #bringBack(line: LineCursor): void {
    this.#setAside.get(line)?.cancelTimer();
    this.#setAside.delete(line);
    this.#turns.add(line);
    this.onReady();
  }

  #read(line: LineCursor): Promise<boolean> {
    const key = keyOf(line);
    // A copy, since a submit that leaves during the read may still be on the page.
    const taken = new Set(this.#taken.keys().filter((id) => this.#taken.get(id) === key));
    return line.read(this.lines, taken);
  }
}

function keyOf({ tenant, batch, model }: LineName): string {
  return JSON.stringify([tenant, batch, model]);
}
