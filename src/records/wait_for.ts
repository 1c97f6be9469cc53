import type { Snapshot, Wait } from "../model/call.ts";
import { isSending, latest, type Submit } from "../model/submit.ts";
import type { SubmitRepository } from "./repository.ts";

export interface Watch extends Pick<Wait, "until" | "signal"> {
  isOver(submit: Submit): boolean;
  /** Does whatever may bring news, and returns when to do it again. `wake` ends the rest early. */
  prod?(submit: Submit, wake: () => void): number;
}

/** Follows a record until the watch is over, its time is up, its caller hangs up or the sidecar stops. */
export function waitFor(records: SubmitRepository, first: Submit, watch: Watch): Promise<Snapshot> {
  const { runtime, tasks } = records.store.context;
  const { until, signal, isOver, prod } = watch;
  const since = runtime.now();
  return tasks.withWakeup(async (wakeup) => {
    let submit = first;
    let fresh: Snapshot | undefined;
    const hear = (given: Snapshot | undefined): void => {
      // An earlier attempt's receipt may still be on its way to the store.
      if (given && latest(given.submit).number >= latest(first).number && isOver(given.submit)) {
        fresh ??= given;
      }
    };
    hear(records.unstored.get(first.key));
    const unwatch = records.watch(first.id, (given) => {
      hear(given);
      wakeup.wake();
    });
    signal?.addEventListener("abort", wakeup.wake);
    try {
      // It may have moved before the watch began. A shared store is looked at soon in any case.
      if (!records.store.shared && records.peek(first.id) !== first) wakeup.wake();
      while (!fresh && !isOver(submit) && runtime.now() < until && !signal?.aborted) {
        // A stop lets the send under way finish, and its caller gets the answer.
        if (tasks.stopping && !isSending(latest(submit))) break;
        const prodAt = prod?.(submit, wakeup.wake) ?? Infinity;
        await wakeup.wait(Math.min(until, prodAt, records.nextLook(since, submit)));
        wakeup.reset();
        // The submit lives on whether or not the store can be read just now.
        if (!fresh) submit = await records.get(first.id).catch(() => submit);
      }
      return fresh ?? { submit };
    } finally {
      unwatch();
      signal?.removeEventListener("abort", wakeup.wake);
    }
  });
}
