// What must hold once the faults have stopped and the work has ended.
import type { App } from "./app.ts";
import { unfoundJob } from "./books.ts";
import type { History, Send } from "./history.ts";
import { attemptOfKey, keyOfAttempt } from "./order.ts";
import { isListed } from "./scenario.ts";
import type { World } from "./world.ts";

/** How long the event of a job that does not show its key waits for a receipt, by any replica's clock. */
const HOLD_BACK_MS = 10 * 60_000;

/** The first piece of work that has not ended. */
export function unfinished(world: World, histories: History[]): string | undefined {
  const { stored } = world;
  if (stored.isCatchingUp) {
    return "the restored store has not caught up";
  }
  const open = histories.find(({ live }) => live?.state === "queued" || live?.state === "in_doubt");
  if (open) return `${open.order.key} is still ${open.live!.state}`;
  // A job that cannot be read is followed for good, but must be shown as needing a person.
  const isGivenUp = (jobId: string) =>
    histories.some((history) =>
      history.record?.entries.some((entry) => entry.jobId === jobId && !entry.isFollowed) &&
      !history.canRead(world.scenario, jobId)
    );
  const job = stored.followedJobs.find((jobId) => !isGivenUp(jobId));
  if (job) return `${job} is still being followed`;
  const [event] = stored.undeliveredEvents;
  if (event) return `the event ${event} has not been delivered`;
  if (stored.hasUnfinishedBulkStop) return "a bulk withdrawal has not ended";
  return unfoundJob(world, histories);
}

/** No paid job is lost from view, and the app has heard of every end. */
export function auditWork(world: World, histories: History[], app: App): void {
  const { journal, scenario } = world;
  for (const history of histories) {
    const { order, live, stored } = history;
    const ours = (id: string) => history.jobs.find(({ charge }) => charge.jobId === id);
    for (const { charge, send } of history.paidJobs) {
      const attempt = attemptOfKey(send.key);
      const shown = stored.jobs.get(attempt);
      const parked = live?.state === "parked" && live.number === attempt;
      // Sume may show another model or input than was sent, and the job is the request's all the same.
      const isOwn = parked && !live.hasLostKey &&
        world.stored.text(live.request!.body!) === send.body;
      const canBeFound = isListed(scenario, charge.jobId) && history.foundAt.has(charge.jobId);
      if (isOwn && !isExcused(send) && canBeFound) {
        journal.fail(5, `${send.key} is parked beside its own job, ${charge.jobId}`);
      }
      if (parked || isExcused(send) || shown === charge.jobId) continue;
      // Sume's memory of a key starts at its first use, which the sidecar knows only if it made it.
      if (shown && !ours(shown)) {
        journal.allow("second job under a key that someone else used first");
      } else journal.fail(5, `${send.key} has job ${charge.jobId}, which its record does not show`);
    }

    // An event cannot name its submit if nothing tied the two together in time: the job was made
    // elsewhere or waived, or Sume shows it without its key and the submit parked or stayed in doubt.
    const wentUnnamed = (id: string): boolean => {
      const [job, takenAt] = [ours(id), app.taken.get(`${id} undefined`)];
      if (takenAt === undefined) return false;
      if (!job || isExcused(job.send)) return true;
      return !isListed(scenario, id) &&
        (stored.wasParked || takenAt - job.charge.at + world.clockSpreadMs >= HOLD_BACK_MS);
    };
    const due = [...stored.events];
    for (const [attempt, id] of stored.jobsOwedEvents) {
      if (wentUnnamed(id)) journal.allow("event that names no submit");
      else if (history.canRead(scenario, id)) due.push(`${id} ${keyOfAttempt(order, attempt)}`);
    }
    const missing = due.find((event) => !app.taken.has(event));
    if (missing && history.isInErasure) journal.allow("event that an erasure dropped");
    else if (missing) journal.fail(5, `the app never got the event ${missing}`);
  }
}

/** Whether the record need not show this send's job as the result of its attempt. */
function isExcused({ waiver, isTwin, lostInRestore }: Send): boolean {
  return Boolean(waiver || isTwin || lostInRestore);
}

/** Counters, indexes and payloads agree with the records. */
export function auditStore({ stored, journal }: World): void {
  for (const { what, found, expected } of stored.derived()) {
    const odd = new Set(found).symmetricDifference(new Set(expected));
    if (odd.size > 0) journal.fail("health", `${what} and the records differ in: ${[...odd]}`);
  }
}
