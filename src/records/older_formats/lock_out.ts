// Stops the sidecars of older releases from writing, and takes over what they kept in small rows.
//
// Each commit of such a sidecar checks its own writer row. When that check fails, it reads the row,
// and carries on from whatever it finds there, or under a new id if the row is gone. But if it cannot
// decode the row, it takes the store to be away, and refuses all work until it can. So its row is
// sealed: overwritten for good with text that is not JSON. A sidecar that is starting reads every
// writer row, and exits at a sealed one.
import pMap from "p-map";
import type { Filter } from "../../model/filter.ts";
import { STATES } from "../../model/submit.ts";
import type { Stop } from "../../rules/stops.ts";
import { Change, type Key } from "../../store/change.ts";
import type { Kv } from "../../store/open_kv.ts";
import type { Store } from "../../store/store.ts";
import { OLD_KEYS, type OldWriter } from "./format_1.ts";
import { versionOfStop } from "./upgrade.ts";

/** The counter of records that are still in format 1. */
export const UNCONVERTED = "unconverted";

const SEAL = "Upgrade sume-once: this store now has a newer format.";
/** Where the writers of formats 1 and 2 have their rows. */
const OLD_WRITERS: Key[] = [OLD_KEYS.writers, ["lease"]];

/** Call it before any rule is loaded, since an older sidecar's writes do not move the rules' version. */
export async function lockOut(store: Store, kv: Kv): Promise<void> {
  // These sealed rows belong to no writer. They are for an old sidecar that is just starting.
  await store.commit(
    OLD_WRITERS.reduce((change, prefix) => change.copy([...prefix, ""], SEAL), new Change()),
  );
  await sealWriters(store, kv);
  await rewrite<Filter | Stop>(
    store,
    "stops",
    (stop, id) => "version" in stop ? stop : { filter: stop, version: versionOfStop(id) },
  );
  await rewrite<string | number>(
    store,
    "stopped_batches",
    (stop) => typeof stop === "number" ? stop : versionOfStop(stop),
  );
}

/**
 * Seals every old writer's row and takes over its counts. Returns whether it found any to seal. It
 * reads `kv` itself, because the store cannot decode a sealed row either.
 */
export async function sealWriters(store: Store, kv: Kv): Promise<boolean> {
  const rowsUnder = (start: Key): Promise<Deno.KvEntry<string>[]> =>
    Array.fromAsync(
      kv.list<string>({ start, end: [...start, true] }, { limit: 10_000, batchSize: 500 }),
    );
  for (let hasFound = false;; hasFound = true) {
    const rows = (await Promise.all(OLD_WRITERS.map(rowsUnder))).flat();
    const open = rows.filter(({ value }) => value !== SEAL);
    if (open.length === 0) return hasFound;
    await Promise.all(open.map((row) => store.commit(sealing(row).after(store.totals.foldSoon))));
  }
}

function sealing({ key, value, versionstamp }: Deno.KvEntry<string>): Change {
  const { counts }: OldWriter = JSON.parse(value);
  const change = new Change().expect(key as Key, versionstamp).copy(key as Key, SEAL);
  // A record of format 1 is counted in its state, and its money booked, only once it is converted.
  const kept = key[0] !== OLD_KEYS.writers[0] ? counts : {
    events: counts.events ?? 0,
    [UNCONVERTED]: STATES.reduce((sum, state) => sum + (counts[state] ?? 0), 0),
  };
  for (const [name, count] of Object.entries(kept)) change.count(name, count);
  return change;
}

/** A check fails only if another sidecar has just done the same. */
async function rewrite<T>(
  store: Store,
  name: string,
  edit: (value: T, id: string) => T,
): Promise<void> {
  const rows = store.scan<T>({ prefix: ["registry", name] });
  await pMap(rows, async ({ key, value, versionstamp }) => {
    const next = edit(value, String(key.at(-1)));
    if (next !== value) await store.commit(new Change().expect(key, versionstamp).set(key, next));
  }, { concurrency: 64 });
}
