import { pMapIterable } from "p-map";
import { sha256 } from "../../base/crypto.ts";
import { Semaphore } from "../../base/semaphore.ts";
import type { Config } from "../../config.ts";
import { chargeFor, jobsOf } from "../../model/charges.ts";
import { draftOfBytes } from "../../model/draft.ts";
import { lookAlikeKey } from "../../model/keys.ts";
import { recoverRun } from "../../model/recover_run.ts";
import type { Submit } from "../../model/submit.ts";
import type { Spend } from "../../spend/spend.ts";
import { Change, type Key } from "../../store/change.ts";
import type { Entry } from "../../store/reader.ts";
import type { Store } from "../../store/store.ts";
import { type JobLink, KEYS } from "../indexes.ts";
import type { SubmitRepository } from "../repository.ts";
import { convertRecord } from "./convert_record.ts";
import { OLD_KEYS, type OldFollow, type OldJobLink, type OldSubmit } from "./format_1.ts";
import { UNCONVERTED } from "./lock_out.ts";
import { upgrade } from "./upgrade.ts";

export interface ConverterDeps {
  records: SubmitRepository;
  spend: Spend;
  config: Pick<Config, "eventsUrl" | "keyWindowMs">;
}

/** An old record, or the empty bytes that stand in its place on a shared store. */
type OldRow = OldSubmit | Uint8Array;

/**
 * Every record is in exactly one of these. Their order gives the key that look-alike ids share to
 * the spelling that most surely has a job.
 */
const INDEXES = [
  OLD_KEYS.bySettling("accepted"),
  OLD_KEYS.byState("in_doubt"),
  OLD_KEYS.byState("parked"),
  OLD_KEYS.byState("queued"),
  OLD_KEYS.bySettling("withdrawn"),
  OLD_KEYS.bySettling("rejected"),
];

/** Enough rows to fill the commits that can be under way at once. */
const AT_ONCE = 320;
const BODY_BYTES_AT_ONCE = 4 * 1024 * 1024;
const ID_HASH_CHARS = 14;

/**
 * Converts what a store holds in format 1. Each old row is deleted in the commit that replaces it,
 * so what is left of them is what remains to be done.
 *
 * Rows that are written in the order of their keys share pages on disk, and scattered ones do not.
 * So the records, their keys and their jobs are converted in three passes, each in its own order.
 */
export class Converter {
  /** The pass under way, and how many rows it has handled. */
  progress = { step: "waiting for another sidecar", done: 0 };
  #store: Store;
  #hasEvents = false;
  #reading = new Semaphore(BODY_BYTES_AT_ONCE);

  constructor(private readonly deps: ConverterDeps) {
    this.#store = deps.records.store;
  }

  /** Converts a store that nobody is serving. */
  async convertAll(): Promise<void> {
    this.#hasEvents = await this.#hadEvents();
    await this.#pass("1 of 4: records", INDEXES, (entry) => this.#convertRecord(entry, false));
    await this.#pass<OldRow>("2 of 4: keys", [OLD_KEYS.records], (row) => this.#convertKey(row));
    await this.#convertJobs();
  }

  /** Converts the few records that an old sidecar has added to a store that is being served. */
  async convertStrays(): Promise<void> {
    this.#hasEvents = await this.#hadEvents();
    await this.#pass("strays", INDEXES, (entry) => this.#convertRecord(entry, true));
    await this.#convertJobs();
  }

