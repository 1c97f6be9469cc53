// A bulk withdrawal binds from the moment that it is stored, on every sidecar. It
// becomes a stop in the histories that it covers, which wishes.ts then holds every send to.
import type { History, Stop } from "./history.ts";
import { type BulkFilter, isSettled } from "./record.ts";
import type { World } from "./world.ts";

export class BulkStops {
  /** When the oldest call that may not have ended was made, for each filter. */
  #askedAt = new Map<string, number>();
  /** The batches whose later lines are refused too. */
  #batches = new Map<string, Omit<Stop, "attempt">>();

  constructor(private readonly world: World, private readonly histories: History[]) {}

  asked(filter: BulkFilter, verb: "withdraw" | "erase"): void {
    this.#askedAt.set(nameOf(filter), this.world.clock.now);
    for (const history of this.histories) {
      if (!matches(filter, history.order)) continue;
      history.isInBulkWithdrawal = true;
      history.isInErasure ||= verb === "erase";
    }
  }

  /** A withdrawal has been stored. */
  stored(filter: BulkFilter): void {
    for (const { record, stored } of this.histories) {
      if (!record || isSettled(record) || !matches(filter, record)) continue;
      stored.stops.push({ ...this.#stopFor(filter), attempt: record.live.number });
      this.world.journal.count(`stop: in bulk when ${record.live.state}`);
    }
  }

  /** The batch takes no later lines from now on. */
  closed(batch: string): void {
    this.#batches.set(batch, this.#stopFor({ batch }));
  }

  /** An order's record has been stored for the first time. */
  created({ record, stored }: History): void {
    const stop = this.#batches.get(record!.batch ?? "");
    if (stop) stored.stops.push({ ...stop, attempt: record!.live.number });
  }

  /** A backup is made. Call the result when it has been put back. */
  backedUp(): () => void {
    const batches = new Map(this.#batches);
    return () => this.#batches = new Map(batches);
  }

  #stopFor(filter: BulkFilter): Omit<Stop, "attempt"> {
    const askedAt = this.#askedAt.get(nameOf(filter))!;
    return { askedAt, commit: this.world.commits };
  }
}

function nameOf({ tenant, batch }: BulkFilter): string {
  return `${tenant} ${batch}`;
}

export function matches({ tenant, batch }: BulkFilter, submit: BulkFilter): boolean {
  return (tenant ?? submit.tenant) === submit.tenant && (batch ?? submit.batch) === submit.batch;
}
