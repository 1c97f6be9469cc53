import { createHash } from "node:crypto";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { readEnvelope } from "../../api/read_call.ts";
import type { Bytes } from "../../base/text.ts";
import type { Call } from "../../submits/call.ts";
import { differences } from "../../submits/sameness.ts";
import { scratchFolder } from "../scratch_folder.ts";
import { BadRow } from "./bad_input.ts";
import type { Header } from "./read_sheet.ts";

/** The first row or line of the file that has this key. */
export interface Entry {
  row: number;
  key: string;
  attempt: number;
  bytes: Bytes;
}

/** Stands for the body that a new attempt leaves to the one before. */
const LEFT_OUT = "null";

/**
 * The checked rows of a file. They are kept on disk, so that memory stays flat, and so that what
 * is sent is what was checked, even if the file is a pipe or changes meanwhile.
 */
export class CheckedFile {
  /** The number of different keys. */
  size = 0;
  repeats = 0;
  longestBytes = 0;
  /** Null for JSON Lines. */
  header: Header | null = null;
  #hash = createHash("sha256");
  #database = openDatabase();
  #addEntry = this.#database.prepare("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?)");
  #addRow = this.#database.prepare("INSERT INTO rows VALUES (?, ?, ?)");
  #findEntry = this.#database.prepare("SELECT * FROM entries WHERE key = ?");

  /** What a person calls the parts of this file. */
  get unit(): "row" | "line" {
    return this.header ? "row" : "line";
  }

  /** The same for two files that hold the same envelopes, however each was saved. */
  get digest(): string {
    return this.#hash.copy().digest("hex");
  }

  /** Throws if the sidecar would refuse the envelope, or an earlier row contradicts it. */
  add(row: number, bytes: Bytes, cells: string[] = []): void {
    const call = read(bytes);
    if (this.#addEntry.run(row, call.key, call.attempt ?? 1, bytes).changes) {
      this.size++;
      this.longestBytes = Math.max(this.longestBytes, bytes.length);
      this.#hash.update(bytes);
    } else {
      const first = this.#findEntry.get(call.key) as unknown as Entry;
      const fields = differingFields(read(first.bytes), call);
      if (fields.length > 0) {
        throw new KeyTaken(`${this.unit} ${first.row}`, call.key ?? "", fields);
      }
      this.repeats++;
    }
    this.#addRow.run(row, call.key, JSON.stringify(cells));
  }

  entries(): Iterable<Entry> {
    const all = this.#database.prepare("SELECT * FROM entries ORDER BY row");
    return all.iterate() as Iterable<unknown> as Iterable<Entry>;
  }

  [Symbol.dispose](): void {
    this.#database.close();
  }
}

/** Two rows have one key, but are not the same request. */
export class KeyTaken extends BadRow {
  constructor(first: string, key: string, fields: string[]) {
    super(
      `has the key of ${first} (${key}) but differs in: ${fields.join(", ")}. ` +
        "Give a different request its own key.",
    );
  }
}

function openDatabase(): DatabaseSync {
  const database = new DatabaseSync(join(scratchFolder("batch"), "rows.db"));
  database.exec(`
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE entries (row INTEGER PRIMARY KEY, key TEXT UNIQUE, attempt INTEGER, bytes BLOB);
    CREATE TABLE rows (row INTEGER PRIMARY KEY, key TEXT, cells TEXT);
    BEGIN`);
  return database;
}

function read(bytes: Bytes): Call {
  return readEnvelope(bytes, { given: new Headers(), forSume: {} });
}

function differingFields(a: Call, b: Call): string[] {
  return [
    ...(a.attempt ?? 1) === (b.attempt ?? 1) ? [] : ["attempt"],
    ...a.request.path === b.request.path ? [] : ["path"],
    ...differences(a.request.body ?? LEFT_OUT, b.request.body ?? LEFT_OUT),
  ];
}
