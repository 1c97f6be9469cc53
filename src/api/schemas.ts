// The shapes of requests. They validate calls, and the OpenAPI document is made from them.
import * as v from "valibot";
import { invalid } from "../base/errors.ts";
import { isObject } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import type { Filter } from "../model/filter.ts";
import { STATES } from "../model/submit.ts";
import { JOB_STATUSES } from "../model/sume_terms.ts";

const MAX_ATTEMPT = 999_999_999;
const FLAGS = new Map([["true", true], ["false", false]]);

/** An object that refuses the fields that it does not know. */
export type Fields<T extends v.ObjectEntries = v.ObjectEntries> = v.StrictObjectSchema<
  T,
  v.ErrorMessage<v.StrictObjectIssue>
>;

export function fields<T extends v.ObjectEntries>(entries: T): Fields<T> {
  const known = Object.keys(entries).join(", ");
  const unknown = known ? `The fields are ${known}` : "None is taken";
  return v.strictObject(entries, ({ expected, received }) => {
    if (expected === "never") return `is not known here. ${unknown}`;
    return expected !== "Object" && received === "undefined"
      ? "is required"
      : `must be a JSON object with ${known}`;
  });
}

/** The schema with what it means, for the OpenAPI document. */
export function about<S extends v.GenericSchema>(schema: S, text: string): S {
  return v.pipe(schema, v.description(text)) as v.GenericSchema as S;
}

/** The schema with the name that it has among the OpenAPI document's components. */
export function named<S extends v.GenericSchema>(name: string, schema: S): S {
  return v.pipe(schema, v.title(name)) as v.GenericSchema as S;
}

export function integer(message: string): v.GenericSchema<number> {
  return v.pipe(v.number(message), v.integer(message));
}

export const NOTHING = fields({});

const NOT_AN_ID = "must be a string or an integer";
const Id = v.union([v.string(), integer(NOT_AN_ID)], NOT_AN_ID);
export const Text = v.string("must be a string");

const NOT_A_BODY = "must be the JSON object that Sume is to receive, not a string that holds it";
export const SumeObject = v.custom<object>(isObject, NOT_A_BODY);
export const SumeBody = v.custom<object>(
  (body) => isObject(body) || Array.isArray(body),
  NOT_A_BODY,
);

export const Attempt = v.pipe(
  integer("must be an integer"),
  v.minValue(1, "must be 1 or more"),
  v.maxValue(MAX_ATTEMPT, `must be at most ${MAX_ATTEMPT}`),
);
export const Flag = v.boolean("must be true or false");
const True = v.literal(true, "must be true, or left out");

/** Null counts as left out, since that is how many languages write an unset field. */
export const Envelope = named(
  "SubmitRequest",
  fields({
    path: about(
      v.nullish(Text),
      "A path under /v1/ at Sume. Required, unless `attempt` takes the previous attempt's.",
    ),
    body: about(
      v.nullish(SumeBody),
      "What Sume is to receive, exactly as written. Required whenever `path` is.",
    ),
    run: about(
      v.nullish(fields({ tenant: Id, order: Id, format: Id, version: Id })),
      "Identifies a Format run. Give one of `run`, `message` and `key`.",
    ),
    message: about(
      v.nullish(
        fields({
          id: Id,
          item: v.nullish(integer("must be an integer")),
          purpose: v.nullish(Text),
        }),
      ),
      "Identifies the work for a queue message. `item` defaults to 0, `purpose` to gen.",
    ),
    key: about(
      v.nullish(Id),
      "1 to 255 printable ASCII characters that stay the same on every retry.",
    ),
    attempt: about(
      v.nullish(Attempt),
      "Pays for another job, if attempt N - 1 is dead. Repeating it replays attempt N.",
    ),
    force: about(v.nullish(Flag), "Allows `attempt` after any settled attempt."),
    tenant: about(
      v.nullish(Id),
      "Whose it is. `run.tenant` implies it. It is not part of the key.",
    ),
    batch: about(
      v.nullish(Id),
      "The batch that it belongs to. The first one that makes it counts.",
    ),
    max_spend_usd: about(
      v.nullish(v.union([v.string(), v.number()], "must be an amount of dollars, such as 0.50")),
      "Send only if the price is at most this.",
    ),
    dry_run: about(v.nullish(Flag), "Says what the call would do, and stores and creates nothing."),
    reopen: about(v.nullish(Flag), "Sends again what a person withdrew or abandoned."),
  }),
);

