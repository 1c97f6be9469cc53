import { LIMITS } from "../base/limits.ts";
import { isStorableKey, messageKey, runKey, submitKeyOf } from "../submits/keys.ts";
import { listSubmits } from "../submits/listing.ts";
import type { SubmitRepository } from "../submits/repository.ts";
import { type State, STATES, type Submit } from "../submits/submit.ts";
import { readableKey } from "./format.ts";

export interface Found {
  /** The closest matches first. */
  submits: Submit[];
  /** A prefix that more keys have than are shown. */
  morePrefix: string | undefined;
  /** Whether more keys hold the words than are shown. */
  cut: boolean;
  /** Whether every key was searched for the words. Exact matches and prefixes always are. */
  complete: boolean;
}

const SHOWN = 50;
/** The middle of a key has no index, so words are sought in this many keys of each state. */
export const KEYS_SCANNED = 500;

/** Finds submits by key, job id or message id, by tenant or another prefix, and by words in a key. */
export async function search(records: SubmitRepository, text: string): Promise<Found> {
  const exactKeys = [
    text,
    submitKeyOf(text),
    messageKey({ id: text, item: "0", purpose: "gen" }),
  ].filter((key): key is string => key !== null && isStorableKey(key));
  const parts = text.split(":").map(asRunPart).join(":");
  // Whole parts go first, because in order of key "acme:order-770" comes before "acme:order-77:".
  const prefixes = [...new Set([`${asRunPart(text)}:`, `${parts}:`, parts, text])];
  const [exact, byJob, byPrefix, scanned] = await Promise.all([
    load(records, exactKeys),
    listSubmits(records, { jobId: text, limit: 1 }),
    Promise.all(prefixes.map((prefix) => listSubmits(records, { prefix, limit: SHOWN }))),
    Promise.all(
      STATES.map((state) =>
        latest(records, state, KEYS_SCANNED).then((all) => all.map(({ key }) => key))
      ),
    ),
  ]);

  const words = fold(text).split(/\s+/);
  const holding = scanned.flat().filter((key) => {
    const folded = fold(readableKey(key));
    return words.every((word) => folded.includes(word));
  });
  // The shortest key that holds "77" is order 77, not order 1770.
  holding.sort((a, b) => a.length - b.length);

  const all = [
    ...exact,
    ...[byJob, ...byPrefix].flatMap(({ submits }) => submits),
    ...await load(records, holding.slice(0, SHOWN)),
  ];
  return {
    submits: [...new Map(all.map((submit) => [submit.key, submit])).values()],
    morePrefix: prefixes.find((_, index) => byPrefix[index].nextCursor !== null),
    cut: holding.length > SHOWN,
    complete: scanned.every((keys) => keys.length < KEYS_SCANNED),
  };
}

/** Up to `limit` submits in a state: the latest, if it is a settled one. */
export async function latest(
  records: SubmitRepository,
  state: State,
  limit: number,
): Promise<Submit[]> {
  return (await listSubmits(records, { state, limit, newestFirst: true })).submits;
}

async function load(records: SubmitRepository, keys: string[]): Promise<Submit[]> {
  return (await Promise.all(keys.map((key) => records.find(key)))).filter((submit) => !!submit);
}

/** An id as it stands in a run's key. */
function asRunPart(id: string): string {
  if (id.trim() === "" || id.length > LIMITS.keyChars) return id;
  return runKey({ tenant: id, order: "-", format: "-", version: "-" }).split(":")[0];
}

function fold(text: string): string {
  return text.normalize("NFKC").toLowerCase();
}
