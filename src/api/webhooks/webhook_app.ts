import type { App } from "../../app.ts";
import { Semaphore } from "../../base/semaphore.ts";
import { LIMITS } from "../../base/limits.ts";
import { createRouter, type Handler } from "../app.ts";
import { withBody } from "../body.ts";

export const WEBHOOK_PATH = "/webhooks/sume";

/** The webhook port, which faces the internet and so serves nothing else. */
export function createWebhookApp(app: App, secret: string): Handler {
  const router = createRouter(app, () => `This port takes only ${WEBHOOK_PATH}.`);
  // Strangers can send here, so their bodies get a limit apart from the callers'.
  const reading = { runtime: app.runtime, bodyMemory: new Semaphore(32 * LIMITS.webhookBytes) };
  router.post(
    WEBHOOK_PATH,
    (c) =>
      withBody(
        reading,
        c.req.raw,
        LIMITS.webhookBytes,
        async (bytes) =>
          c.json({ status: await app.hearWebhook(secret, c.req.raw.headers, bytes) }),
      ),
  );
  return (request) => router.fetch(request);
}
