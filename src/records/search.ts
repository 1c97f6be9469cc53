// Finds submits from whatever a person has in hand: an order, a tenant, a job id, part of a key.
import { idToken, normaliseId } from "../base/ids.ts";
import { LIMITS } from "../base/limits.ts";
import { FACETS, type Filter, matches } from "../model/filter.ts";
import { identityOf, messageKey, runKey } from "../model/keys.ts";
import { readableKey } from "../model/readable_key.ts";
import type { Submit } from "../model/submit.ts";
import { after } from "../store/keys.ts";
import { type Count, countSubmits } from "./count.ts";
import { KEYS } from "./indexes.ts";
import { listSubmits } from "./listing.ts";
import { upgrade } from "./older_formats/upgrade.ts";
import type { SubmitRepository } from "./repository.ts";

/** The ids that have an index, in the order in which their matches are given. */
const ID_FACETS = ["order", "messageId", "tenant", "batch"] as const;
type IdFacet = typeof ID_FACETS[number];

/** The submits that match in one way. */
export interface Matches extends Count {
  field: IdFacet | "key" | "jobId";
  /** "holds" is about the key and all the ids together. */
  how: "is" | "begins" | "holds";
  /** The first few. A match that is not exact is left out if a better one has the same submit. */
  submits: Submit[];
  /** Lists them all, where a filter can. */
  filter?: Filter;
}

const SHOWN = 10;
/** The middle of an id has no index, so loose words are sought in this many of the newest submits. */
export const NEWEST_SCANNED = 500;
const LAST_CHARACTER = "\u{10ffff}";

/** Exact matches come first. They, and the beginnings of keys and ids, cover the whole store. */
export async function search(records: SubmitRepository, given: string): Promise<Matches[]> {
  const text = normaliseId(given);
  if (text === "") return [];
  const found = await Promise.all([
    byKey(records, given.trim()),
    byJob(records, text),
    ...ID_FACETS.map((facet) => byId(records, facet, text)),
    ...keyPrefixes(text).map((prefix) => byKeyPrefix(records, prefix)),
    ...ID_FACETS.map((facet) => byIdPrefix(records, facet, text)),
    byWords(records, text),
  ]);
  return withoutRepeats(found);
}

function withoutRepeats(found: Matches[]): Matches[] {
  const seen = new Set<string>();
  // Any other way of matching a tenant's or a batch's submits would only list them again.
  const covered = found.filter(({ how, count }) => how === "is" && count > 0);
  const isCovered = (submit: Submit): boolean =>
    covered.some(({ filter }) => filter && matches(filter, submit));
  return found.flatMap((group) => {
    const fresh = group.how === "is"
      ? group.submits
      : group.submits.filter((submit) => !seen.has(submit.id) && !isCovered(submit));
    const submits = fresh.slice(0, SHOWN);
    for (const { id } of submits) seen.add(id);
    const count = group.count - (group.submits.length - fresh.length);
    return submits.length === 0 ? [] : [{ ...group, submits, count }];
  });
}

async function byKey(records: SubmitRepository, text: string): Promise<Matches> {
  // A record from release 0.1.0 has no ids, so its message can be found only by the key made from it.
  const ofMessage = await records.find(messageKey({ id: text, item: "0", purpose: "gen" }));
  const submit = await records.find(text) ?? await records.find(identityOf(text)?.key ?? text) ??
    (ofMessage?.ids ? null : ofMessage);
  return whole("key", "is", submit ? [submit] : []);
}

async function byJob(records: SubmitRepository, jobId: string): Promise<Matches> {
  return whole("jobId", "is", (await listSubmits(records, { jobId, limit: 1 })).submits);
}

async function byId(records: SubmitRepository, field: IdFacet, text: string): Promise<Matches> {
  const filter = { [field]: text };
  const { submits, nextCursor } = await listSubmits(records, { ...filter, limit: SHOWN });
  const count = nextCursor === null ? null : await countSubmits(records, filter);
  return { ...whole(field, "is", submits), ...count, filter };
}

async function byKeyPrefix(records: SubmitRepository, prefix: string): Promise<Matches> {
  const { submits, nextCursor } = await listSubmits(records, { prefix, limit: 2 * SHOWN });
  return { ...whole("key", "begins", submits), isExact: nextCursor === null, filter: { prefix } };
}

async function byIdPrefix(
  records: SubmitRepository,
  field: IdFacet,
  text: string,
): Promise<Matches> {
  // A very long id stands in the index as a hash, which has no beginning.
  if (idToken(text) !== text) return whole(field, "begins", []);
  const exact = KEYS.byFacet(field, text);
  const rows = await records.store.list({
    prefix: exact.slice(0, -1),
    start: after([...exact, LAST_CHARACTER]),
    end: KEYS.byFacetToken(field, text + LAST_CHARACTER),
    limit: 2 * SHOWN + 1,
  });
  const submits = await Promise.all(
    rows.slice(0, 2 * SHOWN).map(({ key }) => records.get(String(key.at(-1)))),
  );
  return { ...whole(field, "begins", submits), isExact: rows.length <= 2 * SHOWN };
}

async function byWords(records: SubmitRepository, text: string): Promise<Matches> {
  const words = fold(text).split(/\s+/);
  const newest = await records.store
    .list({ prefix: [KEYS.records], reverse: true, limit: NEWEST_SCANNED });
  const holding = newest.map(({ value }) => upgrade(value)).filter((submit) => {
    const ids = ID_FACETS.map((facet) => FACETS[facet](submit) ?? "");
    const folded = fold([readableKey(submit.key), ...ids].join(" "));
    return words.every((word) => folded.includes(word));
  });
  // The shortest key that holds "77" is order 77, not order 1770.
  return whole("key", "holds", holding.sort((a, b) => a.key.length - b.key.length));
}

function whole(field: Matches["field"], how: Matches["how"], submits: Submit[]): Matches {
  return { field, how, submits, count: submits.length, isExact: true };
}

/** Whole parts go first, because in order of key "acme:order-770" comes before "acme:order-77:". */
function keyPrefixes(text: string): string[] {
  const parts = text.split(":").map(asRunPart).join(":");
  return [...new Set([`${asRunPart(text)}:`, `${parts}:`, parts, text])];
}

/** An id as it stands in a run's key. */
function asRunPart(id: string): string {
  if (id.trim() === "" || id.length > LIMITS.keyChars) return id;
  return runKey({ tenant: id, order: "-", format: "-", version: "-" }).split(":")[0];
}

function fold(text: string): string {
  return text.normalize("NFKC").toLowerCase();
}
