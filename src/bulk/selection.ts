import pMap from "p-map";
import { draining } from "../base/errors.ts";
import { checkedFilter, type Selection } from "../model/selection.ts";
import type { BulkItem } from "./report.ts";
import { eachPage } from "../records/listing.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { SubmitService } from "../intake/service.ts";
import type { Submit } from "../model/submit.ts";

export interface BulkOptions {
  dryRun?: boolean;
  /** Hears of each submit as it is dealt with. */
  onItem?(item: BulkItem): void;
  /** Aborts when the caller hangs up. Only a withdrawal goes on after that. */
  signal?: AbortSignal;
}

/** Enough that one commit takes many changes, and few enough that callers get their turn. */
export const AT_ONCE = 128;

/** The selected submits, a page at a time. An unknown key is a 404 before any page. */
export async function* selected(
  { records, service }: { records: SubmitRepository; service: SubmitService },
  selection: Selection,
  { signal }: BulkOptions,
): AsyncGenerator<Submit[]> {
  if ("keys" in selection) {
    const found = await pMap(selection.keys, (key) => service.find(key));
    yield [...new Map(found.map((submit) => [submit.id, submit])).values()];
    return;
  }
  for await (const page of eachPage(records, checkedFilter(selection.filter))) {
    if (records.store.context.tasks.stopping) throw draining();
    if (signal?.aborted) return;
    yield page;
  }
}
