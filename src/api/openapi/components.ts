import {
  type ConversionConfig,
  type JsonSchema,
  toJsonSchema,
  toJsonSchemaDefs,
} from "@valibot/to-json-schema";
import type { GenericSchema } from "valibot";
import { CODES } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import { ID_PATTERN } from "../../sume/answer.ts";
import { Envelope, Resolve, SumeBody } from "../schemas.ts";
import { ANSWERS } from "./answers.ts";

const SCHEMAS = { SubmitRequest: Envelope, ResolveRequest: Resolve, ...ANSWERS };
type SchemaName = keyof typeof SCHEMAS;

const CONVERSION: ConversionConfig = {
  target: "draft-2020-12",
  overrideRef: ({ referenceId }) => `#/components/schemas/${referenceId}`,
  // Its check is a function, which spares the paid path a copy of the body.
  overrideSchema: ({ valibotSchema }) =>
    valibotSchema === SumeBody ? { type: ["object", "array"] } : undefined,
};

/** What the fields of a request mean. Their shapes come from the schemas that check them. */
const MEANINGS: Record<string, string> = {
  "path": "A path under /v1/ at Sume. Required, unless `attempt` takes the previous attempt's.",
  "body": "What Sume is to receive, exactly as written. Required whenever `path` is.",
  "run": "Identifies a Format run. Give one of `run`, `message` and `key`.",
  "message": "Identifies the work for a queue message. `item` defaults to 0, `purpose` to gen.",
  "key": "1 to 255 printable ASCII characters that stay the same on every retry.",
  "attempt": "Pays for another job, if attempt N - 1 is dead. Repeating it replays attempt N.",
  "force": "Allows `attempt` after any settled attempt.",
  "job_id": "A job's id, as Sume shows it.",
  "resend": "Sends it again. This pays twice if Sume has the job and has forgotten the key.",
  "abandon": "Withdraws it. You vouch that Sume has no job.",
  "until": "Waits until the submit is settled or parked, or until its job has ended too.",
  "state": "Only submits in this state.",
  "prefix": "Only keys that begin with this.",
  "limit": "The most submits on one page.",
  "cursor": "The `next_cursor` of the page before.",
};

/** Rules for strings that are checked after the schemas, where paths and keys are made. */
export const STRING_RULES: Record<string, JsonSchema> = {
  path: { pattern: "^/v1/[\\w-]", maxLength: LIMITS.pathChars },
  key: { pattern: "^[!-~]([ -~]*[!-~])?$", maxLength: LIMITS.keyChars },
  job_id: { pattern: ID_PATTERN.source, maxLength: LIMITS.keyChars },
};

export function schemaComponents(): Record<SchemaName, JsonSchema> {
  const schemas = toJsonSchemaDefs(SCHEMAS, CONVERSION);
  for (const request of [schemas.SubmitRequest, schemas.ResolveRequest]) {
    for (const [name, field] of fieldsOf(request)) {
      Object.assign(field, { description: MEANINGS[name] }, STRING_RULES[name]);
    }
  }
  const { SubmitRequest: submit, ResolveRequest: resolve } = schemas;
  submit.anyOf = [given("path", "body"), given("attempt")];
  submit.not = { anyOf: [given("run", "message"), given("run", "key"), given("message", "key")] };
  resolve.oneOf = fieldsOf(resolve).map(([name]) => given(name));
  return schemas;
}

/** One optional query parameter for each field of `query`. An empty one counts as left out. */
export function queryParameters(query: GenericSchema): JsonObject[] {
  return fieldsOf(toJsonSchema(query, CONVERSION))
    .map(([name, schema]) => ({
      name,
      in: "query",
      description: MEANINGS[name],
      allowEmptyValue: true,
      schema,
    }));
}

export function json(name: SchemaName, example?: JsonObject): JsonObject {
  return { "application/json": { schema: { $ref: `#/components/schemas/${name}` }, example } };
}

/** The sidecar's own refusals with these statuses, each listing its error codes. */
export function refusals(...statuses: number[]): JsonObject {
  return Object.fromEntries(statuses.map((status) => {
    const codes = Object.entries(CODES).filter(([, [own]]) => own === status);
    return [status, failure(codes.map(([code]) => `\`${code}\``).join(", "))];
  }));
}

export function failure(description: string): JsonObject {
  const retryAfter = { description: "Seconds, if retryable.", schema: { type: "integer" } };
  return { description, headers: { "Retry-After": retryAfter }, content: json("Failure") };
}

/** Matches an object that has these fields. Null counts as left out. */
function given(...names: string[]): JsonSchema {
  const notNull: JsonSchema = { not: { type: "null" } };
  return { required: names, properties: Object.fromEntries(names.map((name) => [name, notNull])) };
}

function fieldsOf({ properties }: JsonSchema): [string, JsonSchema][] {
  return Object.entries(properties as Record<string, JsonSchema>);
}
