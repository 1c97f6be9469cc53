import type { JsonObject } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import { SCOPES } from "../../scheduler/pauses.ts";
import { KeysQuery, ListQuery, ReadQuery } from "../schemas.ts";
import { failure, json, queryParameters, refusals, STRING_RULES } from "./components.ts";

const TEXT = { type: "string" };

function inPath(name: string, description: string, schema: JsonObject = TEXT): JsonObject {
  return { name, in: "path", required: true, description, schema };
}

function inHeader(name: string, description: string): JsonObject {
  return { name, in: "header", description, schema: TEXT };
}

function answer(description: string, content: JsonObject): JsonObject {
  return { description, content };
}

const KEY = { ...inPath("key", "The submit's key, percent-encoded."), example: "order-77" };
const WAIT = `\`wait=N\` waits up to N seconds, at most ${LIMITS.waitSeconds}.`;
const PREFER = inHeader("Prefer", WAIT);
const IDEMPOTENCY_KEY = inHeader("Idempotency-Key", "The key, unless the body gives an identity.");
const SIGNATURE = [
  inHeader("x-sume-webhook-timestamp", "Seconds since 1970."),
  inHeader("x-sume-webhook-signature", "`sume-v1=` and the hex HMAC-SHA256 of `timestamp.body`."),
];

const GUARDED = refusals(401, 403);
const STORED = { ...GUARDED, ...refusals(400, 503) };
const SHOWN = { 200: answer("The submit as it stands.", json("SubmitDetail")), ...refusals(404) };
const PAUSES = { 200: answer("The pauses in force.", json("Pauses")), ...GUARDED };
const FROM_SUME = failure("Sume's own status and error, with `source: sume`.");

const SUBMITS = {
  "/submits": {
    post: {
      operationId: "submit",
      summary: "Make a paid request once, or replay it",
      description: "Repeat the same call if no answer came or `error.retryable` is true.",
      parameters: [
        inHeader("Prefer", `${WAIT} \`respond-async\` hands the submit over.`),
        IDEMPOTENCY_KEY,
      ],
      requestBody: {
        required: true,
        content: json("SubmitRequest", {
          path: "/v1/video-1.0/generate",
          key: "order-77",
          body: { prompt: "A kite over a beach" },
        }),
      },
      responses: {
        200: answer("Sume has the job.", json("Submit")),
        202: {
          ...answer("Stored and handed over.", json("Submit")),
          headers: { Location: { required: true, schema: TEXT } },
        },
        ...STORED,
        ...refusals(408, 409, 413, 429, 504),
        default: FROM_SUME,
      },
    },
    get: {
      operationId: "listSubmits",
      summary: "List submits, or wait for several",
      description: "`key` and `until` go together, and with no other parameter.",
      parameters: [...queryParameters(ListQuery), ...queryParameters(KeysQuery), PREFER],
      responses: { 200: answer("A page.", json("SubmitPage")), ...STORED, ...refusals(404) },
    },
  },
  "/submits/{key}": {
    get: {
      operationId: "showSubmit",
      summary: "Show a submit, or wait for it",
      description: "A wait that runs out is still a 200. A read never sends.",
      parameters: [KEY, ...queryParameters(ReadQuery), PREFER],
      responses: { ...SHOWN, ...STORED },
    },
  },
  "/submits/{key}/withdraw": {
    post: {
      operationId: "withdrawSubmit",
      summary: "Stop sending a submit",
      description: "Only the states `withdrawn` and `rejected` mean that no job is coming.",
      parameters: [KEY, PREFER],
      responses: { ...SHOWN, ...STORED, ...refusals(504) },
    },
  },
  "/submits/{key}/resolve": {
    post: {
      operationId: "resolveSubmit",
      summary: "Settle a parked submit",
      description: "Give exactly one field. `job_id` adopts a job that carries the submit's key.",
      parameters: [KEY, PREFER],
      requestBody: { required: true, content: json("ResolveRequest", { job_id: "job_1" }) },
      responses: { ...SHOWN, ...STORED, ...refusals(408, 409, 413, 504), default: FROM_SUME },
    },
  },
};

function relayed(method: string): JsonObject {
  return {
    operationId: `${method}Sume`,
    summary: "Call Sume's own API",
    responses: { ...STORED, default: answer("Sume's answer.", { "*/*": {} }) },
  };
}

const PROXY = {
  "/v1/{path}": {
    parameters: [inPath("path", "The rest of Sume's path. It may hold slashes."), PREFER],
    ...Object.fromEntries(["get", "put", "patch", "delete"].map((name) => [name, relayed(name)])),
    post: {
      ...relayed("post"),
      description: "Paid, and so in need of a key, unless it is one of Sume's free routes. " +
        "Success is a 202 with Sume's body, for a replay too.",
      parameters: [{ ...IDEMPOTENCY_KEY, schema: { ...TEXT, ...STRING_RULES.key } }],
      requestBody: { content: { "application/json": { schema: {} } } },
    },
  },
};

const OPERATIONS = {
  "/pauses": { get: { operationId: "listPauses", summary: "Show pauses", responses: PAUSES } },
  "/pauses/{scope}": {
    delete: {
      operationId: "liftPause",
      summary: "Lift a pause",
      parameters: [inPath("scope", "What is paused.", { ...TEXT, enum: SCOPES })],
      responses: { ...PAUSES, ...refusals(404) },
    },
  },
  "/healthz": {
    get: {
      operationId: "checkAlive",
      summary: "Whether the process is alive",
      security: [],
      responses: { 200: answer("Alive.", json("Status")) },
    },
  },
  "/readyz": {
    get: {
      operationId: "checkReady",
      summary: "Whether the store takes a write and no stop has begun",
      security: [],
      responses: { 200: answer("Ready.", json("Status")), ...refusals(503) },
    },
  },
  "/metrics": {
    get: {
      operationId: "showMetrics",
      summary: "Show metrics",
      responses: {
        200: answer("Prometheus text.", { "text/plain": { schema: TEXT } }),
        ...GUARDED,
      },
    },
  },
  "/openapi.json": {
    get: {
      operationId: "showOpenApi",
      summary: "Show this document",
      responses: {
        200: answer("OpenAPI 3.1.", { "application/json": { schema: { type: "object" } } }),
        ...GUARDED,
      },
    },
  },
};

const WEBHOOK_PORT = {
  "/webhooks/sume": {
    servers: [{ url: "http://127.0.0.1:{port}", variables: { port: { default: "7864" } } }],
    post: {
      operationId: "takeWebhook",
      summary: "Take a webhook from Sume",
      description: "Served only on ONCE_WEBHOOK_PORT, and only if SUME_WEBHOOK_SECRET is set.",
      security: [],
      parameters: SIGNATURE.map((header) => ({ ...header, required: true })),
      requestBody: {
        required: true,
        content: { "application/json": { schema: { type: "object" } } },
      },
      responses: {
        200: answer("`stored`, `duplicate`, or `ignored` for an unknown event.", json("Status")),
        ...refusals(400, 401, 408, 413, 503, 504),
      },
    },
  },
};

export const PATHS = { ...SUBMITS, ...PROXY, ...OPERATIONS, ...WEBHOOK_PORT };

export const EVENTS = {
  event: {
    post: {
      operationId: "takeEvent",
      summary: "An event, posted to ONCE_EVENTS_URL at least once",
      security: [],
      parameters: [inHeader("Idempotency-Key", "The same on every delivery."), ...SIGNATURE],
      requestBody: { required: true, content: json("Event") },
      responses: { "2XX": { description: "Taken. After any other answer it is posted again." } },
    },
  },
};