export const Resolve = named(
  "ResolveRequest",
  fields({
    job_id: about(v.nullish(Text), "A job's id, as Sume shows it."),
    resend: about(
      v.nullish(True),
      "Sends it again. This pays twice if Sume has the job and has forgotten the key.",
    ),
    abandon: about(v.nullish(True), "Withdraws it. You vouch that Sume has no job."),
  }),
);

export const KeyParam = fields({
  key: v.pipe(about(Text, "The submit's key, percent-encoded."), v.examples(["order-77"])),
});

export const ReadQuery = fields({
  until: about(
    v.optional(v.picklist(["settled", "finished"], "must be settled or finished")),
    "Waits until the submit is settled or parked, or until its job has ended too.",
  ),
});

export const KeysQuery = fields({
  key: about(
    v.optional(v.pipe(
      v.array(Text),
      v.maxLength(LIMITS.keysInOneWait, `may be given at most ${LIMITS.keysInOneWait} times`),
    )),
    "Shows just these submits. It goes with `until`, and with no other parameter.",
  ),
  ...ReadQuery.entries,
});

const NOT_A_LIMIT = `must be an integer from 1 to ${LIMITS.pageSize}`;

/** The part of a query that every paged list has. */
export const PAGING = {
  limit: about(
    v.optional(
      v.pipe(
        integer(NOT_A_LIMIT),
        v.minValue(1, NOT_A_LIMIT),
        v.maxValue(LIMITS.pageSize, NOT_A_LIMIT),
      ),
      50,
    ),
    "The most entries on one page.",
  ),
  cursor: about(v.optional(Text), "The `next_cursor` of the page before."),
};

/** The filters that pick submits. Ids are as people write them. */
export const FILTERS = {
  state: about(
    v.optional(v.picklist(STATES, `must be one of ${STATES.join(", ")}`)),
    "Only submits in this state.",
  ),
  prefix: about(v.optional(Text), "Only keys that begin with this."),
  job_id: about(v.optional(Text), "Only the submit that has this job."),
  tenant: about(v.optional(Text), "Only this tenant's submits."),
  batch: about(v.optional(Text), "Only this batch's submits."),
  order: about(v.optional(Text), "Only submits with this `run.order`."),
  message_id: about(v.optional(Text), "Only submits with this `message.id`."),
  job_status: about(
    v.optional(v.picklist(JOB_STATUSES, `must be one of ${JOB_STATUSES.join(", ")}`)),
    "Only submits whose job was last seen in this status.",
  ),
  code: about(
    v.optional(Text),
    "Only submits that ended, or whose job failed, with this error code.",
  ),
};

export const ListQuery = fields({ ...FILTERS, ...PAGING });

/** Checked filters, and whatever came with them, under the names that the service uses. */
export function filterOf<Given extends v.InferOutput<Fields<typeof FILTERS>>>(
  { job_id: jobId, message_id: messageId, job_status: jobStatus, ...rest }: Given,
): Filter & Omit<Given, "job_id" | "message_id" | "job_status"> {
  return { ...rest, jobId, messageId, jobStatus };
}

/** The value as `schema` reads it, or a 400 that names the field. */
export function check<S extends v.GenericSchema>(schema: S, value: unknown): v.InferOutput<S> {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw invalid(v.getDotPath(issue) ?? "request", `${issue.message}.`);
}

/**
 * A URL's query as `schema` reads it, or a 400. Text becomes the number or flag that its field takes,
 * only a field that takes an array may repeat, and a known field that is empty counts as left out.
 */
export function readQuery<S extends Fields>(schema: S, url: string): v.InferOutput<S> {
  const { searchParams } = new URL(url);
  const query = new Map<string, unknown>();
  for (const name of new Set(searchParams.keys())) {
    const values = searchParams.getAll(name);
    const [text] = values;
    if (!Object.hasOwn(schema.entries, name)) {
      const known = Object.keys(schema.entries).join(", ") || "none";
      throw invalid(name, `is not known here. This route's query takes ${known}.`);
    }
    const field = schema.entries[name];
    const { type } = "wrapped" in field ? field.wrapped as v.GenericSchema : field;
    if (type === "array") query.set(name, values);
    else if (values.length > 1) throw invalid(name, "is given twice. Give it once.");
    else if (type === "boolean") query.set(name, FLAGS.get(text) ?? text);
    else if (text !== "") query.set(name, type === "number" ? Number(text) : text);
  }
  return check(schema, Object.fromEntries(query));
}
