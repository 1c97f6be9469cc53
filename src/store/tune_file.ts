// Settings of the SQLite file that make Deno KV's commits cheaper. They change nothing that KV stores
// or how it syncs, and a file without them opens just the same.
import { DatabaseSync } from "node:sqlite";

/**
 * Most records overflow into a page of their own, so the usual 4 KiB would leave half of the file
 * empty. SQLite takes this only while the file has no tables.
 */
export const SET_PAGE_SIZE = "PRAGMA page_size = 2048";
export const BUSY_MS = 10_000;

/**
 * KV indexes every row by the time at which it expires, which doubles the pages that a write
 * changes. No row here ever expires, and KV looks only for those that do, so only they are indexed.
 */
const EXPIRY_INDEX = "kv_expiration_ms_idx";
const NARROW_EXPIRY_INDEX = `
  BEGIN IMMEDIATE;
  DROP INDEX ${EXPIRY_INDEX};
  CREATE INDEX ${EXPIRY_INDEX} ON kv (expiration_ms) WHERE expiration_ms >= 0;
  COMMIT`;

/** Makes whichever of the settings the file can take now. KV must not be writing to it. */
export function tuneFile(path: string): void {
  using database = new DatabaseSync(path, { timeout: BUSY_MS });
  // The change to WAL mode, which KV would make too, writes the page size into an empty file.
  database.exec(`${SET_PAGE_SIZE}; PRAGMA journal_mode = WAL`);
  const index = database.prepare("SELECT partial FROM pragma_index_list('kv') WHERE name = ?")
    .get(EXPIRY_INDEX);
  if (!index) return;
  if (!index.partial) database.exec(NARROW_EXPIRY_INDEX);
  // KV reads these as it starts. If they are damaged, it ends the process where this only throws.
  database.exec("SELECT * FROM queue; SELECT * FROM queue_running");
  database.exec("SELECT k FROM kv WHERE expiration_ms >= 0");
}
