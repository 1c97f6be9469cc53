// All that a walk knows at one moment: one order's record, and the truth about that order.
import type { Submit } from "../../src/model/submit.ts";

export const KEY_WINDOW_MS = 86_400_000;

/** A job that really exists at Sume. */
export interface Job {
  id: string;
  /** Each attempt has its own key. */
  attempt: number;
  body: string;
  createdAt: number;
  end: null | "completed" | "refunded" | "failed_but_charged";
  /** Whether Sume still answers its key with it. */
  holdsKey: boolean;
  /** Set if Sume answered with a plain refusal, so that nobody has a reason to look for it. */
  denied?: true;
  /** What a person has said about paying for another job beside it. */
  waived?: "until_found" | "always";
}

export interface World {
  record: Submit | null;
  now: number;
  /** Which Sume key the sidecar has. */
  credential: string;
  hasCaller: boolean;
  /** Oldest first. */
  jobs: Job[];
  /** Whether Sume shows a job's prompt in other words than it was sent in. */
  rewrites: boolean;
  /** The send under way, and the job that it has made so far. */
  flight: { attempt: number; body: string; made?: string } | null;
  /** The attempt that a person has stopped, or 0. */
  stopped: number;
  backup: { record: Submit | null; stopped: number; jobCount: number };
}

export const START: World = {
  record: null,
  now: 1_000_000_000,
  credential: "first",
  hasCaller: false,
  jobs: [],
  rewrites: false,
  flight: null,
  stopped: 0,
  backup: { record: null, stopped: 0, jobCount: 0 },
};

export function isOld(time: number, { now }: World) {
  return now - time >= KEY_WINDOW_MS;
}

export function isLive(job: Job) {
  return job.end !== "refunded";
}

/** The job with which Sume would answer a send of this attempt. */
export function keyHolder({ jobs }: World, attempt: number) {
  return jobs.find((job) => job.attempt === attempt && job.holdsKey);
}

export function withJobs(world: World, applies: (job: Job) => unknown, change: Partial<Job>) {
  return { ...world, jobs: world.jobs.map((job) => applies(job) ? { ...job, ...change } : job) };
}

/** What Sume shows of a job when it is read or listed. */
export function shown({ id, createdAt, end }: Job) {
  const status = end === null ? "queued" : end === "completed" ? end : "failed";
  const state = end === null ? "held" : end === "refunded" ? end : "charged";
  return { id, status, createdAt, cost: { state, micros: 400_000 } } as const;
}
