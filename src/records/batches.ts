import { Buffer } from "node:buffer";
import { invalid, refuse } from "../base/errors.ts";
import { idToken, normaliseId } from "../base/ids.ts";
import type { Wait } from "../model/call.ts";
import { type Outcome, OUTCOMES } from "../model/outcome.ts";
import type { Submit } from "../model/submit.ts";
import type { Amounts } from "../store/change.ts";
import { after } from "../store/keys.ts";
import { KEYS } from "./indexes.ts";
import { eachPage } from "./listing.ts";
import { batchKey, type SubmitRepository } from "./repository.ts";

export interface Batch {
  name: string;
  total: number;
  /** They sum to `total`. */
  counts: Record<Outcome, number>;
  chargedMicros: number;
  heldMicros: number;
  refundedMicros: number;
  /** How many submits have a job, or may have one, whose amount is missing from those sums. */
  unknownCosts: number;
}

/** A batch's totals change with every job, so a waiter reads them at this pace and not at each change. */
const LOOK_MS = 200;

/** Reads batches. Their totals are kept as their submits change, so a read takes no walk. */
export class Batches {
  constructor(private readonly records: SubmitRepository) {}

  /** The batch, or a 404. */
  async get(name: string): Promise<Batch> {
    const batch = batchOf(normaliseId(name), await this.records.store.totals.get(batchKey(name)));
    if (batch.total > 0) return batch;
    throw unknownBatch();
  }

  /** The batch once none of it is waiting or running, or as it is when the wait ends. */
  async waitFor(name: string, { until, signal }: Pick<Wait, "until" | "signal">): Promise<Batch> {
    const { runtime, tasks } = this.records.store.context;
    while (true) {
      const batch = await this.get(name);
      const isOver = batch.counts.waiting + batch.counts.running === 0;
      if (isOver || runtime.now() >= until || signal?.aborted || tasks.stopping) return batch;
      await tasks.sleep(Math.min(until, runtime.now() + LOOK_MS));
    }
  }

  /** A page of batches, in order of name. */
  async list(
    { limit, cursor }: { limit: number; cursor?: string },
  ): Promise<{ batches: Batch[]; nextCursor: string | null }> {
    const start = cursor === undefined ? undefined : after([...KEYS.batches, tokenIn(cursor)]);
    const rows = await this.records.store.totals.list({
      prefix: KEYS.batches,
      start,
      limit: limit + 1,
    });
    const page = rows.slice(0, limit).map(({ key, value }) => ({
      token: String(key.at(-1)),
      value,
    }));
    return {
      batches: await Promise.all(
        page.map(async ({ token, value }) => batchOf(await this.#nameOf(token), value)),
      ),
      nextCursor: rows.length > limit
        ? Buffer.from(page[limit - 1].token).toString("base64url")
        : null,
    };
  }

  /** The batch's submits, oldest first and a page at a time, or a 404. */
  async submits(filter: { batch: string; tenant?: string }): Promise<AsyncIterable<Submit[]>> {
    const pages = (): AsyncGenerator<Submit[]> =>
      eachPage(this.records, { ...filter, oldestFirst: true });
    if ((await pages().next()).done) throw unknownBatch();
    return pages();
  }

  /** A token is the name itself, unless the name is too long for a key. */
  async #nameOf(token: string): Promise<string> {
    if (idToken(token) === token) return token;
    const { records } = this;
    const [first] = await records.store.list({
      prefix: KEYS.byFacetToken("batch", token),
      limit: 1,
    });
    return normaliseId((await records.get(String(first.key.at(-1)))).batch ?? token);
  }
}

function unknownBatch(): Error {
  return refuse("not_found", "No submit is in a batch of this name.");
}

function tokenIn(cursor: string): string {
  const token = Buffer.from(cursor, "base64url").toString();
  if (token !== "" && cursor.length <= 300 && Buffer.from(token).toString("base64url") === cursor) {
    return token;
  }
  throw invalid("cursor", "must be the next_cursor of a page of batches.");
}

function batchOf(name: string, amounts: Amounts): Batch {
  const counts = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, amounts[outcome] ?? 0]));
  return {
    name,
    total: Object.values(counts).reduce((sum, count) => sum + count),
    counts: counts as Batch["counts"],
    chargedMicros: amounts.charged ?? 0,
    heldMicros: amounts.held ?? 0,
    refundedMicros: amounts.refunded ?? 0,
    // A total that was begun without this count can fall below zero.
    unknownCosts: Math.max(amounts.unknown ?? 0, 0),
  };
}
