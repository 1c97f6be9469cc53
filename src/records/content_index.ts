import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { CLOCK_SLACK_MS } from "../base/clock.ts";
import { draining } from "../base/errors.ts";
import { risingId } from "../base/rising_ids.ts";
import { type Content, relationTo } from "../model/content.ts";
import { contentKeyStem } from "../model/keys.ts";
import { isOpen, latest, type State, type Submit } from "../model/submit.ts";
import { Change, type Key } from "../store/change.ts";
import { nameOfKey } from "../store/keys.ts";
import { Registry } from "../store/registry.ts";
import type { Store } from "../store/store.ts";
import { type ContentLink, KEYS } from "./indexes.ts";
import { isFromFormat2 } from "./older_formats/upgrade.ts";
import type { SubmitRepository } from "./repository.ts";

/** What a look at the index showed. A commit can be made to depend on it. */
export interface SeenLink {
  key: Key;
  /** From the content's own row, and then from the one that calls with keys write. */
  links: ContentLink[];
  versionstamp: string | null;
}

export interface Linked {
  repeats?: Submit;
  /** The ids of those that came to nothing, whose order the call goes on with. */
  replaces: string[];
}

/** The form of a key that is made for a call is part of the stored format. */
const COUNT_DIGITS = 9;
const FIRST_USE = "first_use";
const FILLED = "filled";
/**
 * Ends the key of the row that is written by calls which are not matched by content. They do not
 * look first, so in one row they could displace a submit that will be repeated by content.
 */
const BY_KEY = "by_key";
const FILLED_AT_ONCE = 256;
/** A submit can move while these are read, so the short lists are read before and after the queue. */
const UNSETTLED: State[] = ["in_doubt", "parked", "queued", "in_doubt", "parked"];
const REPEATED_WHEN_SETTLED: State[] = ["accepted", "withdrawn", "rejected"];

/**
 * Finds the submit that was last opened for some content. A row for every submit would cost a fifth
 * of the store's work, so new submits get one only once a call has been matched by content. That
 * first call also gives a row to each older submit that can still be repeated.
 */
export class ContentIndex {
  #filling: Promise<void> | undefined;

  private constructor(
    private readonly store: Store,
    private readonly records: SubmitRepository,
    private readonly times: Registry<number>,
    private readonly windowMs: number,
  ) {}

  static async open(records: SubmitRepository, windowMs: number): Promise<ContentIndex> {
    const { store } = records;
    return new ContentIndex(store, records, await Registry.open(store, "content_index"), windowMs);
  }

  /** The time to which the repeat window reaches back. */
  windowStart(): number {
    return this.store.context.clock.earliest() - this.windowMs;
  }

