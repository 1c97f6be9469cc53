import * as v from "valibot";
import manifest from "../../../deno.json" with { type: "json" };
import type { JsonObject } from "../../base/json.ts";
import { Event, Status } from "../answers.ts";
import { BudgetEvent } from "../rest/spend_answers.ts";
import { Components } from "./components.ts";
import { type Described, operation, templateOf } from "./operation.ts";

const SIGNATURE = {
  "x-sume-webhook-timestamp": "Seconds since 1970.",
  "x-sume-webhook-signature": "`sume-v1=` and the hex HMAC-SHA256 of `timestamp.body`.",
};

/** It is on a port of its own, where a signature stands in for a credential. */
const WEBHOOK: Described = {
  method: "POST",
  path: "/webhooks/sume",
  id: "takeWebhook",
  summary: "Take a webhook from Sume",
  description: "Served only on ONCE_WEBHOOK_PORT, and only if SUME_WEBHOOK_SECRET is set.",
  needs: "probe",
  headers: SIGNATURE,
  body: v.looseObject({}),
  answer: Status,
  statuses: { 200: "`stored`, `duplicate`, or `ignored` for an unknown event." },
  refusals: [401],
};
const WEBHOOK_PORT = { url: "http://127.0.0.1:{port}", variables: { port: { default: "7864" } } };

/** The app serves this one, and the sidecar calls it. */
const EVENT: Described = {
  method: "POST",
  path: "/",
  id: "takeEvent",
  summary: "An event, posted to ONCE_EVENTS_URL at least once",
  needs: "probe",
  headers: { "Idempotency-Key": "The same on every delivery.", ...SIGNATURE },
  body: v.union([Event, BudgetEvent]),
};
const TAKEN = { "2XX": { description: "Taken. After any other answer it is posted again." } };

/** The API in OpenAPI 3.1. A credential is optional only where the sidecar has no token. */
export function document(routes: Described[], needsCredential: boolean): JsonObject {
  const components = new Components();
  const paths: Record<string, JsonObject> = {};
  for (const route of [...routes, WEBHOOK]) {
    const item = paths[templateOf(route.path)] ??= {};
    item[route.method.toLowerCase()] = operation(route, components);
  }
  paths[WEBHOOK.path].servers = [WEBHOOK_PORT];

  const description = "ONCE_TOKEN, a token made with it, or the sidecar's Sume key.";
  return {
    openapi: "3.1.0",
    info: {
      title: "sume-once",
      version: manifest.version,
      summary: "A sidecar that makes each paid Sume request happen once.",
    },
    security: [{ bearer: [] }, { apiKey: [] }, ...needsCredential ? [] : [{}]],
    paths,
    webhooks: { event: { post: { ...operation(EVENT, components), responses: TAKEN } } },
    components: {
      schemas: components.schemas,
      securitySchemes: {
        bearer: { type: "http", scheme: "bearer", description },
        apiKey: { type: "apiKey", in: "header", name: "x-api-key", description },
      },
    },
  };
}
