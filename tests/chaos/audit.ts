// What must hold once the faults have stopped and the work has ended.
import { Change } from "../../src/store/change.ts";
import type { Payload } from "../../src/store/payloads.ts";
import { writeIndexes } from "../../src/records/indexes.ts";
import type { Submit } from "../../src/model/submit.ts";
import type { App } from "./app.ts";
import { unfoundJob } from "./books.ts";
import type { History } from "./history.ts";
import { attemptOfKey, keyOfAttempt } from "./order.ts";
import { isListed } from "./scenario.ts";
import type { World } from "./world.ts";

/** How long the event of a job that does not show its key waits for a receipt to name the job. */
const HOLD_BACK_MS = 10 * 60_000;

/** The first piece of work that has not ended. */
export function unfinished(world: World, histories: History[]): string | undefined {
  const { stored } = world;
  if (stored.get(["restored"])) {
    return "the restored store has not caught up";
  }
  const open = histories.find(({ record }) => ["queued", "in_doubt"].includes(record?.state ?? ""));
  if (open) return `${open.order.key} is still ${open.record!.state}`;
  // A job that cannot be read is followed for good, but must be shown as needing a person.
  const isGivenUp = (jobId: string) =>
    histories.some((history) =>
      history.record?.charges.some((entry) => entry.jobId === jobId) &&
      !history.canRead(world.scenario, jobId) &&
      jobsOf(history.record).every((job) => job.id !== jobId || job.unreadable || "result" in job)
    );
  const followed = ["follow", "follow_stale"].flatMap((name) => stored.under("task", name))
    .filter(({ key }) => !isGivenUp(key[3] as string));
  const [task] = [...followed, ...stored.under("task", "event")];
  if (task) return `the ${String(task.key[1])} task of ${String(task.key[3])} has not ended`;
  if (stored.under("registry", "stops").length > 0) return "a bulk withdrawal has not ended";
  return unfoundJob(world, histories);
}

/** No paid job is lost from view, and the app has heard of every end. */
export function auditWork({ journal, scenario }: World, histories: History[], app: App): void {
  for (const history of histories) {
    const { order, record, stored } = history;
    const ours = (id: string) => history.jobs.find(({ charge }) => charge.jobId === id);
    for (const { charge, send } of history.paidJobs) {
      const attempt = attemptOfKey(send.key);
      const shown = stored.jobs.get(attempt);
      const parked = record?.state === "parked" && record.attempt === attempt;
      if (parked || send.waiver || send.lostInRestore || shown === charge.jobId) continue;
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
      if (!job || job.send.waiver || job.send.lostInRestore) return true;
      return !isListed(scenario, id) &&
        (stored.wasParked || takenAt - job.charge.at >= HOLD_BACK_MS);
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

/** Counters, indexes and payloads agree with the records. */
export function auditStore({ stored, journal }: World): void {
  const records = stored.values<Submit>("record");
  const same = (what: string, found: string[], expected: string[]) => {
    const odd = new Set(found).symmetricDifference(new Set(expected));
    if (odd.size > 0) journal.fail("health", `${what} and the records differ in: ${[...odd]}`);
  };

  const counted: Record<string, number> = {}, actual: Record<string, number> = {};
  const add = (to: Record<string, number>, name: string, amount = 0) =>
    to[name] = (to[name] ?? 0) + amount;
  const lines = (counts: Record<string, number>) =>
    Object.entries(counts).filter(([, amount]) => amount !== 0).map((pair) => pair.join("="));
  for (const { counts } of stored.values<{ counts: Record<string, number> }>("lease")) {
    for (const name in counts) add(counted, name, counts[name]);
  }
  // No job is running any more, and no event is undelivered.
  for (const record of records) {
    add(actual, record.state, 1);
    if (hasUnreadableJob(record)) add(actual, "job_unreadable", 1);
  }
  same("the counters", lines(counted), lines(actual));

  same(
    "the indexes",
    ["in_state", "ended", "line", "waited_for", "by"].flatMap((name) => stored.under(name))
      .map(({ key }) => key.join(" ")),
    records.flatMap(indexRowsOf),
  );

  const payloads: Payload[] = [];
  for (const record of records) {
    const receipt = record.state === "accepted" ? record.receipt : null;
    const kept = [record.request.body, receipt, ...jobsOf(record).map((job) => job.result)];
    payloads.push(...kept.filter((payload) => !!payload));
    for (const { jobId, attempt } of record.charges) {
      const link = jobId && JSON.parse(stored.get(["job_of", jobId])?.value as string ?? "null");
      if (jobId && (link?.id !== record.id || link.attempt !== attempt)) {
        journal.fail("health", `job ${jobId} does not lead to ${record.key}`);
      }
    }
  }
  const trash = new Set(stored.under("task", "trash").map(({ key }) => key[3]));
  const sizes: Record<string, number> = {};
  for (const { key, value } of stored.under("bytes")) {
    if (!trash.has(key[1])) add(sizes, key[1] as string, value.length);
  }
  const inRows = payloads.filter(({ inline }) => inline === undefined);
  same("the payloads", lines(sizes), inRows.map(({ id, size }) => `${id}=${size}`));
}

function jobsOf(record: Submit) {
  return [record, ...record.earlier].flatMap((attempt) => "job" in attempt && attempt.job || []);
}

function hasUnreadableJob(record: Submit): boolean {
  return jobsOf(record).some(({ unreadable }) => unreadable);
}

/** The index rows that the record would get if it were new. */
function indexRowsOf(record: Submit): string[] {
  const change = new Change();
  writeIndexes(change, null, record);
  return change.writes.map(({ key }) => key.join(" "));
}
