import { type JsonObject, objectOf, tryParse } from "../base/json.ts";
import type { Job } from "../model/charge.ts";
import type { Payloads } from "../store/payloads.ts";
import { fits } from "../sume/answer.ts";
import type { SumeJob } from "../sume/job_reader.ts";

/** How a job ended: Sume's whole `result`, which always has `artifacts`, or else `error`. */
export interface JobResult extends JsonObject {
  artifacts?: unknown[];
  error?: unknown;
}

export function resultOf({ status, result, error }: SumeJob): JobResult {
  if (status !== "completed") return { error: fits(error, Infinity) ? error : null };
  const whole = fits(result, Infinity) ? result : {};
  return { ...whole, artifacts: Array.isArray(whole.artifacts) ? whole.artifacts : [] };
}

/** The stored result, unless the job has not ended or its result has been dropped. */
export async function readResult(
  job: Job | null,
  payloads: Payloads,
): Promise<JobResult | undefined> {
  const text = job?.result && await payloads.readText(job.result);
  return text ? objectOf(tryParse(text)) : undefined;
}
