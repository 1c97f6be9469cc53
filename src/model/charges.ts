// Pure functions on a submit's list of charges, which is the one answer to "was it charged?".
import assert from "node:assert";
import { isDead, type JobSighting } from "../sume/answer.ts";
import type { Cost } from "../sume/job_reader.ts";
import type { ChargeEntry, Submit } from "./submit.ts";

/** A job, with what Sume has shown of its cost. */
export interface CostedJob extends JobSighting {
  cost?: Cost;
}

/** Whether the entry stands for a job that may exist and has not been found. */
export function isUnfound({ state, jobId }: ChargeEntry): boolean {
  return state === "possible" && jobId === null;
}

export function isFinal({ state }: ChargeEntry): boolean {
  return state === "charged" || state === "refunded";
}

/** A charge that is only possible counts as held. The sums are whole only if `isKnown`. */
export function costOf({ charges }: Submit): { charged: number; held: number; isKnown: boolean } {
  const cost = { charged: 0, held: 0, isKnown: true };
  for (const { state, micros } of charges) {
    if (state === "refunded") continue;
    if (micros === null) cost.isKnown = false;
    else cost[state === "charged" ? state : "held"] += micros;
  }
  return cost;
}

/** The entries whose jobs only a look-up can find, since no send is coming for them. */
export function unfoundCharges(submit: Submit): ChargeEntry[] {
  const left = submit.state === "in_doubt" ? submit.charges.slice(0, -1) : submit.charges;
  return left.filter(isUnfound);
}

/** The entry that stands for the doubt of a submit that is in doubt or parked. */
export function liveCharge({ charges }: Submit): ChargeEntry {
  const entry = charges.at(-1);
  assert(entry && isUnfound(entry), "A submit in doubt ends its charges with a possible one");
  return entry;
}

/**
 * Says which job `entry` stands for. A job has one entry, so `entry` goes if the job is known
 * already. A null job is one that Sume accepted and did not name, of which no more will be heard.
 */
export function withJob(
  charges: ChargeEntry[],
  entry: ChargeEntry,
  job: CostedJob | null,
  heldMicros?: number,
): ChargeEntry[] {
  if (job && charges.some(({ jobId }) => jobId === job.id)) return without(charges, entry);
  const { attempt, hour } = entry;
  const named: ChargeEntry = {
    attempt,
    jobId: job?.id ?? null,
    state: job ? "held" : "charged",
    micros: heldMicros ?? entry.micros,
    hour,
  };
  return charges.map((other) => other !== entry ? other : job ? costed(named, job) : named);
}

/** Takes in news of a job's cost. Returns `charges` itself if that changes nothing. */
export function withCost(charges: ChargeEntry[], job: CostedJob): ChargeEntry[] {
  const entry = charges.find(({ jobId }) => jobId === job.id);
  if (!entry) return charges;
  const next = costed(entry, job);
  if (next.state === entry.state && next.micros === entry.micros) return charges;
  return charges.map((other) => other === entry ? next : other);
}

export function without(charges: ChargeEntry[], entry: ChargeEntry): ChargeEntry[] {
  return charges.filter((other) => other !== entry);
}

/** A final figure gives way only to another, since answers can overtake each other. */
function costed(entry: ChargeEntry, { status, cost }: CostedJob): ChargeEntry {
  if (cost && cost.state !== "held") {
    return { ...entry, state: cost.state, micros: cost.micros ?? entry.micros };
  }
  if (isFinal(entry)) return entry;
  // Sume refunds every job that fails or is canceled, but says so a moment later if it says at all.
  const state = isDead(status) && !cost ? "refunded" : "held";
  return { ...entry, state, micros: cost?.micros ?? entry.micros };
}
