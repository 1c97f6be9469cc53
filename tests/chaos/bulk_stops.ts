// A bulk withdrawal binds from the moment that it is stored, however many submits it covers. Each
// becomes a stop in the histories that it covers, which wishes.ts then holds every send to.
import type { History, Stop } from "./history.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

export interface BulkFilter {
  tenant?: string;
  batch?: string;
}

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

  /** `process` has stored an entry of a registry. */
  stored(process: Process, [, registry, id]: Deno.KvKey, value: BulkFilter): void {
    const { clock, journal } = this.world;
    const stopFor = (filter: BulkFilter) => ({
      askedAt: this.#askedAt.get(nameOf(filter))!,
      storedAt: clock.now,
      storedBy: process.name,
    });
    if (registry === "stopped_batches") {
      this.#batches.set(id as string, stopFor({ batch: id as string }));
    }
    if (registry !== "stops") return;
    for (const { record, stored } of this.histories) {
      if (!record || "settledAt" in record || !matches(value, record)) continue;
      stored.stops.push({ ...stopFor(value), attempt: record.attempt });
      journal.count(`stop: in bulk when ${record.state}`);
    }
  }

  /** An order's record has been stored for the first time. */
  created({ record, stored }: History): void {
    const stop = this.#batches.get(record!.batch ?? "");
    if (stop) stored.stops.push({ ...stop, attempt: record!.attempt });
  }

  /** A backup is made. Call the result when it has been put back. */
  backedUp(): () => void {
    const batches = new Map(this.#batches);
    return () => this.#batches = new Map(batches);
  }
}

function nameOf({ tenant, batch }: BulkFilter): string {
  return `${tenant} ${batch}`;
}

function matches({ tenant, batch }: BulkFilter, submit: BulkFilter): boolean {
  return tenant === undefined ? submit.batch === batch : submit.tenant === tenant;
}
