// A bulk withdrawal binds from the moment that it is stored, however many submits it covers. Each
// becomes a stop in the histories that it covers, which wishes.ts then holds every send to.
import type { History, Stop } from "./history.ts";
import type { Process } from "./process.ts";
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

  /** `process` has stored a withdrawal. */
  stored(process: Process, filter: BulkFilter): void {
    for (const { record, stored } of this.histories) {
      if (!record || isSettled(record) || !matches(filter, record)) continue;
      stored.stops.push({ ...this.#stopFor(process, filter), attempt: record.live.number });
      this.world.journal.count(`stop: in bulk when ${record.live.state}`);
    }
  }

  /** `process` has stored that the batch takes no later lines. */
  closed(process: Process, batch: string): void {
    this.#batches.set(batch, this.#stopFor(process, { batch }));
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

  #stopFor({ name }: Process, filter: BulkFilter): Omit<Stop, "attempt"> {
    const askedAt = this.#askedAt.get(nameOf(filter))!;
    return { askedAt, storedAt: this.world.clock.now, storedBy: name };
  }
}

function nameOf({ tenant, batch }: BulkFilter): string {
  return `${tenant} ${batch}`;
}

function matches({ tenant, batch }: BulkFilter, submit: BulkFilter): boolean {
  return tenant === undefined ? submit.batch === batch : submit.tenant === tenant;
}
