import { Buffer } from "node:buffer";
import { invalid } from "../base/errors.ts";
import { tryParse } from "../base/json.ts";
import { FACET_NAMES, type Filter, matches } from "../model/filter.ts";
import { isStorableKey } from "../model/keys.ts";
import type { Submit } from "../model/submit.ts";
import type { Key } from "../store/change.ts";
import { after } from "../store/keys.ts";
import type { Entry, Range } from "../store/reader.ts";
import { idOf } from "../sume/answer.ts";
import { KEYS } from "./indexes.ts";
import type { SubmitRepository } from "./repository.ts";

export interface Query extends Filter {
  limit: number;
  cursor?: string;
  /** With no filter or only a settled `state`, lists by time, and not in order of key. */
  newestFirst?: boolean;
  /** Keeps to an index whose cursors hold no key, since that could be another tenant's. */
  hidesKeys?: boolean;
  /** Turns round a list that would be newest first. */
  oldestFirst?: boolean;
}

export interface Page {
  submits: Submit[];
  nextCursor: string | null;
}

/** An index, and what the rest of its keys are made of. */
interface Index {
  root: Key;
  rest: "key" | "id" | "time and id";
}

/** One index serves a page, and the other filters are applied to at most this many of its records. */
const MAX_SCAN = 500;
/** Sorts after every character of a key. */
const PAST_KEYS = "\x7f";

/** A page of submits. It is in order of key where only `state` or `prefix` narrows it, else newest first. */
export async function listSubmits(records: SubmitRepository, query: Query): Promise<Page> {
  const { prefix = "", jobId, limit } = query;
  if (!isStorableKey(prefix)) return { submits: [], nextCursor: null };
  if (jobId !== undefined) {
    const link = idOf(jobId) === null ? null : await records.linkOf(jobId);
    const found = link ? [await records.get(link.id)] : [];
    return { submits: found.filter((submit) => matches(query, submit)), nextCursor: null };
  }

  const index = indexFor(query);
  const submits: Submit[] = [];
  let last = query.cursor === undefined ? undefined : readCursor(query.cursor, index, prefix);
  for (let scanned = 0, size = limit; scanned < MAX_SCAN; scanned += size, size = 100) {
    const entries = await records.store.list<string>(rangeAfter(index, query, last, size + 1));
    const rows = await Promise.all(
      entries.slice(0, size).map((entry) => read(records, index, entry)),
    );
    for (const [at, submit] of rows.entries()) {
      if (submit && matches(query, submit)) submits.push(submit);
      last = entries[at].key.slice(index.root.length);
      if (submits.length === limit && at < entries.length - 1) return page(submits, last);
    }
    if (entries.length <= size) return { submits, nextCursor: null };
  }
  return page(submits, last);
}

/** Every submit that matches, a page at a time. */
export async function* eachPage(
  records: SubmitRepository,
  filter: Omit<Query, "limit" | "cursor">,
): AsyncGenerator<Submit[]> {
  let cursor: string | undefined;
  while (true) {
    const { submits, nextCursor } = await listSubmits(records, {
      ...filter,
      limit: MAX_SCAN,
      cursor,
    });
    if (submits.length > 0) yield submits;
    if (nextCursor === null) return;
    cursor = nextCursor;
  }
}

/** Whether any submit is in doubt. */
export async function hasDoubt({ store }: SubmitRepository): Promise<boolean> {
  return (await store.list({ prefix: KEYS.byState("in_doubt"), limit: 1 })).length > 0;
}

/** The index that is likely to hold the fewest submits that do not match. */
function indexFor(query: Query): Index {
  const { state, prefix } = query;
  const isRare = !query.hidesKeys && (state === "parked" || state === "in_doubt");
  for (const facet of isRare ? [] : FACET_NAMES) {
    const value = query[facet];
    if (value !== undefined) return { root: KEYS.byFacet(facet, value), rest: "id" };
  }
  // Only an index in order of key can go straight to a prefix.
  const newestFirst = query.newestFirst && !prefix;
  if (state === undefined && newestFirst) return { root: [KEYS.records], rest: "id" };
  if (state === undefined || (state === "accepted" && prefix)) {
    return { root: KEYS.keys, rest: "key" };
  }
  const isSettled = state === "rejected" || state === "withdrawn";
  return state === "accepted" || (newestFirst && isSettled)
    ? { root: KEYS.bySettling(state), rest: "time and id" }
    : { root: KEYS.byState(state), rest: "key" };
}

function rangeAfter(
  { root, rest }: Index,
  { prefix = "", oldestFirst }: Query,
  last: Key | undefined,
  limit: number,
): Range {
  const at = last && [...root, ...last];
  if (rest !== "key" && oldestFirst) return { prefix: root, start: at && after(at), limit };
  if (rest !== "key") return { prefix: root, end: at, reverse: true, limit };
  const start = at ? after(at) : [...root, prefix];
  return { prefix: root, start, end: [...root, prefix + PAST_KEYS], limit };
}

/** The entry's record, or null if the entry is one of its other keys. */
async function read(
  records: SubmitRepository,
  index: Index,
  entry: Entry<string>,
): Promise<Submit | null> {
  const last = entry.key.at(-1) as string;
  if (index.rest !== "key") return await records.get(last);
  const submit = await records.get(entry.value);
  return submit.key === last ? submit : null;
}

function page(submits: Submit[], last: Key | undefined): Page {
  return { submits, nextCursor: Buffer.from(JSON.stringify(last)).toString("base64url") };
}

function readCursor(cursor: string, { rest }: Index, prefix: string): Key {
  const last = tryParse(Buffer.from(cursor, "base64url").toString());
  const hasTime = rest === "time and id";
  const [time, name] = Array.isArray(last) ? hasTime ? last : [0, ...last] : [];
  if (
    typeof time === "number" && typeof name === "string" && isStorableKey(name) &&
    (rest !== "key" || name.startsWith(prefix))
  ) {
    return hasTime ? [time, name] : [name];
  }
  throw invalid("cursor", "must be the next_cursor of a page with the same filters.");
}