  async find(content: Content): Promise<SeenLink> {
    if (this.times.get(FILLED) === undefined) {
      await (this.#filling ??= this.#fill().finally(() => this.#filling = undefined));
    }
    return await this.#read(keyOf(content));
  }

  /** Whether a submit has been opened for the content since it was looked at. */
  async hasMoved(seen: SeenLink): Promise<boolean> {
    return !isDeepStrictEqual(await this.#read(seen.key), seen);
  }

  /** The submits that the links name, by what a call with this content is to each. */
  async linked({ links }: SeenLink, { fingerprint }: Content): Promise<Linked> {
    const linked: Linked = { replaces: [] };
    for (const { id, at } of links) {
      const submit = await this.records.get(id);
      const { request, updatedAt } = latest(submit);
      if (request.fingerprint !== fingerprint) continue;
      // The window runs from the end of sending, since a caller may go on repeating until then.
      const relation = relationTo(submit, Math.max(at, updatedAt), this.windowStart());
      if (relation === "repeats") return { repeats: submit, replaces: [] };
      if (relation === "replaces" && !submit.replacedBy) linked.replaces.push(id);
    }
    return linked;
  }

  /**
   * The submit that has replaced this one. Format 2 did not note that, so for its records it is taken
   * to be any later one that a call matched by the same content has opened.
   */
  async successorOf(submit: Submit): Promise<string | undefined> {
    const content = contentIn(submit);
    if (submit.replacedBy || !content || !isFromFormat2(latest(submit))) return submit.replacedBy;
    const id = (await this.store.get<ContentLink>(keyOf(content)))?.value.id;
    return id !== undefined && id > submit.id ? id : undefined;
  }

  /**
   * The key for a call that brought none. It is the content's hash and a count, and not random, so
   * that a store which was restored comes to the same key, and finds the job under it.
   */
  async nextKey(content: Content): Promise<{ key: string; lastId: string | undefined }> {
    const stem = keyStemOf(content);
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

  /** Makes `change` name a new record as the one for its content. */
  addNew(change: Change, submit: Submit, seen: SeenLink | undefined): void {
    if (this.times.size > 0) this.add(change, submit, seen);
  }

  /** For a record that is opened again, which always gets a row. `seen` is the call's look, if any. */
  add(
    change: Change,
    submit: Submit,
    seen: SeenLink | undefined,
    at = this.store.context.runtime.now(),
  ): void {
    const content = contentIn(submit);
    if (!content) return;
    const key = keyOf(content);
    change.set(seen ? key : [...key, BY_KEY], { id: submit.id, at } satisfies ContentLink);
  }

  async #read(key: Key): Promise<SeenLink> {
    const rows = await Promise.all(
      [key, [...key, BY_KEY]].map((each) => this.store.get<ContentLink>(each)),
    );
    const links = rows.flatMap((row) => row?.value ?? []);
    return { key, links, versionstamp: rows[0]?.versionstamp ?? null };
  }

  /** Turns the index on, and fills in the older submits. It is safe to repeat, on any replica. */
  async #fill(): Promise<void> {
    const { runtime } = this.store.context;
    const firstUse = this.times.get(FIRST_USE) ?? runtime.now();
    if (this.times.size === 0) await this.times.set(FIRST_USE, firstUse);
    await pMap(this.#repeatableIds(), (id) => this.#fillIn(id), { concurrency: FILLED_AT_ONCE });
    await this.times.set(FILLED, runtime.now());
  }

  /** The submits that have not settled, however old, and those that settled within the window. */
  async *#repeatableIds(): AsyncGenerator<string> {
    const since = this.windowStart();
    for (const state of UNSETTLED) {
      for await (const row of this.store.scan<string>({ prefix: KEYS.byState(state) })) {
        yield row.value;
      }
    }
    for (const prefix of REPEATED_WHEN_SETTLED.map(KEYS.bySettling)) {
      // What settles later is new or was listed above, and would keep a busy store reading.
      const end = [...prefix, this.store.context.clock.latest() + CLOCK_SLACK_MS];
      for await (const { key } of this.store.scan({ prefix, start: [...prefix, since], end })) {
        yield key.at(-1) as string;
      }
    }
  }

  /** Gives the submit its content's row, unless that names one which can be repeated for as long. */
  async #fillIn(id: string): Promise<void> {
    if (this.store.context.tasks.stopping) throw draining();
    const submit = await this.records.get(id);
    const content = contentIn(submit);
    if (!content) return;
    const seen = await this.#read(keyOf(content));
    if (seen.links.some((link) => link.id === id)) return;
    const { repeats } = await this.linked(seen, content);
    const [own, holder] = [latest(submit), repeats && latest(repeats)];
    const outlasts = !holder ||
      (relationTo(submit, own.updatedAt, this.windowStart()) === "repeats" &&
        !isOpen(holder) && (isOpen(own) || own.updatedAt > holder.updatedAt));
    if (!outlasts) return;
    const change = new Change().expect(seen.key, seen.versionstamp);
    this.add(change, submit, seen, submit.createdAt);
    if (await this.store.commit(change) === null) await this.#fillIn(id);
  }
}

/** How the keys begin that are made for calls with this content. */
export function keyStemOf(content: Content): string {
  return contentKeyStem(nameOfKey(keyOf(content)));
}

/** Null for a job that was found at Sume without its request. */
function contentIn(submit: Submit): Content | null {
  const { fingerprint } = latest(submit).request;
  return fingerprint === null ? null : { tenant: submit.tenant, fingerprint, take: submit.take };
}

function keyOf({ tenant, fingerprint, take }: Content): Key {
  return KEYS.content(tenant, fingerprint, take);
}
