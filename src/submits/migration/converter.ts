import { pMapIterable } from "p-map";
import type { Config } from "../../config.ts";
import { risingId } from "../../base/rising_ids.ts";
import { Semaphore } from "../../base/semaphore.ts";
import type { Spend } from "../../spend/spend.ts";
import { Change, type Key } from "../../store/change.ts";
import type { Entry } from "../../store/reader.ts";
import type { Store } from "../../store/store.ts";
import { draftOfBytes } from "../draft.ts";
import { lookAlikeKey } from "../keys.ts";
import type { SubmitRepository } from "../repository.ts";
import { jobsOf, type Submit } from "../submit.ts";
import { convertRecord } from "./convert_record.ts";
import { OLD_KEYS, type OldFollow, type OldSubmit } from "./format_1.ts";
import { UNCONVERTED } from "./seal_writers.ts";

export interface ConverterDeps {
  records: SubmitRepository;
  spend: Spend;
  config: Pick<Config, "eventsUrl" | "keyWindowMs">;
}

/**
 * Every record is in exactly one of these. The order gives the key that look-alike ids share to the
 * spelling that most surely has a job. The first is in order of time, so most new rows are appended.
 */
const INDEXES = [
  OLD_KEYS.bySettling("accepted"),
  OLD_KEYS.byState("in_doubt"),
  OLD_KEYS.byState("parked"),
  OLD_KEYS.byState("queued"),
  OLD_KEYS.bySettling("withdrawn"),
  OLD_KEYS.bySettling("rejected"),
];

/** Enough to fill the commits that can be under way at once. */
const AT_ONCE = 256;
const BODY_BYTES_AT_ONCE = 4 * 1024 * 1024;

/** Converts whatever a store holds in format 1. Each old row goes in the commit that replaces it. */
export class Converter {
  #store: Store;
  #hasEvents = false;
  #reading = new Semaphore(BODY_BYTES_AT_ONCE);

  constructor(private readonly deps: ConverterDeps) {
    this.#store = deps.records.store;
  }

  async convertAll(): Promise<void> {
    this.#hasEvents = this.deps.config.eventsUrl !== undefined || await this.#showsEvents();
    for (const index of INDEXES) {
      await this.#forEach(index, ({ key }) => this.#convertRecord(key.at(-1) as string));
    }
    await this.#forEach<OldFollow>(OLD_KEYS.follows, (task) => this.#convertFollow(task));
    await this.#forEach(
      OLD_KEYS.jobLinks,
      ({ key }) => this.#store.commit(new Change().delete(key)),
    );
  }

  async #forEach<T>(prefix: Key, work: (entry: Entry<T>) => Promise<unknown>): Promise<void> {
    // Unlike `pMap`, this does not keep a million results.
    const results = pMapIterable(this.#store.scan<T>({ prefix }), work, { concurrency: AT_ONCE });
    for await (const _ of results);
  }

  /** Whether the old sidecars had an events URL, which this one may have been started without. */
  async #showsEvents(): Promise<boolean> {
    const tasks = await this.#store.list<OldFollow>({ prefix: OLD_KEYS.follows, limit: 100 });
    return this.#store.count("events") > 0 || tasks.some(({ value }) => !value.webhook);
  }

  async #convertRecord(key: string): Promise<void> {
    const { records, spend, config } = this.deps;
    const old = await this.#readOld(key);
    if (!old) return;
    const submit = convertRecord(old, {
      id: risingId(old.createdAt, this.#store.owner),
      now: this.#store.context.runtime.now(),
      model: await this.#modelOf(old),
      hasEvents: this.#hasEvents,
      keyWindowMs: config.keyWindowMs,
      hourOf: (time) => spend.hourOf(time),
    });
    const alias = await this.#aliasOf(submit);
    if (alias && await records.create(submit, [key, alias], this.#retiring(old))) return;
    if (await records.create(submit, [key], this.#retiring(old))) return;

    // The key is taken. Usually another sidecar has just converted this same record.
    if (!await this.#readOld(key)) return;
    this.#store.context.log.write("error", "an old and a new sidecar both took a key", { key });
    await this.#store.commit(this.#retiring(old));
  }

  async #readOld(key: string): Promise<OldSubmit | null> {
    const row = await this.#store.get<OldSubmit | Uint8Array>([...OLD_KEYS.records, key]);
    return !row || row.value instanceof Uint8Array ? null : row.value;
  }

  /** The model decides a submit's line and helps to find its job. An accepted one needs neither. */
  async #modelOf({ state, request }: OldSubmit): Promise<string | undefined> {
    if (state === "accepted" || !request.body) return undefined;
    const { path, headers, body } = request;
    return await this.#reading.spend(body.size, async () => {
      const bytes = await this.deps.records.payloads.read(body);
      return bytes ? draftOfBytes(path, headers, bytes).model : undefined;
    });
  }

  /** The key that look-alike ids share, unless it is this record's own key or another record's. */
  async #aliasOf({ key, ids }: Submit): Promise<string | null> {
    const alias = ids && lookAlikeKey(ids);
    return !alias || alias === key || await this.#readOld(alias) ? null : alias;
  }

  /** A change that removes an old record with its index rows. */
  #retiring(old: OldSubmit): Change {
    const { key, state } = old;
    const change = new Change().count(UNCONVERTED, -1);
    // An old sidecar that escaped the seal would take a missing row for a new key, and send it.
    if (this.#store.shared) change.set([...OLD_KEYS.records, key]);
    else change.delete([...OLD_KEYS.records, key]);
    if (state !== "accepted") change.delete([...OLD_KEYS.byState(state), key]);
    if ("settledAt" in old) change.delete([...OLD_KEYS.bySettling(state), old.settledAt, key]);
    if (old.state === "queued") {
      change.delete([...OLD_KEYS.backlog, old.dueAt, key]).delete([...OLD_KEYS.awaited, key]);
    }
    return change;
  }

  /** A task that a webhook began keeps that webhook. Any other shows that an event is still owed. */
  async #convertFollow({ key, value, versionstamp }: Entry<OldFollow>): Promise<void> {
    const { records } = this.deps;
    const name = key.at(-1) as string;
    const { since, webhook } = value;
    const change = new Change().expect(key, versionstamp).delete(key);
    const now = this.#store.context.runtime.now();
    const link = webhook ? null : await records.linkOf(name);
    if (webhook) records.followUps.jobs.add(change, now, name, { since, webhook, urgent: true });
    else if (link) {
      const submit = await records.update(
        link.id,
        (current) => current.owesEvents ? current : { ...current, owesEvents: true },
      );
      const statusPath = jobsOf(submit).find(({ id }) => id === name)?.statusPath;
      records.followUps.jobs.add(change, now, `${name} owed`, {
        since,
        recordId: link.id,
        statusPath,
      });
    }
    await this.#store.commit(change);
  }
}
