import type { Call } from "../model/call.ts";
import { relationTo } from "../model/content.ts";
import type { Draft } from "../model/draft.ts";
import { hasNoJobComing, latest, type Submit } from "../model/submit.ts";
import type { ContentIndex, SeenLink } from "../records/content_index.ts";
import type { FoundJobs } from "../records/found_jobs.ts";
import type { SubmitRepository } from "../records/repository.ts";

/** Where a call's record is. */
export interface Location {
  /** Null if the call is new. */
  id: string | null;
  /** Set if the record was found in another way, and has none of the call's keys. */
  needsKeys?: boolean;
  /** The link that a call matched by content saw. A send is opened only if it has not moved. */
  seenLink?: SeenLink;
  /** The submit that the call repeats by its content. */
  repeats?: Submit;
  /** The key for a new call that brought none. */
  newKey?: string;
  /** A job from Sume's list that the call may be a repeat of, where that cannot be told. */
  mayRepeat?: Submit;
  /** The records with the call's content that came to nothing, whose order it goes on with. */
  replaces?: string[];
}

/** Finds the record that a call is a repeat of: by its key, or else by its content. */
export class Locator {
  constructor(
    private readonly records: SubmitRepository,
    private readonly contents: ContentIndex,
    private readonly found: FoundJobs,
  ) {}

  async locate(call: Call, keys: string[], request: Draft): Promise<Location> {
    const id = await this.records.idOfAny(keys);
    // A call that names an attempt asks for a new job on purpose, so its content is not matched.
    if (!call.byContent || call.attempt !== undefined) return { id };
    // Sending this key again would be a second job if another key has brought the same one since.
    if (id !== null && !hasNoJobComing(latest(await this.records.get(id)))) return { id };
    const at = (match: Submit): Location => (
      { id: match.id, needsKeys: id === null && keys.length > 0, repeats: match }
    );

    const content = { tenant: call.tenant, fingerprint: request.fingerprint, take: call.take };
    const seenLink = await this.contents.find(content);
    const { repeats, replaces } = await this.contents.linked(seenLink, content);
    if (repeats) return at(repeats);

    // A job that was found at Sume after a restore has no row in the index.
    const { key: newKey, lastId } = await this.contents.nextKey(content);
    const last = lastId === undefined ? null : await this.records.get(lastId);
    const wasFound = last?.history.some(({ event }) => event === "adopted");
    if (
      last && wasFound &&
      relationTo(last, last.createdAt, this.contents.windowStart()) === "repeats"
    ) {
      return at(last);
    }
    const match = await this.found.find(content, request);
    if (match?.isSure) return at(match.submit);
    return { id, seenLink, newKey, replaces, mayRepeat: match?.submit };
  }
}
