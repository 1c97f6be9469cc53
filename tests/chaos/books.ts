// Promise 7: every job that exists or may exist has one entry, with its tenant and its cost.
//
// What the promise allows:
// - A job that failed at once, and whose answer was lost, cost nothing and may go unseen.
// - A job that Sume does not list cannot be found or read unless a receipt says where it is.
// - So does one whose send was dated by a fast clock: the search does not reach back that far.
// - Where Sume shows no amount, the entry has the hold, the reservation or nothing.
// - Sume's list does not say whose a job is, so one that was adopted from it may have no tenant.
// - The books miss a job that the first promise waives because nobody could know of it.
import type { Simulator } from "../../src/simulator/simulator.ts";
import type { History } from "./history.ts";
import { attemptOfKey, keyOfAttempt } from "./order.ts";
import type { Entry } from "./record.ts";
import { isListed } from "./scenario.ts";
import type { World } from "./world.ts";

/** A row of `GET /spend?by=tenant,day`. */
export interface SpendRow {
  tenant: string | null;
  day: string;
  jobs: number;
  charged_usd: string;
  held_usd: string;
  refunded_usd: string;
  unpriced: number;
}

/** Holds at every moment: each paid job has an entry, even if that does not name it yet. */
export function checkEntries({ journal }: World, history: History): void {
  const entries = history.record?.entries ?? [];
  const named = entries.flatMap(({ jobId }) => jobId ?? []);
  if (new Set(named).size < named.length) journal.fail(7, `a job has two entries in ${named}`);
  if (history.mayHaveUnbookedJobs) return;
  const unnamed = history.paidJobs.filter(({ charge, send }) =>
    !send.lostInRestore && !named.includes(charge.jobId)
  );
  for (const [key, jobs] of Map.groupBy(unnamed, ({ send }) => send.key)) {
    const waiting = entries.filter(({ attempt, jobId }) =>
      jobId === null && attempt === attemptOfKey(key)
    );
    if (waiting.length < jobs.length) {
      journal.fail(7, `${jobs[0].charge.jobId} of ${key} has no entry`);
    }
  }
}

/** A paid job that Sume's list shows, and that the sidecar has yet to find. */
export function unfoundJob({ scenario }: World, histories: History[]): string | undefined {
  for (const { record, paidJobs, mayHaveUnbookedJobs } of histories) {
    const job = paidJobs.find(({ charge: { jobId } }) =>
      isListed(scenario, jobId) &&
      !record?.entries.some((entry) => entry.jobId === jobId)
    );
    if (job && !mayHaveUnbookedJobs) {
      return `${job.charge.jobId} of ${job.send.key} was never found`;
    }
  }
}

/** Once all work has ended, each entry says what Sume's wallet says, and none is left over. */
export function auditEntries(world: World, histories: History[], sume: Simulator): void {
  const { journal, scenario } = world;
  let [booked, isComplete] = [0, true];
  for (const history of histories) {
    const { record, order } = history;
    for (const entry of record?.entries ?? []) {
      const key = keyOfAttempt(order, entry.attempt);
      journal.count(`entry: ${entry.state}`);
      if (entry.state === "charged") booked += entry.micros ?? 0;
      if (entry.jobId === null) {
        if (!mayBeUnknown(history, entry)) journal.fail(7, `${key} has leaked a reservation`);
        continue;
      }
      const charge = sume.charges(key).find(({ jobId }) => jobId === entry.jobId);
      if (!charge) return journal.fail(7, `${key} has an entry for ${entry.jobId}, not its job`);
      if (!history.canRead(scenario, charge.jobId)) {
        journal.allow("job that cannot be read");
        isComplete = false;
        continue;
      }
      const state = charge.refunded ? "refunded" : "charged";
      const micros = Math.round((charge.refunded ? charge.usd : charge.finalUsd!) * 1e6);
      const showsCost = scenario.sume.usageCents &&
        (scenario.sume.runShowsCost || charge.jobId.startsWith("job_"));
      if (entry.state !== state || (showsCost && entry.micros !== micros)) {
        const found = `${entry.state} ${entry.micros}`;
        journal.fail(7, `${charge.jobId} of ${key} is booked as ${found}, not ${state} ${micros}`);
      }
      isComplete &&= entry.micros === micros;
    }
    const wasLost = history.sends.some(({ lostInRestore }) => lostInRestore) ||
      record?.wasRecovered;
    if (record?.entries.length && record.tenant !== order.tenant && !wasLost) {
      journal.fail(7, `${order.key} is booked to ${record.tenant}, not ${order.tenant}`);
    }
  }
  const entries = histories.flatMap(({ record }) => record?.entries ?? []);
  isComplete &&= sume.charges().every(({ jobId, refunded }) =>
    refunded || entries.some((entry) => entry.jobId === jobId)
  );
  if (!isComplete) return journal.allow("books that lack a job or a cost which Sume hides");
  journal.count("books: equal to the wallet");
  const { chargedUsd } = sume.wallet();
  if (booked !== Math.round(chargedUsd * 1e6)) {
    journal.fail(7, `the books have $${booked / 1e6}, and Sume's wallet $${chargedUsd}`);
  }
}

/** The totals that the sidecar reports and keeps equal those that are rebuilt from the entries. */
export function auditTotals(world: World, histories: History[], reported: SpendRow[]): void {
  const [rebuilt, found] = [new Map<string, number>(), new Map<string, number>()];
  const add = (to: Map<string, number>, name: string, amount: number) =>
    to.set(name, (to.get(name) ?? 0) + amount);
  // The totals of old hours are dropped.
  const firstHour = new Date(world.clock.now - 48 * 3_600_000).toISOString();
  for (const { record } of histories) {
    for (const { state, micros, hour } of record?.entries ?? []) {
      const day = `${record!.tenant ?? null} ${hour.slice(0, 10)}`;
      add(rebuilt, `${day} jobs`, 1);
      if (micros === null) add(rebuilt, `${day} unpriced`, 1);
      else add(rebuilt, `${day} ${state === "possible" ? "held" : state}`, micros);
      if (state === "refunded" || hour < firstHour) continue;
      for (const account of ["workspace", `tenant:${record!.tenant ?? ""}`]) {
        add(rebuilt, `${account} ${hour}`, micros ?? 0);
      }
    }
  }
  for (const row of reported) {
    const day = `${row.tenant} ${row.day}`;
    for (const name of ["jobs", "unpriced"] as const) add(found, `${day} ${name}`, row[name]);
    for (const name of ["charged", "held", "refunded"] as const) {
      add(found, `${day} ${name}`, Math.round(Number(row[`${name}_usd`]) * 1e6));
    }
  }
  for (const { account, hour, micros } of world.stored.hourTotals) {
    if (hour >= firstHour) add(found, `${account} ${hour}`, micros);
  }
  for (const name of new Set([...rebuilt.keys(), ...found.keys()])) {
    const [total, sum] = [found.get(name) ?? 0, rebuilt.get(name) ?? 0];
    if (total !== sum) {
      world.journal.fail(7, `the total of ${name} is ${total}, its entries ${sum}`);
    }
  }
}

/** An entry may lack its job only if the attempt's outcome really was left unknown. */
function mayBeUnknown({ live, stored }: History, { attempt }: Entry): boolean {
  return stored.unknownAttempts.has(attempt) ||
    (live!.state === "parked" && live!.number === attempt);
}
