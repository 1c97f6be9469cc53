// Brings a store from an older format to this one. This file is loaded only for a store that needs it.
// Records of format 2 stay as they are until they change. Those of format 1 are all converted.
//
// `Store.open` has already marked the store with this format, so no old sidecar can start on it. Each
// row is then converted in a commit that is either checked or safe to repeat.
// So the migration can be killed at any point, and several sidecars can safely run it at once.
import { messageOf, Refusal, StartError } from "../../base/errors.ts";
import { STATES } from "../../model/submit.ts";
import { Change, type Key } from "../../store/change.ts";
import { FORMAT_VERSION, META, type Meta, WRITTEN } from "../../store/meta.ts";
import type { Kv } from "../../store/open_kv.ts";
import type { Store } from "../../store/store.ts";
import { KEYS } from "../indexes.ts";
import { Converter, type ConverterDeps } from "./converter.ts";
import { OLD_KEYS } from "./format_1.ts";
import { lockOut, sealWriters, UNCONVERTED } from "./lock_out.ts";

export interface MigrationDeps extends ConverterDeps {
  kv: Kv;
}

const SETTLED_STATES = ["accepted", "rejected", "withdrawn"] as const;
const PROGRESS_MS = 2000;
const WAIT_MS = 500;
const WATCH_MS = 1000;

/** The first step, which must come before anything else reads the store. */
export async function beginMigration(store: Store, kv: Kv): Promise<void> {
  if (store.migration === "watching") return;
  await explained(lockOut(store, kv).then(() => endStage(store, "locking")));
}

/** Resolves once every record has been converted, by this sidecar or by another. */
export async function migrate(deps: MigrationDeps): Promise<void> {
  const { store } = deps.records;
  if (store.migration === "running") await explained(finishMigration(deps));
  if (store.shared) watchForOldSidecars(deps);
}

function explained(work: Promise<void>): Promise<void> {
  return work.catch((error) => {
    const cause = messageOf(error instanceof Refusal ? error.cause ?? error : error);
    throw new StartError(
      `The upgrade of ONCE_KV to format ${FORMAT_VERSION} has stopped (${cause}). Nothing is lost. ` +
        `It goes on from where it was at the next start.`,
    );
  });
}

async function endStage(store: Store, stage: Meta["migration"]): Promise<void> {
  const row = await store.get<Meta>(META);
  if (row && row.value.migration === stage) {
    const meta: Meta = { ...row.value, migration: store.shared ? "watching" : undefined };
    await store.commit(new Change().expect(META, row.versionstamp).set(META, meta));
  }
  await store.readMarks();
}

async function finishMigration(deps: MigrationDeps): Promise<void> {
  const { store } = deps.records;
  const { runtime, tasks, log } = store.context;
  const startedAt = runtime.now();
  log.write("info", `upgrading the store to format ${FORMAT_VERSION}`, {
    records_left: store.count(UNCONVERTED),
  });
  const converter = new Converter(deps);
  using _progress = showProgress(store, converter);
  while (store.migration === "running") {
    // Two sidecars at once would only fail each other's checks.
    if (store.leads) await convertStore(store, converter);
    else await tasks.sleep(runtime.now() + WAIT_MS);
    await store.readMarks();
  }
  log.write("info", "upgraded the store", { seconds: (runtime.now() - startedAt) / 1000 });
}

async function convertStore(store: Store, converter: Converter): Promise<void> {
  await noteLastWrite(store);
  await converter.convertAll();
  await moveRetentionMarks(store);
  await store.totals.fold();
  await endStage(store, "running");
}

/** Format 1 did not note when it was last written. This takes the time of the last submit to settle. */
async function noteLastWrite(store: Store): Promise<void> {
  const times: number[] = [];
  for (const prefix of SETTLED_STATES.map(OLD_KEYS.bySettling)) {
    const [last] = await store.list({ prefix, reverse: true, limit: 1 });
    if (last) times.push(last.key[prefix.length] as number);
  }
  if (times.length === 0) return;
  await store.commit(new Change().expect(WRITTEN, null).set(WRITTEN, Math.max(...times)));
}

/** Spares retention a second pass over all the records that it has trimmed already. */
async function moveRetentionMarks(store: Store): Promise<void> {
  for (const state of SETTLED_STATES) {
    const row = await store.get<Key>(OLD_KEYS.retentionMark(state));
    if (!row) continue;
    const settledAt = row.value[OLD_KEYS.bySettling(state).length];
    const index = KEYS.bySettling(state);
    await store.commit(
      new Change().expect(row.key, row.versionstamp).delete(row.key)
        .set(KEYS.retentionMark(index), [...index, settledAt]),
    );
  }
}

/** Logs how far the conversion has come, every few seconds until it is disposed of. */
function showProgress(store: Store, converter: Converter): Disposable {
  const { runtime, log } = store.context;
  const show = (): void => {
    const records = STATES.reduce(
      (sum, state) => sum + store.count(state),
      store.count(UNCONVERTED),
    );
    log.write("info", "upgrading the store", { ...converter.progress, records });
    cancel = runtime.timer(PROGRESS_MS, show);
  };
  let cancel = runtime.timer(PROGRESS_MS, show);
  return { [Symbol.dispose]: () => cancel() };
}

/**
 * An old sidecar that had been frozen, and taken for dead, before the migration has no row to seal.
 * If it wakes, it makes a new one. That row is then sealed too, and what it wrote is converted.
 */
function watchForOldSidecars(deps: MigrationDeps): void {
  const { store } = deps.records;
  const { runtime, tasks, log } = store.context;
  let mayHaveWritten = true;
  tasks.loop("watching for old sidecars", async () => {
    if (await sealWriters(store, deps.kv)) {
      log.write("error", "an older sume-once still runs on this store, and has been locked out");
      mayHaveWritten = true;
    }
    if (mayHaveWritten) await new Converter(deps).convertStrays();
    mayHaveWritten = false;
    return runtime.now() + WATCH_MS;
  });
}
