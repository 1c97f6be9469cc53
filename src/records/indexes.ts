// The keys under which records and their indexes are stored. They are part of the stored format.
// Only the repository writes them, and only the queries in this folder read them.
import { idToken } from "../base/ids.ts";
import { type Facet, FACET_NAMES, FACETS } from "../model/filter.ts";
import { isHandedOver, isSettled, latest, type State, type Submit } from "../model/submit.ts";
import type { Change, Key } from "../store/change.ts";
import { isSameKey } from "../store/keys.ts";

/** Enough of a fingerprint that two requests never share it by chance. */
const CONTENT_CHARS = 32;

export const KEYS = {
  /** `[…, id]` holds the record. */
  records: "record",
  /** `[…, key]` holds the id. A record can have several keys, and a key never changes its record. */
  keys: ["key"] as Key,
  /** `[…, key]` holds the id, for every state but `accepted`, which nearly all records have. */
  byState: (state: State): Key => ["in_state", state],
  /** `[…, settledAt, id]`. */
  bySettling: (state: State): Key => ["ended", state],
  /** `[…, lateResultAt, id]`: results that came after retention had passed. */
  lateResults: ["ended", "late_result"] as Key,
  /** Holds the last key of one of the indexes above that retention has passed. */
  retentionMark: (index: Key): Key => ["retention", ...index],
  /** `[…, id]`. */
  byFacet: (facet: Facet, value: string): Key => KEYS.byFacetToken(facet, idToken(value)),
  /** The same, for a value that is known only by its token. */
  byFacetToken: (facet: Facet, token: string): Key => ["by", facet, token],
  /** `[…, tenant, batch, model, dueAt, id]` holds the start of the wait: queued and handed over. */
  queues: ["line"] as Key,
  /** `[…, id]`: queued for callers who wait. */
  awaited: ["waited_for"] as Key,
  /** Holds a `JobLink`. */
  job: (jobId: string): Key => ["job_of", jobId],
  /** Holds a `ContentLink`. */
  content: (
    tenant: string | undefined,
    fingerprint: string,
    take = 1,
  ): Key => ["content", fingerprint.slice(0, CONTENT_CHARS), idToken(tenant), take],
  /** `[…, batch]` is a total: the count of each outcome, and the micros in each state of charge. */
  batches: ["batch"] as Key,
  /** `[…, problem]` is a total, whose `submits` counts those that have the problem. */
  problems: ["problem"] as Key,
} as const;

export interface JobLink {
  /** The record's id. */
  id: string;
  attempt: number;
}

/** The submit that was last opened for one tenant, path and body, and when. */
export interface ContentLink {
  id: string;
  at: number;
}

/** What the submits of one queue in the backlog have in common. */
export interface QueueName {
  tenant: string;
  batch: string;
  model: string;
}

export function queueOf(submit: Submit): QueueName {
  const { tenant, batch } = submit;
  const { model, path } = latest(submit).request;
  return { tenant: idToken(tenant), batch: idToken(batch), model: idToken(model ?? path) };
}

/** Adds to `change` the index rows that come and go when `before` becomes `after`. */
export function writeIndexes(change: Change, before: Submit | null, after: Submit): void {
  const [old, fresh] = [before ? stateRows(before) : [], stateRows(after)];
  for (const [key] of old) if (!fresh.some(([other]) => isSameKey(key, other))) change.delete(key);
  for (const [key, value] of fresh) {
    if (!old.some(([other]) => isSameKey(key, other))) change.set(key, value);
  }
  for (const facet of FACET_NAMES) {
    const [was, is] = [before ? FACETS[facet](before) : undefined, FACETS[facet](after)];
    if (was === is) continue;
    if (was !== undefined) change.delete([...KEYS.byFacet(facet, was), after.id]);
    if (is !== undefined) change.set([...KEYS.byFacet(facet, is), after.id]);
  }
}

function stateRows(submit: Submit): [key: Key, value?: unknown][] {
  const { id, key } = submit;
  const attempt = latest(submit);
  const { state } = attempt;
  const rows: [Key, unknown?][] = state === "accepted" ? [] : [[[...KEYS.byState(state), key], id]];
  if (isSettled(attempt)) {
    rows.push([[...KEYS.bySettling(state), attempt.settledAt, id]]);
    if (attempt.lateResultAt) rows.push([[...KEYS.lateResults, attempt.lateResultAt, id]]);
  } else if (attempt.state === "queued" && isHandedOver(attempt)) {
    const { tenant, batch, model } = queueOf(submit);
    const { from, forMs } = attempt.due;
    rows.push([[...KEYS.queues, tenant, batch, model, from + forMs, id], from]);
  } else if (state === "queued") rows.push([[...KEYS.awaited, id]]);
  return rows;
}
