// What must hold once the faults have stopped and the work has ended.
import type { Payload } from "../../src/store/payloads.ts";
import type { Submit } from "../../src/submits/submit.ts";
import type { App } from "./app.ts";
import { type History, paidJobs } from "./checker.ts";
import { attemptOfKey, keyOfAttempt } from "./order.ts";
import type { World } from "./world.ts";

/** How long the event of a job that does not show its key waits for a receipt to name the job. */
const HOLD_BACK_MS = 10 * 60_000;

/** The first piece of work that has not ended. */
export function unfinished({ stored }: World, histories: History[]): string | undefined {
  const open = histories.find(({ record }) => ["queued", "in_doubt"].includes(record?.state ?? ""));
  if (open) return `${open.order.key} is still ${open.record!.state}`;
  const [task] = [...stored.under("task", "job"), ...stored.under("task", "event")];
  return task && `the ${String(task.key[1])} task of ${String(task.key[3])} has not ended`;
}

/** No paid job is lost from view, and the app has heard of every end. */
export function auditWork({ journal, scenario }: World, histories: History[], app: App): void {
  for (const history of histories) {
    const { order, record, storedJobs, endings } = history;
    const ours = (id: string) => history.jobs.find(({ charge }) => charge.jobId === id);
    for (const { charge, send } of paidJobs(history)) {
      const attempt = attemptOfKey(send.key);
      const shown = storedJobs.get(attempt);
      const parked = record?.state === "parked" && record.attempt === attempt;
      if (parked || send.waiver || shown === charge.jobId) continue;
      // Sume's memory of a key starts at its first use, which the sidecar knows only if it made it.
      if (shown && !ours(shown)) {
        journal.allow("second job under a key that someone else used first");
      } else journal.fail(5, `${send.key} has job ${charge.jobId}, which its record does not show`);
    }
    if (!scenario.events) continue;

    // An event cannot name its submit if nothing tied the two together in time: the job was made
    // elsewhere or waived, or Sume shows it without its key and the submit parked or stayed in doubt.
    const wentUnnamed = (id: string): boolean => {
      const [job, takenAt] = [ours(id), app.taken.get(`${id} undefined`)];
      if (takenAt === undefined) return false;
      if (!job || job.send.waiver) return true;
      const keyless = !id.startsWith("job_") && scenario.sume.runReadRoute !== "jobs";
      return keyless && (history.wasParked || takenAt - job.charge.at >= HOLD_BACK_MS);
    };
    const due = [...endings];
    for (const [attempt, id] of storedJobs) {
      if (wentUnnamed(id)) journal.allow("event that names no submit");
      else due.push(`${id} ${keyOfAttempt(order, attempt)}`);
    }
    const missing = due.find((event) => !app.taken.has(event));
    if (missing) journal.fail(5, `the app never got the event ${missing}`);
  }
}

/** Counters, indexes and payloads agree with the records. */
export function auditStore({ stored, journal }: World, histories: History[]): void {
  const records = stored.values<Submit>("submit");
  const same = (what: string, found: string[], expected: string[]) => {
    const odd = new Set(found).symmetricDifference(new Set(expected));
    if (odd.size > 0) journal.fail("health", `${what} and the records differ in: ${[...odd]}`);
  };

  const counted: Record<string, number> = {}, actual: Record<string, number> = {};
  const add = (to: Record<string, number>, name: string, amount = 0) =>
    to[name] = (to[name] ?? 0) + amount;
  const lines = (counts: Record<string, number>) =>
    Object.entries(counts).filter(([, amount]) => amount !== 0).map((pair) => pair.join("="));
  for (const { counts } of stored.values<{ counts: Record<string, number> }>("writer")) {
    for (const name in counts) add(counted, name, counts[name]);
  }
  add(actual, "events", stored.under("task", "event").length);
  for (const { state } of records) add(actual, state, 1);
  for (const { holds } of histories) holds.forEach((hold) => add(actual, "micro_usd", hold));
  same("the counters", lines(counted), lines(actual));

  same(
    "the indexes",
    ["state", "settled", "backlog", "awaited"].flatMap((name) => stored.under(name))
      .map(({ key }) => key.join(" ")),
    records.flatMap((record) => [
      ...record.state === "accepted" ? [] : [`state ${record.state} ${record.key}`],
      ..."settledAt" in record ? [`settled ${record.state} ${record.settledAt} ${record.key}`] : [],
    ]),
  );

  const payloads: Payload[] = [];
  for (const record of records) {
    const job = "job" in record ? record.job : null;
    const receipt = record.state === "accepted" ? record.receipt : null;
    payloads.push(...[record.request.body, receipt, job?.result].filter((payload) => !!payload));
    const link = job && JSON.parse(stored.get(["job", job.id])?.value as string ?? "null");
    if (job && (link?.key !== record.key || link.attempt !== record.attempt)) {
      journal.fail("health", `job ${job.id} does not lead to ${record.key}`);
    }
  }
  const trash = new Set(stored.under("task", "trash").map(({ key }) => key[3]));
  const sizes: Record<string, number> = {};
  for (const { key, value } of stored.under("bytes")) {
    if (!trash.has(key[1])) add(sizes, key[1] as string, value.length);
  }
  same("the payloads", lines(sizes), payloads.map(({ id, size }) => `${id}=${size}`));
}
