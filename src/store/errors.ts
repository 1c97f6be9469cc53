import { failure, Refusal, StartError } from "../base/errors.ts";
import type { Amounts } from "./change.ts";
import type { Key } from "./keys.ts";

/** The store did not answer or did not write. Nothing was changed. */
export class StoreUnavailable extends Refusal {
  constructor(cause: unknown) {
    const message = "The store is unavailable. This call sent nothing; repeat it shortly.";
    super(failure("store_unavailable", message), { cause });
  }
}

/** A write went out and no answer came. It may have applied. */
export class StoreUnconfirmed extends Refusal {
  constructor() {
    const message = "The store did not answer in time. Repeat the same call: that is safe.";
    super(failure("outcome_unknown", message));
  }
}

/** A change would have raised a field of a total past its limit, so none of it was written. */
export class OverLimit extends Error {
  constructor(
    readonly key: Key,
    readonly field: string,
    readonly limit: number,
    /** What the total held without the change. */
    readonly total: Amounts,
    readonly requested: number,
  ) {
    super(`The field ${field} of a total would pass its limit`);
  }
}

/** Another process has the store's file. */
export class StoreInUse extends StartError {}

/** The move cannot be made as it was asked for. Nothing has been changed. */
export class MoveRefused extends Error {}
