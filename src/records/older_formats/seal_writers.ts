// Stops the sidecars of release 0.1.0 from writing.
//
// Each commit of such a sidecar checks its own writer row. When that check fails, it reads the row,
// and carries on from whatever it finds there, or under a new id if the row is gone. But if it cannot
// decode the row, it takes the store to be away, and refuses all work until it can. So its row is
// sealed: overwritten for good with text that is not JSON. A sidecar that is starting reads every
// writer row, and exits at a sealed one.
import { Change } from "../../store/change.ts";
import type { Kv } from "../../store/open_kv.ts";
import type { Store } from "../../store/store.ts";
import { STATES } from "../../model/submit.ts";
import { OLD_KEYS, type OldWriter } from "./format_1.ts";

/** The counter of records that are still in format 1. */
export const UNCONVERTED = "unconverted";

const SEAL = "Upgrade sume-once: this store now has a newer format.";

/** Plants a sealed row that belongs to no writer, for an old sidecar that is just starting. */
export async function barNewWriters(store: Store): Promise<void> {
  await store.commit(new Change().copy([...OLD_KEYS.writers, ""], SEAL));
}

/**
 * Seals every old writer's row and takes over its counts. Returns whether it found any to seal. It
 * reads `kv` itself, because the store cannot decode a sealed row either.
 */
export async function sealWriters(store: Store, kv: Kv): Promise<boolean> {
  for (let hasFound = false;; hasFound = true) {
    const range = { start: OLD_KEYS.writers, end: [...OLD_KEYS.writers, true] };
    const rows = await Array.fromAsync(kv.list<string>(range, { limit: 10_000, batchSize: 500 }));
    const open = rows.filter(({ value }) => value !== SEAL);
    if (open.length === 0) return hasFound;
    await Promise.all(open.map((row) => store.commit(sealing(row))));
  }
}

function sealing({ key: [, id], value, versionstamp }: Deno.KvEntry<string>): Change {
  const key = [...OLD_KEYS.writers, id as string];
  const { counts }: OldWriter = JSON.parse(value);
  return new Change().expect(key, versionstamp).copy(key, SEAL)
    .count("events", counts.events ?? 0)
    .count(UNCONVERTED, STATES.reduce((sum, state) => sum + (counts[state] ?? 0), 0));
}
