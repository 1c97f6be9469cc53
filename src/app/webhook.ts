import { invalid, refuse } from "../base/errors.ts";
import type { Bytes } from "../base/text.ts";
import { readObject } from "../model/read_object.ts";
import { JOB_EVENTS } from "../observe/job_events.ts";
import { idOf } from "../sume/answer.ts";
import { signatureProblem } from "../sume/signature.ts";
import type { Core } from "./core.ts";

export type WebhookOutcome = "stored" | "duplicate" | "ignored";

export async function hearWebhook(
  { runtime, log, jobEvents }: Core,
  secret: string,
  headers: Headers,
  body: Bytes,
): Promise<WebhookOutcome> {
  const problem = signatureProblem(secret, headers, body, runtime.now());
  if (problem) throw refuse("invalid_signature", problem);
  const { event, job_id } = readObject(body).value;
  // Refusing it would only make Sume send it nine more times.
  if (!JOB_EVENTS.has(event)) {
    log.write("warn", "unknown webhook event", {
      event: typeof event === "string" ? event.slice(0, 100) : null,
    });
    return "ignored";
  }
  const jobId = idOf(job_id);
  if (jobId === null) throw invalid("job_id", "must be the id of a job.");
  return await jobEvents.hear(jobId, event as string, body) ? "stored" : "duplicate";
}
