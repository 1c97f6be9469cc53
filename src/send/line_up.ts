import type { Runtime } from "../base/runtime.ts";
import type { LineName } from "../records/indexes.ts";
import type { Lines } from "../records/lines.ts";
import type { WaitReason } from "../sume/traffic.ts";
import { LineCursor } from "./line_cursor.ts";
import { chooseNext, type Obstacles, Turns } from "./turns.ts";

/** Entries in memory, for one line and for all together. */
const ENTRIES_READ = { each: 128, all: 20_000 };

/** Every line of the backlog that is known to have entries. Each is taking turns, or set aside. */
export class LineUp {
  #cursors = new Map<string, LineCursor>();
  /** Submits that have been given a turn, and that the store may still show in their lines. */
  #taken = new Map<string, string>();
  /** During a search, the known lines that it has not come across so far. */
  #unseen = new Set<LineCursor>();
  #isStopped = false;
  #turns = new Turns<LineCursor>();
  #setAside = new Map<LineCursor, { reason: WaitReason; cancelTimer: () => void }>();

  /** `onReady` is called whenever a line may have become ready to send. */
  constructor(
    private readonly runtime: Runtime,
    private readonly lines: Lines,
    private readonly onReady: () => void,
  ) {}

  get isNewcomerNext(): boolean {
    return this.#turns.isNewcomerNext;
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
    line.noteEntry(id, dueAt);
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
  async next(obstacles: () => Obstacles): Promise<LineCursor | null> {
    while (!this.#isStopped) {
      const choice = chooseNext(this.#turns, obstacles());
      if (choice.kind === "nothing") return null;
      const { line } = choice;
      if (choice.kind === "set_aside") this.#putAside(line, choice.forMs, choice.reason);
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

  /** Lets the lines that were set aside for this reason take turns again. */
  bringBack(reason: WaitReason): void {
    for (const [line, aside] of this.#setAside) if (aside.reason === reason) this.#bringBack(line);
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

  #putAside(line: LineCursor, forMs: number, reason: WaitReason): void {
    this.#turns.delete(line);
    const cancelTimer = this.runtime.timer(Math.ceil(forMs), () => this.#bringBack(line));
    this.#setAside.set(line, { reason, cancelTimer });
  }

  #bringBack(line: LineCursor): void {
    this.#setAside.get(line)?.cancelTimer();
    this.#setAside.delete(line);
    this.#turns.add(line);
    this.onReady();
  }

  #read(line: LineCursor): Promise<boolean> {
    const key = keyOf(line);
    const count = Math.min(Math.ceil(ENTRIES_READ.all / this.#cursors.size), ENTRIES_READ.each);
    // A copy, since a submit that leaves during the read may still be on the page.
    const taken = new Set(this.#taken.keys().filter((id) => this.#taken.get(id) === key));
    return line.read(this.lines, count, taken);
  }
}

function keyOf({ tenant, batch, model }: LineName): string {
  return JSON.stringify([tenant, batch, model]);
}
