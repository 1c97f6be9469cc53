// The shapes of what the bulk, batch and event routes answer.
import * as v from "valibot";
import { BULK_OUTCOMES, type BulkOutcome, LINE_OUTCOMES } from "../../model/bulk_outcomes.ts";
import { OUTCOMES } from "../../model/outcome.ts";
import { STATES } from "../../model/submit.ts";
import { ErrorView, Integer, NextCursor, Time } from "../answers.ts";
import { about, named } from "../schemas.ts";

const Usd = v.string();

export type LineView = v.InferOutput<typeof LineView>;
const LineView = v.object({
  key: about(v.nullable(v.string()), "Null for a line that could not be read."),
  outcome: v.picklist(LINE_OUTCOMES),
  state: v.optional(about(v.picklist(STATES), "If the key has a submit.")),
  batch: v.optional(about(v.string(), "The batch that the submit belongs to.")),
  price_usd: v.optional(about(v.nullable(Usd), "In a dry run, for a line that would be sent.")),
  error: v.optional(ErrorView),
});

export type LinesAnswer = v.InferOutput<typeof LinesAnswer>;
export const LinesAnswer = named(
  "HandedOver",
  v.object({
    dry_run: v.boolean(),
    lines: about(v.array(LineView), "One for each line that is not blank, in their order."),
  }),
);

/** One line of a bulk action's answer in JSON Lines. */
export interface BulkItemView {
  key: string;
  attempt: number;
  state: string;
  outcome: BulkOutcome;
  /** Null if an amount is not known. */
  cost_usd: string | null;
  /** For a retry: what the new attempt should cost. */
  price_usd?: string | null;
  error?: ErrorView;
}

const UnknownCosts = about(
  Integer,
  "The submits with a charge of unknown amount, which sums lack.",
);

export type BulkAnswer = v.InferOutput<typeof BulkAnswer>;
export const BulkAnswer = named(
  "BulkReport",
  v.object({
    dry_run: v.boolean(),
    matched: about(Integer, "How many submits the filters match. The counts sum to it."),
    counts: v.record(v.picklist(Object.values(BULK_OUTCOMES).flat()), Integer),
    changed: about(Integer, "How many of them the action changes."),
    examples: about(v.array(v.string()), "The first few keys that the action changes."),
    charged_usd: about(Usd, "What the matching submits had cost before."),
    held_usd: Usd,
    unknown_costs: UnknownCosts,
    price_usd: v.optional(about(Usd, "For a retry: what the new attempts should cost.")),
    unpriced: v.optional(about(Integer, "For a retry: the new attempts with no known price.")),
    other_attempts: v.optional(about(
      v.record(v.string(), Integer),
      "For a retry: the failed submits that were left out, counted by the attempt that they are at.",
    )),
    account_paused: v.optional(about(v.boolean(), "For a retry: whether that pause stands.")),
  }),
);

export type BatchView = v.InferOutput<typeof BatchView>;
export const BatchView = named(
  "Batch",
  v.object({
    name: v.string(),
    total: Integer,
    counts: v.object(v.entriesFromList(OUTCOMES, Integer)),
    charged_usd: Usd,
    held_usd: Usd,
    refunded_usd: Usd,
    unknown_costs: UnknownCosts,
  }),
);

export type BatchPage = v.InferOutput<typeof BatchPage>;
export const BatchPage = named(
  "BatchPage",
  v.object({ batches: v.array(BatchView), next_cursor: NextCursor }),
);

export type EventView = v.InferOutput<typeof EventView>;
export const EventView = named(
  "UndeliveredEvent",
  v.object({
    id: v.string(),
    event: v.string(),
    about: about(v.string(), "A submit's key, a job's id or a budget."),
    created_at: Time,
    next_try_at: Time,
    failures: Integer,
    last_status: about(v.nullable(Integer), "Null if the receiver has given none."),
  }),
);

export type EventPage = v.InferOutput<typeof EventPage>;
export const EventPage = named(
  "EventPage",
  v.object({ events: v.array(EventView), next_cursor: NextCursor }),
);
