import { LRUCache } from "lru-cache";
import { messageOf, Refusal } from "./errors.ts";
import { isoTime, printable } from "./text.ts";
import type { Runtime } from "./runtime.ts";

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;
export type LogLevel = typeof LOG_LEVELS[number];
export type Fields = Record<string, string | number | boolean | null | undefined>;

/** Lines are gathered for this long, because one write for each would cost as much as a submit. */
const FLUSH_MS = 20;
/** A failure that repeats, such as a full disk, is logged this often at most. */
const REPEAT_MS = 10_000;
/** Lines wait for a slow reader up to this many characters in all. Later ones are dropped. */
const WAITING_CHARS = 1024 * 1024;

export interface LogOptions {
  level: LogLevel;
  readable: boolean;
  /** Prints lines. It is not called again before its promise, if it gives one, has settled. */
  write(lines: string): void | Promise<void>;
}

export class Log {
  /** How many lines were lost because the output was not read or could not be written. */
  dropped = 0;
  #droppedAtLastWord = 0;
  #lines: string[] = [];
  #chars = 0;
  #printing: Promise<void> | null = null;
  #cancelFlush: (() => void) | null = null;
  #writtenAt = new LRUCache<string, number>({ max: 1000 });
  #threshold: number;

  constructor(private readonly runtime: Runtime, private readonly options: LogOptions) {
    this.#threshold = LOG_LEVELS.indexOf(options.level);
  }

  write(level: Exclude<LogLevel, "silent">, msg: string, fields: Fields = {}): void {
    if (LOG_LEVELS.indexOf(level) < this.#threshold) return;
    // While the output keeps up, no burst is too large.
    if (this.#printing && this.#chars > WAITING_CHARS) return void this.dropped++;
    const time = isoTime(this.runtime.now());
    const line = this.options.readable
      ? `${time.slice(11, 19)} ${level.padEnd(5)} ${msg}${readable(fields)}`
      : JSON.stringify({ time, level, msg, ...fields });
    this.#lines.push(line);
    this.#chars += line.length;
    if (this.#lines.length === 1) {
      this.#cancelFlush = this.runtime.timer(FLUSH_MS, () => this.flush());
    }
  }

  /** Logs that the work called `name` threw. A `Refusal` is foreseen, so it needs no stack. */
  failure(name: string, error: unknown): void {
    const isForeseen = error instanceof Refusal;
    this.writeRarely("error", `${name} failed`, {
      error: messageOf(isForeseen ? error.cause ?? error : error),
      stack: error instanceof Error && !isForeseen ? error.stack : undefined,
    });
  }

  /** Writes the line, unless the same message with the same `error` was written a moment ago. */
  writeRarely(level: "warn" | "error", msg: string, fields: Fields): void {
    const [now, key] = [this.runtime.monotonic(), `${msg}\n${fields.error}`];
    if (now - (this.#writtenAt.get(key) ?? -Infinity) < REPEAT_MS) return;
    this.#writtenAt.set(key, now);
    this.write(level, msg, fields);
  }

  /** Resolves when every line so far has been printed or dropped. */
  flush(): Promise<void> {
    this.#cancelFlush?.();
    this.#cancelFlush = null;
    if (this.#printing) return this.#printing.then(() => this.flush());
    if (this.#lines.length === 0) return Promise.resolve();
    this.#chars = 0;
    return this.#printing = this.#print(this.#lines.splice(0)).then(() => {
      this.#printing = null;
    });
  }

  async #print(lines: string[]): Promise<void> {
    try {
      await this.options.write(lines.map(printable).join("\n"));
    } catch {
      // A full disk or a closed pipe must not stop paid work.
      this.dropped += lines.length;
      return;
    }
    if (this.dropped === this.#droppedAtLastWord) return;
    this.#chars = 0;
    this.write("warn", "log lines were dropped", { lines: this.dropped - this.#droppedAtLastWord });
    this.#droppedAtLastWord = this.dropped;
  }
}

function readable(fields: Fields): string {
  return Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${JSON.stringify(value)}`)
    .join("");
}
