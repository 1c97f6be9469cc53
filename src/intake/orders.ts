import { notAllowed } from "../model/admit.ts";
import { type Call, SubmitRefusal } from "../model/call.ts";
import { cameToNothing } from "../model/content.ts";
import { isSettled, latest, type Submit } from "../model/submit.ts";
import { OR_FORCE, waive } from "../model/transitions.ts";
import type { ContentIndex } from "../records/content_index.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Change } from "../store/change.ts";
import type { Location } from "./locator.ts";

/**
 * An order that is matched by content has a submit for each of its tries, and each names the one that
 * replaced it. Only the one that nothing has replaced may be sent, so its record speaks for them all.
 */
export class Orders {
  constructor(
    private readonly records: SubmitRepository,
    private readonly contents: ContentIndex,
  ) {}

  /** Throws unless the submit may go on with its order. Resolves with the one that now does, if another. */
  async check(submit: Submit, call: Call): Promise<string | undefined> {
    const met = new Set([submit.id]);
    let id = await this.contents.successorOf(submit);
    while (id !== undefined && !met.has(id)) {
      met.add(id);
      const other = await this.records.get(id);
      assertEnded(other, submit, call);
      if (other.replacedBy === undefined) return id;
      id = other.replacedBy;
    }
    return undefined;
  }

  /**
   * Makes `change` hand the order to `submit`, from whichever submit has it and from those that the
   * call `replaces`. Resolves with null if one of those has moved, so that the call must look again.
   */
  async takeOver(
    submit: Submit,
    call: Call,
    { replaces, seenLink }: Location,
    change: Change,
  ): Promise<Submit | null> {
    const handOn = async (id: string, force = false): Promise<boolean> => {
      let isFree = true;
      await this.records.updateAlongside(change, id, (other) => {
        const next = force ? waive(other, Infinity) : other;
        isFree = other.replacedBy === undefined && cameToNothing(next);
        return { ...next, replacedBy: submit.id };
      });
      return isFree;
    };
    const others = new Set(replaces).difference(new Set([submit.id]));
    for (const id of others) if (!await handOn(id)) return null;
    let holder: string | undefined;
    try {
      holder = submit.attempts.length > 0 ? await this.check(submit, call) : undefined;
    } catch (error) {
      // An equal call has come first, and this one is a repeat of that.
      if (seenLink && await this.contents.hasMoved(seenLink)) return null;
      throw error;
    }
    if (holder !== undefined && !others.has(holder) && !await handOn(holder, call.force)) {
      return null;
    }
    return submit.replacedBy === undefined ? submit : { ...submit, replacedBy: undefined };
  }
}

function assertEnded(other: Submit, submit: Submit, { attempt = 1, force }: Call): void {
  if (cameToNothing(force ? waive(other, Infinity) : other)) return;
  const why = `A later call with the same content went on with this order as ${other.key}, which ` +
    (isSettled(latest(other)) ? `has a job. ${OR_FORCE}` : "may yet have a job.");
  throw new SubmitRefusal(notAllowed(attempt, why), submit);
}
