import { type ConversionConfig, type JsonSchema, toJsonSchema } from "@valibot/to-json-schema";
import * as v from "valibot";
import { LIMITS } from "../../base/limits.ts";
import { ID_PATTERN } from "../../model/sume_terms.ts";
import { Envelope, Resolve, SumeBody, SumeObject } from "../schemas.ts";

/** These are checked by functions, which spares the paid path a copy of the body. */
const CUSTOM = new Map<unknown, JsonSchema>([
  [SumeBody, { type: ["object", "array"] }],
  // Given an empty `properties`, n8n would strip every field from an agent's body.
  [SumeObject, { type: "object", additionalProperties: true }],
]);

const CONVERSION: ConversionConfig = {
  target: "draft-2020-12",
  // A check that is a function has no counterpart in JSON Schema; its field's description tells it.
  errorMode: "ignore",
  overrideSchema: ({ valibotSchema }) => CUSTOM.get(valibotSchema),
};

/** Rules for strings that are checked after the schemas, where paths and keys are made. */
const STRING_RULES: Record<string, JsonSchema> = {
  path: { pattern: "^/v1/[\\w-]", maxLength: LIMITS.pathChars },
  key: { pattern: "^[!-~]([ -~]*[!-~])?$", maxLength: LIMITS.keyChars },
  job_id: { pattern: ID_PATTERN.source, maxLength: LIMITS.keyChars },
};

/** Turns valibot's schemas into JSON Schema, and gathers those that have a name. */
export class Components {
  readonly schemas: Record<string, JsonSchema> = {};

  /** A reference to the schema if it has a name, and else the schema itself. */
  use(schema: v.GenericSchema): JsonSchema {
    const name = v.getTitle(schema);
    if (name === undefined) {
      if (!v.isOfType("union", schema)) return this.inline(schema);
      const { options } = schema as v.UnionSchema<v.GenericSchema[], undefined>;
      return { anyOf: options.map((option) => this.use(option)) };
    }
    this.schemas[name] ??= this.inline(schema);
    return { $ref: `#/components/schemas/${name}` };
  }

  inline(schema: v.GenericSchema): JsonSchema {
    const { $schema: _, ...converted } = toJsonSchema(schema, CONVERSION);
    if (schema !== Envelope && schema !== Resolve) return converted;

    for (const [name, field] of fieldsOf(converted)) Object.assign(field, STRING_RULES[name]);
    if (schema === Resolve) {
      return { ...converted, oneOf: fieldsOf(converted).map(([name]) => given(name)) };
    }
    return {
      ...converted,
      anyOf: [given("path", "body"), given("attempt")],
      not: { anyOf: [given("run", "message"), given("run", "key"), given("message", "key")] },
    };
  }
}

export function fieldsOf({ properties }: JsonSchema): [string, JsonSchema][] {
  return Object.entries(properties as Record<string, JsonSchema>);
}

/** Matches an object that has these fields. Null counts as left out. */
function given(...names: string[]): JsonSchema {
  const notNull: JsonSchema = { not: { type: "null" } };
  return { required: names, properties: Object.fromEntries(names.map((name) => [name, notNull])) };
}