  async #convertJobs(): Promise<void> {
    const { jobLinks, follows } = OLD_KEYS;
    await this.#pass<OldJobLink>("3 of 4: jobs", [jobLinks], (link) => this.#convertLink(link));
    await this.#pass<OldFollow>("4 of 4: tasks", [follows], (task) => this.#convertFollow(task));
  }

  async #pass<T>(
    step: string,
    prefixes: Key[],
    convert: (entry: Entry<T>) => Promise<void>,
  ): Promise<void> {
    this.progress = { step, done: 0 };
    for (const prefix of prefixes) {
      const rows = this.#store.scan<T>({ prefix });
      for await (const _ of pMapIterable(rows, convert, { concurrency: AT_ONCE })) {
        this.progress.done++;
      }
    }
  }

  /** Whether the old sidecars had an events URL, which this one may have been started without. */
  async #hadEvents(): Promise<boolean> {
    if (this.deps.config.eventsUrl !== undefined || this.#store.count("events") > 0) return true;
    const tasks = await this.#store.list<OldFollow>({ prefix: OLD_KEYS.follows, limit: 100 });
    return tasks.some(({ value }) => !value.webhook);
  }

  /** Unless `withKey`, the rows that would be scattered are left to the later passes. */
  async #convertRecord(indexEntry: Entry<unknown>, withKey: boolean): Promise<void> {
    const key = indexEntry.key.at(-1) as string;
    const old = await this.#readOld(key);
    if (!old) return;
    const submit = await this.#convert(old);
    const alias = await this.#aliasOf(submit);
    for (const aliases of alias ? [[alias], []] : [[]]) {
      const change = withoutIndexRows(old);
      const isStored = withKey
        ? await this.deps.records.create(submit, [key, ...aliases], this.#retire(change, key))
        : await this.#store.commit(this.#withBareRecord(change, submit, aliases)) !== null;
      if (isStored) return;
      if (change.sharedCheck?.hasFailed) return await this.#convertRecord(indexEntry, withKey);
    }
    // Usually another sidecar has just converted this same record.
    if (!withKey || !await this.#readOld(key)) return;
    this.#store.context.log.write("error", "an old and a new sidecar both took a key", { key });
    await this.#store.commit(this.#retire(withoutIndexRows(old), key));
  }

  async #convert(old: OldSubmit): Promise<Submit> {
    return upgrade(convertRecord(old, {
      id: idOf(old),
      now: this.#store.context.runtime.now(),
      model: await this.#modelOf(old),
      hasEvents: this.#hasEvents,
      keyWindowMs: this.deps.config.keyWindowMs,
      hourOf: (time) => this.deps.spend.hourOf(time),
    }));
  }

  /** Adds all that the repository would write for a new record, but its key, order and job rows. */
  #withBareRecord(change: Change, submit: Submit, aliases: string[]): Change {
    const row = [KEYS.records, submit.id];
    change.expect(row, null).set(row, submit);
    for (const alias of aliases) {
      change.expect([...KEYS.keys, alias], null).set([...KEYS.keys, alias], submit.id);
    }
    this.deps.records.writeAlongside(change, null, { ...submit, ids: undefined });
    for (const { id } of jobsOf(submit)) change.forget(KEYS.job(id));
    return change;
  }

  async #convertKey({ value: old }: Entry<OldRow>): Promise<void> {
    if (old instanceof Uint8Array) return;
    const id = idOf(old);
    // An old sidecar that escaped the seal may have added this record since the first pass.
    if (this.#store.shared && !await this.#store.get([KEYS.records, id])) return;
    const change = new Change().set([...KEYS.keys, old.key], id);
    const run = recoverRun(old.key);
    if (run) change.set([...KEYS.byFacet("order", run.order), id]);
    await this.#store.commit(this.#retire(change, old.key));
  }

  async #convertLink({ key, value }: Entry<OldJobLink>): Promise<void> {
    const id = await this.deps.records.idOf(value.key);
    if (id === null) return;
    const link: JobLink = { id, attempt: value.attempt };
    await this.#store.commit(new Change().delete(key).set(KEYS.job(key.at(-1) as string), link));
  }

  /** A task that a webhook began keeps that webhook. Any other shows that an event is still owed. */
  async #convertFollow({ key, value, versionstamp }: Entry<OldFollow>): Promise<void> {
    const { records } = this.deps;
    const name = key.at(-1) as string;
    const { since, webhook } = value;
    const change = new Change().expect(key, versionstamp).delete(key);
    const now = this.#store.context.runtime.now();
    if (webhook) records.followUps.jobs.add(change, now, name, { since, webhook, urgent: true });
    else {
      const link = await records.linkOf(name);
      if (!link) return;
      const submit = await records.update(
        link.id,
        (current) => current.owesEvents ? current : { ...current, owesEvents: true },
      );
      const statusPath = chargeFor(submit, name)?.job?.statusPath;
      const follow = { since, recordId: link.id, statusPath };
      records.followUps.jobs.add(change, now, `${name} owed`, follow);
    }
    await this.#store.commit(change);
  }

  async #readOld(key: string): Promise<OldSubmit | null> {
    const row = await this.#store.get<OldRow>([...OLD_KEYS.records, key]);
    return !row || row.value instanceof Uint8Array ? null : row.value;
  }

  /** The model decides a submit's queue and helps to find its job. An accepted one needs neither. */
  async #modelOf({ state, request }: OldSubmit): Promise<string | undefined> {
    const { path, headers, body } = request;
    if (state === "accepted" || !body) return undefined;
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

  /** Makes `change` remove an old record's own row. */
  #retire(change: Change, key: string): Change {
    const row = [...OLD_KEYS.records, key];
    // An old sidecar that escaped the seal would take a missing row for a new key, and send it.
    return this.#store.shared ? change.set(row) : change.delete(row);
  }
}

/** The same in every pass and in every sidecar. Like any record's id, it rises with time. */
function idOf({ createdAt, key }: OldSubmit): string {
  return createdAt.toString(36) + sha256(key).slice(0, ID_HASH_CHARS);
}

/** A change that removes an old record from the old indexes, which marks it as converted. */
function withoutIndexRows(old: OldSubmit): Change {
  const { key, state } = old;
  const change = new Change().count(UNCONVERTED, -1);
  if (state !== "accepted") change.delete([...OLD_KEYS.byState(state), key]);
  if ("settledAt" in old) change.delete([...OLD_KEYS.bySettling(state), old.settledAt, key]);
  if (old.state === "queued") {
    change.delete([...OLD_KEYS.backlog, old.dueAt, key]).delete([...OLD_KEYS.awaited, key]);
  }
  return change;
}
