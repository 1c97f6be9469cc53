import type { Call } from "../model/call.ts";
import { isRepeat } from "../model/content.ts";
import type { ContentIndex, SeenLink } from "../records/content_index.ts";
import type { Draft } from "../model/draft.ts";
import type { FoundJobs } from "../records/found_jobs.ts";
import { lookAlikeKey, respelledKeys, withHashOf } from "../model/keys.ts";
import type { SubmitRepository } from "../records/repository.ts";
import { hasNoJobComing, type Submit } from "../model/submit.ts";

/** Where a call's record is. */
export interface Location {
  /** Null if the call is new. */
  id: string | null;
  /** Set if the record was found in another way, and has none of the call's keys. */
  needsKeys?: boolean;
  /** The link that a call matched by content saw. A send is opened only if it has not moved. */
  seenLink?: SeenLink;
  /** The key for a new call that brought none. */
  newKey?: string;
  /** A job from Sume's list that the call may be a repeat of, where that cannot be told. */
  mayRepeat?: Submit;
}

/** The call's own keys first, and then the one that it shares with ids that look the same. */
export function keysOf({ key, ids }: Pick<Call, "key" | "ids">): string[] {
  if (key === null) return [];
  const shared = ids ? lookAlikeKey(ids) : key;
  return shared === key ? withHashOf(key) : [...withHashOf(key), shared];
}

/** Finds the record that a call is a repeat of: by its key, or else by its content. */
export class Locator {
  constructor(
    private readonly records: SubmitRepository,
    private readonly contents: ContentIndex,
    private readonly found: FoundJobs,
  ) {}

  /** Whether the call's record may be one that has none of the call's keys. */
  looksPastKeys(call: Call): boolean {
    return isByContent(call) || (call.ids?.message !== undefined && this.found.hasMessages);
  }

  async locate(call: Call, keys: string[], request: Draft): Promise<Location> {
    const own = await this.byName(call, keys);
    if (!isByContent(call)) return own;
    const { id } = own;
    // Sending this key again would be a second job if another key has brought the same one since.
    if (id !== null && !hasNoJobComing(await this.records.get(id))) return own;
    const at = (match: Submit): Location => (
      { id: match.id, needsKeys: id === null && keys.length > 0 }
    );

    const content = { tenant: call.tenant, fingerprint: request.fingerprint, take: call.take };
    const seenLink = await this.contents.find(content);
    const linked = await this.contents.repeated(seenLink, content);
    if (linked) return at(linked);

    // A job that was found at Sume after a restore has no row in the index.
    const { key: newKey, lastId } = await this.contents.nextKey(content);
    const last = lastId === undefined ? null : await this.records.get(lastId);
    const wasFound = last?.history.some(({ event }) => event === "adopted");
    if (last && wasFound && isRepeat(last, last.createdAt, this.contents.windowStart())) {
      return at(last);
    }
    const match = await this.found.match(content, request);
    if (match?.isSure) return at(match.submit);
    return { ...own, seenLink, newKey, mayRepeat: match?.submit };
  }

  /** Finds the record by the call's keys, or by those of its message's id in other spellings. */
  async byName({ ids }: Call, keys: string[]): Promise<Location> {
    const id = await this.records.idOfAny(keys);
    if (id !== null || !ids?.message || !this.found.hasMessages) return { id };
    const others = await Promise.all(
      respelledKeys(ids.message).map((key) => this.records.idOfAny(withHashOf(key))),
    );
    const other = others.find((each) => each !== null);
    return other ? { id: other, needsKeys: true } : { id: null };
  }
}

/** A call that names an attempt asks for a new job on purpose, so its content is not matched. */
function isByContent({ byContent, attempt }: Call): boolean {
  return byContent === true && attempt === undefined;
}
