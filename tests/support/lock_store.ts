import { DatabaseSync } from "node:sqlite";
import type { Sidecar } from "./sidecar.ts";
import { PATIENCE_MS } from "./until.ts";

/** Holds SQLite's write lock on a sidecar's store, so that no commit of its own can succeed. */
export function lockStore(sidecar: Sidecar): Disposable {
  const database = new DatabaseSync(sidecar.kvPath);
  database.exec(`PRAGMA busy_timeout = ${PATIENCE_MS}; BEGIN IMMEDIATE`);
  return { [Symbol.dispose]: () => database.close() };
}
