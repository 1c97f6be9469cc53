/** What each action can come to for one submit. docs/batches.md explains them. */
export const BULK_OUTCOMES = {
  withdraw: ["withdrawn", "in_doubt", "too_late", "already_ended"],
  retry: [
    "retried",
    "already_retried",
    "other_attempt",
    "not_failed",
    "stopped",
    "refused",
    "not_reached",
  ],
  erase: ["erased", "withdrawn_and_erased", "already_erased", "unsettled"],
} as const;
export type BulkAction = keyof typeof BULK_OUTCOMES;
export type BulkOutcome = typeof BULK_OUTCOMES[BulkAction][number];

/** The outcomes in which the action has changed the submit. */
export const CHANGES: readonly BulkOutcome[] = [
  "withdrawn",
  "in_doubt",
  "retried",
  "erased",
  "withdrawn_and_erased",
];

/** What can come of one line of a file. */
export const LINE_OUTCOMES = ["handed_over", "known", "left_alone", "refused"] as const;
