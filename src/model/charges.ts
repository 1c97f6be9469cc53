// Reading a submit's charges and jobs, and entering a job in them.
import type { Payload } from "../base/payload.ts";
import { type Cost, isTerminal, JOB_STATUSES, type JobSighting } from "../sume/answer.ts";
import { type Charge, isFinal, isUnfound, type Job } from "./charge.ts";
import { type Attempt, latest, type Submit } from "./submit.ts";

/** What one of Sume's answers shows of a job. */
export interface JobNews extends JobSighting, Pick<Job, "statusPath" | "pollAfterMs" | "stale"> {
  cost?: Cost;
  createdAt?: number;
}

/** The charges of all attempts, oldest first. */
export function chargesOf({ attempts }: Submit): Charge[] {
  return attempts.length === 1 ? attempts[0].charges : attempts.flatMap(({ charges }) => charges);
}

export function chargeFor(submit: Submit, jobId: string): Charge | undefined {
  return chargesOf(submit).find(({ job }) => job?.id === jobId);
}

/** The attempt whose charges hold this job. */
export function attemptWith({ attempts }: Submit, jobId: string): Attempt | undefined {
  return attempts.find(({ charges }) => charges.some(({ job }) => job?.id === jobId));
}

/** The job that answers an attempt's calls. */
export function jobOf(submit: Submit, attempt = latest(submit)): Job | null {
  const jobId = "jobId" in attempt ? attempt.jobId : null;
  return jobId === null ? null : chargeFor(submit, jobId)?.job ?? null;
}

/** The same for all attempts, oldest first. */
export function jobsOf(submit: Submit): Job[] {
  return submit.attempts.map((attempt) => jobOf(submit, attempt)).filter((job) => job !== null);
}

/** Whether the job answers an attempt's calls, and how it ended is yet to be stored. */
export function lacksResult(submit: Submit, jobId: string): boolean {
  return jobsOf(submit).some(({ id, result }) => id === jobId && result === undefined);
}

/** A charge that is only possible counts as held. The sums are whole only if `isKnown`. */
export function costOf(submit: Submit): { charged: number; held: number; isKnown: boolean } {
  const cost = { charged: 0, held: 0, isKnown: true };
  for (const { state, micros } of chargesOf(submit)) {
    if (state === "refunded") continue;
    if (micros === null) cost.isKnown = false;
    else cost[state === "charged" ? state : "held"] += micros;
  }
  return cost;
}

/** The charge that stands for what the attempt's present sends may make. */
export function doubtCharge({ charges }: Attempt): Charge | undefined {
  return charges.find(({ role }) => role === "doubt");
}

/** The attempts with a job that only a scan can find, since no send is coming for it. */
export function attemptsToSeek({ attempts }: Submit): Attempt[] {
  return attempts.filter(({ state, charges }) =>
    charges.some((charge) => isUnfound(charge) && (state !== "in_doubt" || charge.role !== "doubt"))
  );
}

export function payloadsOf(submit: Submit): Payload[] {
  const payloads: (Payload | null | undefined)[] = [];
  for (const attempt of submit.attempts) {
    payloads.push(attempt.request.body, attempt.state === "accepted" ? attempt.receipt : null);
    for (const { job } of attempt.charges) payloads.push(job?.result);
  }
  return payloads.filter((payload) => !!payload);
}

/** The attempt with `next` in place of one of its charges, or without that one. */
export function withCharge<A extends Attempt>(attempt: A, old: Charge, next?: Charge): A {
  const charges = attempt.charges.flatMap((charge) => charge === old ? next ?? [] : charge);
  return { ...attempt, charges };
}

/** The charge once its job is known. A null job is one that Sume accepted and did not name. */
export function named({ micros, hour, since, role, waived }: Charge, news: JobNews | null): Charge {
  const kept = role === "key_owner"
    ? { micros, hour, since, role, waived }
    : { micros, hour, waived };
  if (!news) return { job: null, state: "charged", ...kept };
  const { id, status, statusPath, pollAfterMs, stale } = news;
  return costed(
    { job: { id, status, statusPath, pollAfterMs, stale }, state: "held", ...kept },
    news,
  );
}

/** Takes in a job's cost. A final figure gives way only to another, since answers can overtake. */
export function costed(charge: Charge, { cost }: JobNews): Charge {
  const isSettling = cost !== undefined && cost.state !== "held";
  if (isFinal(charge) && !isSettling) return charge;
  const state = cost?.state ?? "held";
  const micros = cost?.micros ?? charge.micros;
  return state === charge.state && micros === charge.micros ? charge : { ...charge, state, micros };
}

/** Whether the news takes the job further. A status never moves backwards. */
export function isAhead(news: JobSighting, job: Job): boolean {
  return !isTerminal(job.status) &&
    JOB_STATUSES.indexOf(news.status) > JOB_STATUSES.indexOf(job.status);
}
