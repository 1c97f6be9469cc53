import { within } from "../base/runtime.ts";
import type { SubmitRepository } from "../submits/repository.ts";
import { isOpen, type Job, type Submit } from "../submits/submit.ts";
import type { Poller } from "./poller.ts";

export type Until = "settled" | "finished";

/** A reader that does not wait for the job's end gives Sume this long to say how it is doing. */
const GLANCE_MS = 1000;

/** Waits until a submit has settled or parked, or its job has ended, or `deadline`. Never sends. */
export function waitFor(
  records: SubmitRepository,
  poller: Poller,
  first: Submit,
  until: Until,
  deadline: number,
): Promise<Submit> {
  const { runtime, tasks } = records.store.context;
  const { key } = first;
  const since = runtime.now();
  const poll = ({ id, statusPath }: Job, waitMs: number): Promise<void> =>
    within(
      runtime,
      waitMs,
      tasks.track("poll", poller.poll(id, { key, statusPath }, "read")),
      () => {},
    );

  return tasks.withWakeup(async (wakeup) => {
    const unwatch = records.watch(key, wakeup.wake);
    try {
      // It may have moved before the watch began.
      wakeup.wake();
      for (let submit = first, polled = false;;) {
        const job = runningJob(submit);
        const now = runtime.now();
        const waits = now < deadline && !tasks.stopping &&
          (isOpen(submit) || (job !== null && until === "finished"));
        // A plain read shows the job as it is now. One that has just waited for a receipt has that.
        const glances = !polled && !isOpen(first) && !tasks.stopping;
        if (job && now >= poller.nextAt(job.id) && (waits || glances)) {
          polled = true;
          await poll(job, waits ? deadline - now : GLANCE_MS);
        } else if (waits) {
          const pollAt = job ? poller.nextAt(job.id) : Infinity;
          await wakeup.wait(Math.min(deadline, pollAt, records.nextLook(since)));
        } else return submit;
        wakeup.reset();
        submit = (await records.get(key))!;
      }
    } finally {
      unwatch();
    }
  });
}

function runningJob(submit: Submit): Job | null {
  return submit.state === "accepted" && submit.job?.result === undefined ? submit.job : null;
}
