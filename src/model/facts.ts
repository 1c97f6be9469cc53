import type { ChargeState } from "./charge.ts";
import { toUsd } from "../base/money.ts";
import type { Message, Run } from "./keys.ts";
import type { Submit } from "./submit.ts";

/** Whose a submit is and what it has cost, as every view and every event shows it. */
export interface Facts {
  tenant: string | null;
  batch: string | null;
  run?: Run;
  message?: Omit<Message, "item"> & { item: number | string };
  charges: { attempt: number; job_id: string | null; state: ChargeState; usd: string | null }[];
}

export function factsOf({ tenant, batch, ids, attempts }: Submit): Facts {
  const message = ids?.message;
  // An index too long for a JSON number to hold exactly is shown as text.
  const item = Number(message?.item);
  return {
    tenant: tenant ?? null,
    batch: batch ?? null,
    run: ids?.run,
    message: message && { ...message, item: Number.isSafeInteger(item) ? item : message.item },
    charges: attempts.toSorted((a, b) => a.number - b.number).flatMap(({ number, charges }) =>
      charges.map(({ job, state, micros }) => ({
        attempt: number,
        job_id: job?.id ?? null,
        state,
        usd: micros === null ? null : toUsd(micros),
      }))
    ),
  };
}
