import { join } from "node:path";
import { DatabaseSync, type StatementSync } from "node:sqlite";
import { refuse } from "../base/errors.ts";
import type { Bytes } from "../base/text.ts";
import { readEnvelope } from "../api/read_call.ts";
import type { Call } from "../submits/call.ts";
import { differences } from "../submits/sameness.ts";
import { scratchFolder } from "./scratch_folder.ts";

export interface BatchLine {
  line: number;
  key: string;
  attempt: number;
  bytes: Bytes;
}

/** Stands for the body that a new attempt leaves to the one before. */
const LEFT_OUT = "null";

/**
 * The checked lines of a file, one for each key. They are kept on disk, so that memory stays flat,
 * and so that what is sent is what was checked, even if the file is a pipe or changes meanwhile.
 */
export class Batch {
  size = 0;
  repeats = 0;
  longestBytes = 0;
  #database = new DatabaseSync(join(scratchFolder("batch"), "lines.db"));
  #insert: StatementSync;
  #select: StatementSync;

  constructor() {
    this.#database.exec(`
      PRAGMA journal_mode = OFF;
      PRAGMA synchronous = OFF;
      CREATE TABLE lines (line INTEGER PRIMARY KEY, key TEXT UNIQUE, attempt INTEGER, bytes BLOB);
      BEGIN`);
    this.#insert = this.#database.prepare("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, ?)");
    this.#select = this.#database.prepare("SELECT * FROM lines WHERE key = ?");
  }

  /** Throws a `Refusal` if the sidecar would refuse the line, or an earlier line contradicts it. */
  add(line: number, bytes: Bytes): void {
    const call = read(bytes);
    if (this.#insert.run(line, call.key, call.attempt ?? 1, bytes).changes) {
      this.size++;
      this.longestBytes = Math.max(this.longestBytes, bytes.length);
      return;
    }
    const first = this.#select.get(call.key) as unknown as BatchLine;
    const fields = differingFields(read(first.bytes), call);
    if (fields.length === 0) return void this.repeats++;
    throw refuse(
      "idempotency_conflict",
      `has the key of line ${first.line} (${call.key}) but differs in: ${fields.join(", ")}. ` +
        "Give a different request its own key.",
    );
  }

  lines(): Iterable<BatchLine> {
    const all = this.#database.prepare("SELECT * FROM lines ORDER BY line");
    return all.iterate() as Iterable<unknown> as Iterable<BatchLine>;
  }

  [Symbol.dispose](): void {
    this.#database.close();
  }
}

function read(bytes: Bytes): Call {
  return readEnvelope(bytes, { idempotencyKey: null, forSume: {} });
}

function differingFields(a: Call, b: Call): string[] {
  return [
    ...(a.attempt ?? 1) === (b.attempt ?? 1) ? [] : ["attempt"],
    ...a.request.path === b.request.path ? [] : ["path"],
    ...differences(a.request.body ?? LEFT_OUT, b.request.body ?? LEFT_OUT),
  ];
}
