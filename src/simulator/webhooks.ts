import { createHmac } from "node:crypto";
import type { Environment } from "./environment.ts";
import { isLoopback } from "./is_loopback.ts";
import type { Job } from "./job.ts";
import { artifactsOf } from "./job_views.ts";
import type { Delivery, Ledger } from "./ledger.ts";
import type { EndStatus, Settings } from "./settings.ts";
import type { Timers } from "./timers.ts";

/** The parts of a workspace that webhooks need. */
interface WebhookDeps {
  settings: Settings;
  environment: Environment;
  timers: Timers;
  ledger: Ledger;
}

const MAX_TRIES = 10;
const TRY_TIMEOUT_MS = 10_000;

/** Sume names only three events. */
const EVENTS: Partial<Record<EndStatus, string>> = { cancelled: "canceled", expired: "failed" };

/** The headers with which Sume signs `body`. */
export function signWebhook(secrets: string[], body: string, now: number): Record<string, string> {
  const timestamp = String(Math.floor(now / 1000));
  return {
    "x-sume-webhook-timestamp": timestamp,
    "x-sume-webhook-signature": secrets
      .map((secret) => createHmac("sha256", secret).update(`${timestamp}.${body}`).digest("hex"))
      .map((hex) => `sume-v1=${hex}`)
      .join(","),
  };
}

/** Tells a job's webhook how it ended. Resolves once each copy has had its first try. */
export async function deliverWebhook(deps: WebhookDeps, job: Job): Promise<void> {
  const { ending, webhookUrl: url } = job;
  if (!ending || url === null) return;
  const { settings, environment, timers, ledger } = deps;
  const prefix = job.kind === "job" ? "job" : settings.runEventPrefix;
  const event = `${prefix}.${EVENTS[ending.status] ?? ending.status}`;
  const body = JSON.stringify({
    event,
    request_id: job.id,
    job_id: job.id,
    status: ending.status === "completed" ? "OK" : "ERROR",
    payload: { artifacts: artifactsOf(job, Math.max(environment.now(), job.charge.endedAt ?? 0)) },
    error: ending.error ?? undefined,
  });

  const tryDelivery = async (triesLeft: number): Promise<void> => {
    const at = environment.now();
    const result = await post(deps, url, body);
    ledger.deliveries.push({ at, jobId: job.id, event, url, result });
    const taken = typeof result === "number" && result < 300;
    if (taken || result === "not_loopback" || triesLeft === 1) return;
    timers.after(settings.webhookRetryMs, () => tryDelivery(triesLeft - 1));
  };
  await Promise.all(Array.from({ length: settings.webhookCopies }, () => tryDelivery(MAX_TRIES)));
}

async function post(
  { settings, environment, timers }: WebhookDeps,
  url: string,
  body: string,
): Promise<Delivery["result"]> {
  if (!isLoopback(url)) return "not_loopback";
  const timeout = new AbortController();
  const cancelTimeout = timers.after(TRY_TIMEOUT_MS, () => timeout.abort());
  try {
    const response = await environment.fetch(
      new Request(url, {
        method: "POST",
        headers: {
          "content-type": "application/json",
          ...signWebhook(settings.webhookSecrets, body, environment.now() + settings.clockOffsetMs),
        },
        // Deno sends a Blob once, but repeats a string by itself when a pooled connection dies.
        body: new Blob([body]),
        // A redirect could lead off this machine.
        redirect: "manual",
        signal: timeout.signal,
      }),
    );
    await response.body?.cancel();
    return response.status;
  } catch {
    return "unreachable";
  } finally {
    cancelTimeout();
  }
}
