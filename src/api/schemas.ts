// The shapes of requests. They validate calls, and the OpenAPI document is made from them.
import * as v from "valibot";
import { invalid } from "../base/errors.ts";
import { isObject } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { STATES } from "../submits/submit.ts";

const MAX_ATTEMPT = 999_999_999;

function integer(message: string): v.GenericSchema<number> {
  return v.pipe(v.number(message), v.integer(message));
}

const NOT_AN_ID = "must be a string or an integer";
const Id = v.union([v.string(), integer(NOT_AN_ID)], NOT_AN_ID);
const Text = v.string("must be a string");

function fields<T extends v.ObjectEntries>(
  entries: T,
): v.StrictObjectSchema<T, v.ErrorMessage<v.StrictObjectIssue>> {
  const known = Object.keys(entries).join(", ");
  return v.strictObject(entries, ({ expected, received }) => {
    if (expected === "never") return `is not known here. The fields are ${known}`;
    return expected !== "Object" && received === "undefined"
      ? "is required"
      : `must be a JSON object with ${known}`;
  });
}

export const SumeBody = v.custom<object>(
  (body) => isObject(body) || Array.isArray(body),
  "must be the JSON object that Sume is to receive, not a string that holds it",
);

/** Null counts as left out, since that is how many languages write an unset field. */
export const Envelope = fields({
  path: v.nullish(Text),
  body: v.nullish(SumeBody),
  run: v.nullish(fields({ tenant: Id, order: Id, format: Id, version: Id })),
  message: v.nullish(
    fields({ id: Id, item: v.nullish(integer("must be an integer")), purpose: v.nullish(Text) }),
  ),
  key: v.nullish(Id),
  attempt: v.nullish(v.pipe(
    integer("must be an integer"),
    v.minValue(1, "must be 1 or more"),
    v.maxValue(MAX_ATTEMPT, `must be at most ${MAX_ATTEMPT}`),
  )),
  force: v.nullish(v.boolean("must be true or false")),
});

export const Resolve = fields({
  job_id: v.nullish(Text),
  resend: v.nullish(v.literal(true, "must be true, or left out")),
  abandon: v.nullish(v.literal(true, "must be true, or left out")),
});

const Until = v.optional(v.picklist(["settled", "finished"], "must be settled or finished"));

export const ReadQuery = fields({ until: Until });

export const KeysQuery = fields({
  key: v.pipe(
    v.array(Text),
    v.maxLength(LIMITS.keysInOneWait, `may be given at most ${LIMITS.keysInOneWait} times`),
  ),
  until: Until,
});

const NOT_A_LIMIT = `must be an integer from 1 to ${LIMITS.pageSize}`;

export const ListQuery = fields({
  state: v.optional(v.picklist(STATES, `must be one of ${STATES.join(", ")}`)),
  prefix: v.optional(Text),
  job_id: v.optional(Text),
  limit: v.optional(
    v.pipe(
      integer(NOT_A_LIMIT),
      v.minValue(1, NOT_A_LIMIT),
      v.maxValue(LIMITS.pageSize, NOT_A_LIMIT),
    ),
    50,
  ),
  cursor: v.optional(Text),
});

/** The value as `schema` reads it, or a 400 that names the field. */
export function check<S extends v.GenericSchema>(schema: S, value: unknown): v.InferOutput<S> {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw invalid(v.getDotPath(issue) ?? "request", `${issue.message}.`);
}

/** A URL's query in the shape that the schemas above take. An empty value counts as left out. */
export function queryOf(url: string): Record<string, unknown> {
  const query = new Map<string, unknown>();
  const { searchParams } = new URL(url);
  for (const [name, value] of searchParams) {
    if (name === "key") query.set(name, query.get(name) ?? searchParams.getAll(name));
    else if (query.has(name)) throw invalid(name, "is given twice. Give it once.");
    else if (value !== "") query.set(name, name === "limit" ? Number(value) : value);
  }
  return Object.fromEntries(query);
}
