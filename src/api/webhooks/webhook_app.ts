import { Semaphore } from "../../base/semaphore.ts";
import { invalid, refuse } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { JOB_EVENTS } from "../../observe/job_events.ts";
import { idOf } from "../../sume/answer.ts";
import { signatureProblem } from "../../sume/signature.ts";
import { createApp, type Handler } from "../app.ts";
import { withBody } from "../body.ts";
import { readObject } from "../read_call.ts";
import type { Services } from "../services.ts";

export const WEBHOOK_PATH = "/webhooks/sume";

/** The webhook port, which faces the internet and so serves nothing else. */
export function createWebhookApp(services: Services, secret: string): Handler {
  const { runtime, log, jobEvents } = services;
  const app = createApp(services, () => `This port takes only ${WEBHOOK_PATH}.`);
  // Strangers can send here, so their bodies get a limit apart from the callers'.
  const reading = { runtime, intake: new Semaphore(32 * LIMITS.webhookBytes) };
  app.post(WEBHOOK_PATH, (c) =>
    withBody(reading, c.req.raw, LIMITS.webhookBytes, async (bytes) => {
      const problem = signatureProblem(secret, c.req.raw.headers, bytes, runtime.now());
      if (problem) throw refuse("invalid_signature", problem);
      const { event, job_id } = readObject(bytes).value;
      // Refusing it would only make Sume send it nine more times.
      if (!JOB_EVENTS.has(event)) {
        log.write("warn", "unknown webhook event", {
          event: typeof event === "string" ? event.slice(0, 100) : null,
        });
        return c.json({ status: "ignored" });
      }
      const jobId = idOf(job_id);
      if (jobId === null) throw invalid("job_id", "must be the id of a job.");
      const fresh = await jobEvents.hear(jobId, event as string, bytes);
      return c.json({ status: fresh ? "stored" : "duplicate" });
    }));
  return (request) => app.fetch(request);
}
