import { createHash } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import { readLine } from "../../api/read_lines.ts";
import type { ResultRow } from "../../api/result_row.ts";
import type { Bytes } from "../../base/text.ts";
import type { Call } from "../../model/call.ts";
import { isSameId } from "../../model/filter.ts";
import { lookAlikeKey } from "../../model/keys.ts";
import { differences } from "../../model/sameness.ts";
import { BadRow } from "./bad_input.ts";
import type { Header } from "./read_sheet.ts";

/** The first row or line of the file that has this key. */
export interface Entry {
  row: number;
  key: string;
  bytes: Bytes;
}

/** A row of the file, with the result of its entry. */
export interface RowWithResult {
  row: number;
  key: string;
  cells: string[];
  result: Partial<ResultRow>;
}

/** Stands for the body that a new attempt leaves to the one before. */
const LEFT_OUT = "null";
const NO_HEADERS = new Headers();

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
  #findEntry = this.#database.prepare("SELECT * FROM entries WHERE identity = ?");
  #addResult = this.#database.prepare("INSERT INTO results VALUES (?, ?)");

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
    const key = String(call.key);
    let entry = row;
    // Look-alike ids are one submit, though their keys differ.
    const identity = call.ids ? lookAlikeKey(call.ids) : key;
    if (this.#addEntry.run(row, identity, key, bytes).changes) {
      this.size++;
      this.longestBytes = Math.max(this.longestBytes, bytes.length);
      this.#hash.update(bytes);
    } else {
      const first = this.#findEntry.get(identity) as unknown as Entry;
      const fields = differingFields(read(first.bytes), call);
      if (fields.length > 0) throw new KeyTaken(`${this.unit} ${first.row}`, key, fields);
      this.repeats++;
      entry = first.row;
    }
    this.#addRow.run(row, entry, JSON.stringify(cells));
  }

  entries(): Iterable<Entry> {
    return this.#select("SELECT row, key, bytes FROM entries ORDER BY row");
  }

  entriesWithoutResult(): Iterable<Omit<Entry, "bytes">> {
    return this.#select(`
      SELECT row, key FROM entries
      WHERE NOT EXISTS (SELECT 1 FROM results WHERE entry = row) ORDER BY row`);
  }

  setResult(entry: number, result: Partial<ResultRow>): void {
    this.#addResult.run(entry, JSON.stringify(result));
  }

  /** Every row in order, repeated ones too. Call it once every entry has its result. */
  *rows(): Generator<RowWithResult> {
    const rows = this.#select<{ row: number; key: string; cells: string; result: string }>(`
      SELECT rows.row, key, cells, result FROM rows
      JOIN entries ON entries.row = rows.entry JOIN results USING (entry) ORDER BY rows.row`);
    for (const { row, key, cells, result } of rows) {
      yield { row, key, cells: JSON.parse(cells), result: JSON.parse(result) };
    }
  }

  #select<T>(sql: string): Iterable<T> {
    return this.#database.prepare(sql).iterate() as Iterable<unknown> as Iterable<T>;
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
  const path = Deno.makeTempFileSync({ prefix: "sume-once-" });
  const database = new DatabaseSync(path);
  database.exec(`
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    BEGIN;
    CREATE TABLE entries (row INTEGER PRIMARY KEY, identity TEXT UNIQUE, key TEXT, bytes BLOB);
    CREATE TABLE rows (row INTEGER PRIMARY KEY, entry INTEGER, cells TEXT);
    CREATE TABLE results (entry INTEGER PRIMARY KEY, result TEXT)`);
  // The open transaction needs no name for its file. Without one, not even a kill leaves it behind.
  Deno.removeSync(path);
  return database;
}

function read(bytes: Bytes): Call {
  return readLine(bytes, { given: NO_HEADERS, forSume: {} });
}

function differingFields(a: Call, b: Call): string[] {
  return [
    ...(a.attempt ?? 1) === (b.attempt ?? 1) ? [] : ["attempt"],
    ...isSameId(a.tenant ?? b.tenant, b.tenant ?? a.tenant) ? [] : ["tenant"],
    ...a.request.path === b.request.path ? [] : ["path"],
    ...differences(a.request.body ?? LEFT_OUT, b.request.body ?? LEFT_OUT),
  ];
}
