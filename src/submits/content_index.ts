import { sha256 } from "../base/crypto.ts";
import { firstIdAt, risingId } from "../base/rising_ids.ts";
import type { Change, Key } from "../store/change.ts";
import { nameOfKey } from "../store/keys.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import { type ContentLink, KEYS } from "./indexes.ts";
import type { Submit } from "./submit.ts";

/** What makes two requests the same for a caller that cannot keep a key. */
export interface Content {
  tenant: string | undefined;
  fingerprint: string;
  take?: number;
}

/** What a look at the index showed. A commit can be made to depend on its `versionstamp`. */
export interface SeenLink {
  link: ContentLink | undefined;
  versionstamp: string | null;
}

/** The form of a key that is made for a call is part of the stored format. */
const HASH_CHARS = 24;
const COUNT_DIGITS = 9;
const FIRST_USE = "first_use";
/** Other sidecars learn of a registry's entry within this time. */
const SPREAD_MS = 1500;

/**
 * Finds the submit that was last opened for some content. A row for every submit would cost a fifth
 * of the store's work, so new submits get one only once a call has been matched by content. Those
 * from just before that are read from the records themselves.
 */
export class ContentIndex {
  #fromBeforeFirstUse: Promise<Map<string, ContentLink>> | undefined;

  private constructor(
    private readonly store: Store,
    private readonly times: Registry<number>,
    readonly windowMs: number,
  ) {}

  static async open(store: Store, windowMs: number): Promise<ContentIndex> {
    return new ContentIndex(store, await Registry.open(store, "content_index"), windowMs);
  }

  async find(content: Content): Promise<SeenLink> {
    this.#fromBeforeFirstUse ??= this.#begin().catch((error) => {
      this.#fromBeforeFirstUse = undefined;
      throw error;
    });
    const unindexed = await this.#fromBeforeFirstUse;
    const key = keyOf(content);
    const entry = await this.store.get<ContentLink>(key);
    return {
      link: entry?.value ?? unindexed.get(nameOfKey(key)),
      versionstamp: entry?.versionstamp ?? null,
    };
  }

  /**
   * The key for a call that brought none. It is the content's hash and a count, and not random, so
   * that a store which was restored comes to the same key, and finds the job under it.
   */
  async nextKey(content: Content): Promise<{ key: string; lastId: string | undefined }> {
    const stem = `content-${sha256(nameOfKey(keyOf(content))).slice(0, HASH_CHARS)}-`;
    const [last] = await this.store.list<string>({
      prefix: KEYS.keys,
      start: [...KEYS.keys, `${stem}0`],
      end: [...KEYS.keys, `${stem}:`],
      reverse: true,
      limit: 1,
    });
    // Only a caller that chose such a key for itself can have spoilt the count.
    const digits = last ? String(last.key.at(-1)).slice(stem.length) : "0";
    if (!/^0(\d{8})?$/.test(digits)) {
      return {
        key: `content-${risingId(this.store.context.runtime.now(), this.store.owner)}`,
        lastId: undefined,
      };
    }
    return {
      key: stem + String(Number(digits) + 1).padStart(COUNT_DIGITS, "0"),
      lastId: last?.value,
    };
  }

  /** Makes `change` fail unless the index is still as `seen`. */
  expect(change: Change, content: Content, seen: SeenLink): void {
    change.expect(keyOf(content), seen.versionstamp);
  }

  /** Makes `change` name a new record as the one for its content. */
  addNew(change: Change, content: Content, id: string): void {
    if (this.times.size > 0) this.add(change, content, id);
  }

  /** For a record that is opened again. Its id does not tell when, so it always gets a row. */
  add(change: Change, content: Content, id: string): void {
    change.set(keyOf(content), { id, at: this.store.context.runtime.now() } satisfies ContentLink);
  }

  /** Turns the index on, and returns the links of the recent submits that may have no row. */
  async #begin(): Promise<Map<string, ContentLink>> {
    const { store, windowMs } = this;
    const { clock, runtime, tasks } = store.context;
    const firstUse = this.times.get(FIRST_USE) ?? runtime.now();
    if (this.times.size === 0) await this.times.set(FIRST_USE, firstUse);
    const links = new Map<string, ContentLink>();
    const since = clock.earliest() - windowMs;
    if (firstUse + SPREAD_MS < since) return links;
    if (store.shared) await tasks.sleep(Math.min(firstUse, runtime.now()) + SPREAD_MS);
    const start = [KEYS.records, firstIdAt(since)];
    for await (const { value } of store.scan<Submit>({ prefix: [KEYS.records], start })) {
      const { id, tenant, request: { fingerprint }, createdAt: at } = value;
      const mayLackRow = at >= since && at <= firstUse + SPREAD_MS;
      if (mayLackRow) links.set(nameOfKey(keyOf({ tenant, fingerprint })), { id, at });
    }
    return links;
  }
}

function keyOf({ tenant, fingerprint, take }: Content): Key {
  return KEYS.content(tenant, fingerprint, take);
}
