import { Buffer } from "node:buffer";
import { invalid } from "../base/errors.ts";
import { tryParse } from "../base/json.ts";
import type { Key } from "../store/change.ts";
import type { Range } from "../store/reader.ts";
import { after } from "../store/sweep.ts";
import { idOf } from "../sume/answer.ts";
import { isStorableKey } from "./keys.ts";
import { KEYS, type SubmitRepository } from "./repository.ts";
import type { State, Submit } from "./submit.ts";

export interface Query {
  state?: State;
  prefix?: string;
  jobId?: string;
  limit: number;
  cursor?: string;
}

export interface Page {
  submits: Submit[];
  nextCursor: string | null;
}

/** `accepted` with a prefix has no index of its own, and reads at most this many rows for a page. */
const MAX_SCAN = 1000;
/** Sorts after every character of a key. */
const PAST_KEYS = "\x7f";

/** A page of submits: in order of key, or newest first for `accepted` alone. */
export async function listSubmits(records: SubmitRepository, query: Query): Promise<Page> {
  const { state, prefix = "", jobId, limit } = query;
  const matches = (submit: Submit | null): submit is Submit =>
    !!submit && (!state || submit.state === state) && submit.key.startsWith(prefix);
  if (!isStorableKey(prefix)) return { submits: [], nextCursor: null };
  if (jobId !== undefined) {
    const link = idOf(jobId) === null ? null : await records.linkOf(jobId);
    return { submits: [link && await records.get(link.key)].filter(matches), nextCursor: null };
  }

  const byTime = state === "accepted" && prefix === "";
  const indexed = byTime || (state !== undefined && state !== "accepted");
  const root = byTime ? KEYS.bySettling(state) : indexed ? KEYS.byState(state) : [KEYS.submits];
  const rangeAfter = (last: Key | undefined): Range => {
    const at = last && [...root, ...last];
    if (byTime) return { prefix: root, end: at, reverse: true, limit: limit + 1 };
    const start = at ? after(at) : [...root, prefix];
    return { prefix: root, start, end: [...root, prefix + PAST_KEYS], limit: limit + 1 };
  };

  const submits: Submit[] = [];
  let last = query.cursor === undefined ? undefined : readCursor(query.cursor, byTime, prefix);
  for (let scanned = 0; submits.length < limit && scanned < MAX_SCAN; scanned += limit) {
    const entries = await records.store.list<Submit>(rangeAfter(last));
    const taken = entries.slice(0, limit - submits.length);
    const rows = indexed
      ? await Promise.all(taken.map(({ key }) => records.get(key.at(-1) as string)))
      : taken.map(({ value }) => value);
    submits.push(...rows.filter(matches));
    if (taken.length === entries.length) return { submits, nextCursor: null };
    last = taken.at(-1)!.key.slice(root.length);
  }
  return { submits, nextCursor: Buffer.from(JSON.stringify(last)).toString("base64url") };
}

function readCursor(cursor: string, byTime: boolean, prefix: string): Key {
  const last = tryParse(Buffer.from(cursor, "base64url").toString());
  const [time, key] = Array.isArray(last) ? byTime ? last : [0, ...last] : [];
  if (
    typeof time === "number" && typeof key === "string" && isStorableKey(key) &&
    key.startsWith(prefix)
  ) {
    return byTime ? [time, key] : [key];
  }
  throw invalid("cursor", "must be the next_cursor of a page with the same state and prefix.");
}

/** How long the handed-over submit that is first in line has been due. */
export async function backlogAgeMs({ store }: SubmitRepository): Promise<number> {
  const [first] = await store.list({ prefix: KEYS.backlog, limit: 1 });
  const now = store.context.runtime.now();
  return first ? Math.max(0, Math.round(now - (first.key[1] as number))) : 0;
}
