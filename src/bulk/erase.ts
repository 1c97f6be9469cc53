import pMap from "p-map";
import type { BulkOutcome } from "../model/bulk_outcomes.ts";
import type { Selection } from "../model/selection.ts";
import { isSettled, latest, type Submit } from "../model/submit.ts";
import { erase, stopSending } from "../model/transitions.ts";
import type { BulkDeps } from "./bulk.ts";
import { BulkReport } from "./report.ts";
import { AT_ONCE, type BulkOptions, selected } from "./selection.ts";

/** Drops what the submits hold of their users' text, and keeps what prevents a second charge. */
export async function eraseAll(
  deps: BulkDeps,
  selection: Selection,
  options: BulkOptions,
): Promise<BulkReport> {
  const { records, events } = deps;
  const { dryRun = false, onItem } = options;
  const { runtime } = records.store.context;
  const report = new BulkReport("erase", dryRun, onItem);
  // An undelivered event holds the ids and the result too. The events go first, since a filter on
  // an id no longer finds an erased submit, and so could not finish an interrupted erasure.
  if (!dryRun && records.store.count("events") > 0) {
    const keys = new Set<string>();
    for await (const page of selected(deps, selection, options)) {
      for (const submit of page) if (outcomeOf(submit) !== "unsettled") keys.add(submit.key);
    }
    await events.dropAbout(keys);
  }
  for await (const page of selected(deps, selection, options)) {
    await pMap(page, async (listed) => {
      let outcome = outcomeOf(listed);
      const submit = dryRun ? listed : await records.update(listed.id, (current) => {
        outcome = outcomeOf(current);
        return erased(current, runtime.now());
      });
      report.add({ submit, outcome });
    }, { concurrency: AT_ONCE });
  }
  return report;
}

/** A queued submit cannot be sent without its body. One in doubt needs it to find its job. */
function erased(submit: Submit, now: number): Submit {
  return erase(latest(submit).state === "queued" ? stopSending(submit, now) : submit, now);
}

function outcomeOf(submit: Submit): BulkOutcome {
  const attempt = latest(submit);
  if (attempt.state === "queued") return "withdrawn_and_erased";
  if (!isSettled(attempt)) return "unsettled";
  return attempt.erased ? "already_erased" : "erased";
}
