import { objectOf } from "../base/json.ts";
import { dataOf } from "./answer.ts";
import type { Verdict } from "./verdict.ts";

/** What one answer says about the workspace's capacity. Only `places` is sure to be there. */
export interface GenerationLimits {
  /** How many jobs may run at once. */
  places: number;
  /** How many jobs are running or queued, whoever sent them. */
  unfinished: number | null;
}

/** The `generation_limits` of a receipt, or the same members in the details of a refusal. */
export function generationLimitsIn(verdict: Verdict): GenerationLimits | null {
  const details = verdict.kind === "accepted"
    ? dataOf(verdict.reply.json)
    : objectOf(verdict.failure.error.details);
  const limits = objectOf(details.generation_limits ?? details);
  const places = countIn(limits.concurrency_limit);
  return places ? { places, unfinished: countIn(limits.accepted_generation_jobs) } : null;
}

function countIn(value: unknown): number | null {
  return typeof value === "number" && Number.isSafeInteger(value) && value >= 0 ? value : null;
}
