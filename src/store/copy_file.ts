// Copies a file store row by row. A copy of its pages would also hold whatever has been deleted, and
// Deno allows SQLite's VACUUM only to a process with every permission.
import { Buffer } from "node:buffer";
import { dirname } from "node:path";
import { DatabaseSync, type SQLInputValue } from "node:sqlite";
import { StoreInUse } from "./errors.ts";
import { BUSY_MS, SET_PAGE_SIZE } from "./tune_file.ts";

type Row = SQLInputValue[];

/** Called now and then with the number of rows copied so far, and the number in all. */
export type OnProgress = (done: number, total: number) => void;

const PROGRESS_ROWS = 10_000;

/** KV encodes a key's text part between the bytes 2 and 0, and a number in nine bytes. */
const textPart = (text: string): string => `\x02${text}\0`;
const NUMBER_BYTES = 9;
/** These two are the keys of `Payloads`. */
const TRASH = textPart("task") + textPart("trash");
const CHUNKS = textPart("bytes");

/** Opens a store's file as a database. It must not be open as a KV in this process. */
export function openDatabase(path: string, { readOnly }: { readOnly: boolean }): DatabaseSync {
  using opening = new DisposableStack();
  const database = opening.use(new DatabaseSync(path, { readOnly, timeout: BUSY_MS }));
  if (!database.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'kv'").get()) {
    throw new Error("it is not a Deno KV file");
  }
  opening.move();
  return database;
}

/** Opens the file for this process alone. Throws `StoreInUse` if any program has it open. */
export function openAlone(path: string): DatabaseSync {
  const database = openDatabase(path, { readOnly: false });
  try {
    // Leaving WAL mode needs the only connection. It also empties the log into the file, and deletes it.
    database.exec("PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE");
    database.exec("PRAGMA journal_mode = DELETE; BEGIN EXCLUSIVE; COMMIT");
    return database;
  } catch (error) {
    database.close();
    throw /locked/.test(String(error)) ? new StoreInUse(`${path} is in use.`) : error;
  }
}

export function countRows(database: DatabaseSync): number {
  return Number(database.prepare("SELECT count(*) AS n FROM kv").get()?.n);
}

/** Writes one snapshot of `source` into the empty file at `path`, and checks the result. */
export function copyRows(source: DatabaseSync, path: string, onProgress?: OnProgress): void {
  using target = new DatabaseSync(path);
  target.exec(SET_PAGE_SIZE);
  // The caller syncs the finished file, and throws an unfinished one away.
  target.exec("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
  source.exec("BEGIN");
  const total = countRows(source);
  const isTrash = findTrash(source);
  // Tables come before their indexes.
  const schema = "SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY type DESC";
  for (const { type, name, sql } of source.prepare(schema).all()) {
    target.exec(String(sql));
    if (type !== "table") continue;
    const select = source.prepare(`SELECT * FROM "${name}"`);
    select.setReadBigInts(true);
    select.setReturnArrays(true);
    const places = select.columns().map(() => "?").join();
    const insert = target.prepare(`INSERT INTO "${name}" VALUES (${places})`);
    let done = 0;
    for (const row of select.iterate() as Iterable<unknown> as Iterable<Row>) {
      if (name !== "kv" || !isTrash(row[0] as Uint8Array)) insert.run(...row);
      if (++done % PROGRESS_ROWS === 0) onProgress?.(done, total);
    }
  }
  source.exec("COMMIT");
  target.exec("COMMIT");
  const verdict = target.prepare("PRAGMA quick_check(1)").get()?.quick_check;
  if (verdict !== "ok") throw new Error(`the copy is damaged: ${verdict}`);
}

/** Returns a test for the chunks that belong to no record, and are only waiting to be deleted. */
function findTrash(source: DatabaseSync): (key: Uint8Array) => boolean {
  const tasks = source.prepare("SELECT k FROM kv WHERE k > ? AND k < ?")
    .all(Buffer.from(TRASH, "latin1"), Buffer.from(`${TRASH}\xff`, "latin1"));
  const prefixes = new Set(
    tasks.map(({ k }) => CHUNKS + asText(k as Uint8Array).slice(TRASH.length + NUMBER_BYTES)),
  );
  return (key) => prefixes.size > 0 && prefixes.has(asText(key).slice(0, -NUMBER_BYTES));
}

function asText(key: Uint8Array): string {
  return Buffer.from(key).toString("latin1");
}

/** Gives a finished copy its name, in such a way that a loss of power leaves it whole or unnamed. */
export async function putInPlace(partial: string, path: string): Promise<void> {
  {
    using file = await Deno.open(partial, { write: true });
    await file.sync();
  }
  await Deno.rename(partial, path);
  // Windows cannot open a folder.
  if (Deno.build.os === "windows") return;
  using folder = await Deno.open(dirname(path));
  await folder.sync();
}
