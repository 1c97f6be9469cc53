import { failure, Refusal } from "../base/errors.ts";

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
