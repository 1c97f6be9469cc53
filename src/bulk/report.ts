// What a bulk action tells of each submit, and of all of them.
import type { Failure } from "../base/errors.ts";
import { roundUpToCent } from "../base/money.ts";
import {
  BULK_OUTCOMES,
  type BulkAction,
  type BulkOutcome,
  CHANGES,
} from "../model/bulk_outcomes.ts";
import { costOf } from "../model/charges.ts";
import { latest, type Submit } from "../model/submit.ts";

export interface BulkItem {
  submit: Submit;
  outcome: BulkOutcome;
  failure?: Failure;
  /** For a retry: what the new attempt should cost, or null if that is not known. */
  priceMicros?: number | null;
}

const EXAMPLES = 5;

/** In a dry run, it tells what would happen. */
export class BulkReport {
  matched = 0;
  /** Every outcome of the action is there, and they sum to `matched`. */
  readonly counts: Partial<Record<BulkOutcome, number>>;
  /** How many submits the action changes, and the keys of the first few. */
  changed = 0;
  readonly examples: string[] = [];
  /** What the matching submits have cost so far. */
  chargedMicros = 0;
  heldMicros = 0;
  /** How many of them have a job, or may have one, whose amount is missing from those sums. */
  unknownCosts = 0;
  /** What the new attempts should cost, and how many of them have no known price. */
  priceMicros = 0;
  unpriced = 0;
  /** The submits with the outcome `other_attempt`, counted by the attempt that they are at. */
  readonly otherAttempts: Record<number, number> = {};
  /** For a retry: whether the account pause stood at the end. */
  accountPaused = false;

  constructor(
    readonly action: BulkAction,
    readonly dryRun: boolean,
    private readonly onItem?: (item: BulkItem) => void,
  ) {
    this.counts = Object.fromEntries(BULK_OUTCOMES[action].map((outcome) => [outcome, 0]));
  }

  add(item: BulkItem): void {
    const { submit, outcome, priceMicros } = item;
    this.matched++;
    this.counts[outcome] = (this.counts[outcome] ?? 0) + 1;
    if (CHANGES.includes(outcome) && this.changed++ < EXAMPLES) this.examples.push(submit.key);
    const { charged, held, isKnown } = costOf(submit);
    this.chargedMicros += charged;
    this.heldMicros += held;
    if (!isKnown) this.unknownCosts++;
    if (priceMicros === null) this.unpriced++;
    else this.priceMicros += priceMicros ?? 0;
    if (outcome === "other_attempt") {
      const { number } = latest(submit);
      this.otherAttempts[number] = (this.otherAttempts[number] ?? 0) + 1;
    }
    this.onItem?.(item);
  }
}

/** What a job of this price will be booked at. Sume rounds each job up, so a sum must do so too. */
export function asBooked(priceMicros: number | null): number | null {
  return priceMicros === null ? null : roundUpToCent(priceMicros);
}
