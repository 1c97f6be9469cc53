import { Semaphore } from "../base/semaphore.ts";
import { Wakeup } from "../base/wakeup.ts";
import { Change, type Key, type SharedCheck } from "./change.ts";
import type { Store } from "./store.ts";

const RULES: Key = ["rules"];
/** Holds the `Versions`. Every write to a registry checks and moves it. */
const VERSIONS: Key = [...RULES, "versions"];
/** The row that `require` checks. It moves with `VERSIONS`, unless the write is only advice. */
const GUARD: Key = [...RULES, "guard"];
const POLL_MS = 400;

/** Part of the stored format. */
interface Versions {
  version: number;
  /** For each registry, the version at which it last changed. */
  changedAt: Record<string, number>;
}

const UNWRITTEN: Versions = { version: 0, changedAt: {} };

/** Reads a registry from the store. Memory changes only once the result is called. */
export type Load = () => Promise<() => void>;

export interface RulesWrite {
  change: Change;
  /**
   * Set for what may be heeded a moment late, such as a pause that is only made longer. That can
   * happen many times a second, and would keep a slow sidecar from ever committing.
   */
  isAdvice: boolean;
}

/**
 * The one version of all registries: budgets, stops, pauses and the rest. A commit that rests on
 * them requires that version, so a sidecar that is behind fails, reloads and decides again.
 */
export class Rules {
  /** When the last successful reload began, in monotonic time. */
  readAt = -Infinity;
  #versions = UNWRITTEN;
  #versionstamp: string | null = null;
  #guard: SharedCheck = { key: GUARD, versionstamp: null };
  #registries: { name: string; load: Load }[] = [];
  /** Reloads and writes take turns, so that nothing older is ever applied on top of what is newer. */
  #turn = new Semaphore(1);
  /** Writes queue here first, so that a reload waits for one of them at most. */
  #writeTurn = new Semaphore(1);
  /** The reload that has been asked for and has not begun. Later callers share it. */
  #nextReload: Promise<void> | null = null;

  constructor(private readonly store: Store) {}

  /** The version that memory reflects. It is 0 until the first write. */
  get version(): number {
    return this.#versions.version;
  }

  /** Follows the other sidecars' writes, so that an idle one learns of them too. */
  start(): void {
    const { tasks, runtime } = this.store.context;
    const wakeup = new Wakeup(runtime);
    // A write whose answer was lost may have been stored all the same.
    this.store.onReturn(wakeup.wake);
    tasks.loop("rules", async () => {
      const startedAt = runtime.now();
      await this.refresh();
      return this.store.shared ? startedAt + POLL_MS : Infinity;
    }, wakeup);
  }

  /**
   * Makes `change` apply only if the rules are still those in memory now, and returns their version.
   * Call it before reading any rule. If they have moved, the commit fails once they are reloaded.
   */
  require(change: Change): number {
    change.expectShared(this.#guard);
    return this.version;
  }

  /** Makes memory reflect every write that was committed before this call. */
  refresh(): Promise<void> {
    return this.#nextReload ??= this.#turn.spend(1, () => {
      this.#nextReload = null;
      return this.#reload();
    });
  }

  /** Reloads if `change` failed for the rules that it required, and memory still holds those. */
  async refreshAfter({ sharedCheck }: Change): Promise<void> {
    if (sharedCheck === this.#guard && sharedCheck.hasFailed) await this.refresh();
  }

  /** Loads a registry, and again whenever it has changed. */
  add(name: string, load: Load): Promise<void> {
    return this.#turn.spend(1, async () => {
      (await load())();
      this.#registries.push({ name, load });
    });
  }

  /**
   * Commits a write to a registry as the next version, and resolves with that version. `build` runs
   * again if another sidecar's write came first.
   */
  write(name: string, build: (version: number) => RulesWrite): Promise<number> {
    return this.#writeTurn.spend(1, () =>
      this.#turn.spend(1, async () => {
        while (!await this.#commit(name, build(this.version + 1))) await this.#reload();
        return this.version;
      }));
  }

  async #commit(name: string, { change, isAdvice }: RulesWrite): Promise<boolean> {
    const version = this.version + 1;
    const versions = { version, changedAt: { ...this.#versions.changedAt, [name]: version } };
    change.expect(VERSIONS, this.#versionstamp).set(VERSIONS, versions);
    if (!isAdvice) change.set(GUARD);
    // This effect comes first, so that the registry's listeners see the new version.
    change.effects.unshift((versionstamp) =>
      this.#reflect(versions, versionstamp, isAdvice ? this.#guard.versionstamp : versionstamp)
    );
    return await this.store.commit(change) !== null;
  }

  async #reload(): Promise<void> {
    const startedAt = this.store.context.runtime.monotonic();
    // The versions are read first. A registry may then hold a later write, but never lacks one.
    const rows = await this.store.list<Versions>({ prefix: RULES, limit: 2 });
    const [row, guard] = [VERSIONS, GUARD].map(([, name]) => rows.find((r) => r.key[1] === name));
    const versions = row?.value ?? UNWRITTEN;
    const changed = this.#registries
      .filter(({ name }) => versions.changedAt[name] !== this.#versions.changedAt[name]);
    const loaded = await Promise.all(changed.map(({ load }) => load()));
    this.#reflect(versions, row?.versionstamp ?? null, guard?.versionstamp ?? null);
    for (const apply of loaded) apply();
    this.readAt = startedAt;
  }

  #reflect(versions: Versions, versionstamp: string | null, guard: string | null): void {
    this.#versions = versions;
    this.#versionstamp = versionstamp;
    if (guard !== this.#guard.versionstamp) this.#guard = { key: GUARD, versionstamp: guard };
  }
}
