import manifest from "../../../deno.json" with { type: "json" };
import type { JsonObject } from "../../base/json.ts";
import { schemaComponents } from "./components.ts";
import { EVENTS, PATHS } from "./paths.ts";

/** The API in OpenAPI 3.1. A credential is optional only where the sidecar has no token. */
export function document(needsCredential: boolean): JsonObject {
  const description = "ONCE_TOKEN, or the sidecar's Sume key.";
  return {
    openapi: "3.1.0",
    info: {
      title: "sume-once",
      version: manifest.version,
      summary: "A sidecar that makes each paid Sume request happen once.",
    },
    security: [{ bearer: [] }, { apiKey: [] }, ...needsCredential ? [] : [{}]],
    paths: PATHS,
    webhooks: EVENTS,
    components: {
      schemas: schemaComponents(),
      securitySchemes: {
        bearer: { type: "http", scheme: "bearer", description },
        apiKey: { type: "apiKey", in: "header", name: "x-api-key", description },
      },
    },
  };
}
