import type { Context } from "../base/context.ts";
import { isDead } from "../sume/answer.ts";
import type { Call } from "./call.ts";
import type { Content, ContentIndex, SeenLink } from "./content_index.ts";
import { lookAlikeKey, withHashOf } from "./keys.ts";
import type { SubmitRepository } from "./repository.ts";
import { hasNoJobComing, isOpen, jobOf, type Submit } from "./submit.ts";

/** Where a call's record is. */
export interface Location {
  /** Null if the call is new. */
  id: string | null;
  /** Set if the record was found by the call's content, and has none of the call's keys. */
  needsKeys?: boolean;
  /** The link that a call matched by content saw. A send is opened only if it has not moved. */
  seenLink?: SeenLink;
  /** The key for a new call that brought none. */
  newKey?: string;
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
    private readonly context: Context,
    private readonly records: SubmitRepository,
    private readonly contents: ContentIndex,
  ) {}

  /** `content` is given only for a call that is matched by it. */
  async locate(keys: string[], content?: Content): Promise<Location> {
    const id = await this.records.idOfAny(keys);
    if (!content) return { id };
    // Sending this key again would be a second job if another key has brought the same one since.
    if (id !== null && !hasNoJobComing(await this.records.get(id))) return { id };
    const seenLink = await this.contents.find(content);
    const { link } = seenLink;
    const match = link && await this.records.get(link.id);
    // The window runs from the end of sending, since a caller may go on repeating until then.
    const isMatch = match?.request.fingerprint === content.fingerprint;
    if (link && isMatch && this.#isRepeat(match, Math.max(link.at, match.updatedAt))) {
      return { id: match.id, needsKeys: id === null && keys.length > 0 };
    }
    if (keys.length > 0) return { id, seenLink };
    const { key: newKey, lastId } = await this.contents.nextKey(content);
    // A job that was found at Sume after a restore has its key, and no row in the index.
    const last = lastId === undefined ? null : await this.records.get(lastId);
    const wasFound = last?.history.some(({ event }) => event === "adopted");
    if (last && wasFound && this.#isRepeat(last, last.createdAt)) return { id: last.id };
    return { id, seenLink, newKey };
  }

  #isRepeat(match: Submit, since: number): boolean {
    const ageMs = this.context.clock.earliest() - since;
    if (!isOpen(match) && ageMs >= this.contents.windowMs) return false;
    // A person's stop holds against a repeat under a new key too.
    if (hasNoJobComing(match)) return match.stopped === true;
    const job = jobOf(match);
    return !job || !isDead(job.status);
  }
}
