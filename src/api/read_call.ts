// Turns a request at either door into the same `Call`. The rules of identity are the service's.
import { invalid } from "../base/errors.ts";
import { type JsonObject, objectOf, type Span, spans } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { type Bytes, toBytes } from "../base/text.ts";
import { parseUsd } from "../base/money.ts";
import type { Call } from "../model/call.ts";
import { contentOf } from "../model/content.ts";
import { draft } from "../model/draft.ts";
import { type Given, identify } from "../model/identity.ts";
import { readObject } from "../model/read_object.ts";
import { type Body, readBody } from "../model/sameness.ts";
import { normalisePaidPath } from "../model/sume_terms.ts";
import { tooLarge } from "./body.ts";
import { maxSpendIn, tenantIn, valueOf } from "./own_headers.ts";
import { check, Envelope } from "./schemas.ts";

/** A call's own headers, and those of them that go to Sume. */
export interface CallHeaders {
  given: Pick<Headers, "get">;
  forSume: Record<string, string>;
}

const JSON_TYPE = "application/json";

const NAME_THE_SUBMIT =
  "Say which logical request this is, so that a repeat is not a second bill. Add one of " +
  '"run": {"tenant", "order", "format", "version"}, "message": {"id", "item", "purpose"}, ' +
  'or "key": "order-77" (an Idempotency-Key header works too).';
const ADD_A_KEY =
  "This POST may be paid, so it needs a key that stays the same on every retry. Add an " +
  "Idempotency-Key header, such as Idempotency-Key: order-77, or idempotency_key in the " +
  "body; or use POST /submits with run or message.";

/** A call to the submit API. */
export function readEnvelope(bytes: Bytes, headers: CallHeaders): Call & { dryRun: boolean } {
  const { text, value } = readObject(bytes);
  const given = check(Envelope, value);
  const top = spans(text, 0, "");
  const idAt = (name: "key" | "tenant" | "batch"): string | undefined =>
    (given[name] ?? null) === null ? undefined : idText(name, given[name], text, top.get(name));
  const idsIn = (name: string, ids: JsonObject): (field: string) => string => {
    const inner = spans(text, top.get(name)?.start, `${name}.`);
    return (field) => idText(`${name}.${field}`, ids[field], text, inner.get(field));
  };
  const span = top.get("body");
  const body = given.body && span ? text.slice(span.start, span.end) : undefined;
  if (body && bytes.length > LIMITS.bodyBytes && toBytes(body).length > LIMITS.bodyBytes) {
    throw tooLarge(LIMITS.bodyBytes);
  }

  const [inRun, inMessage] = [
    given.run && idsIn("run", given.run),
    given.message && idsIn("message", given.message),
  ];
  const tenant = idAt("tenant");
  const identity = identify({
    run: inRun
      ? {
        tenant: inRun("tenant"),
        order: inRun("order"),
        format: inRun("format"),
        version: inRun("version"),
      }
      : undefined,
    message: inMessage
      ? {
        id: inMessage("id"),
        item: given.message?.item ? inMessage("item") : "0",
        purpose: given.message?.purpose ?? "gen",
      }
      : undefined,
    key: idAt("key"),
    fallbackKey: () => suppliedKey(headers, body, given.body),
    attempt: given.attempt ?? undefined,
    tenant: tenant === undefined ? tenantIn(headers.given) : { field: "tenant", value: tenant },
    batch: idAt("batch"),
  }, NAME_THE_SUBMIT);

  const path = typeof given.path === "string" ? normalisePaidPath(given.path) : undefined;
  if (identity.attempt === undefined) {
    if (given.force) throw invalid("force", "applies only to a new attempt. Add attempt: N.");
    if (path === undefined) throw invalid("path", "is required, such as /v1/video-1.0/generate.");
    if (body === undefined) throw invalid("body", "is required: the JSON that Sume is to receive.");
  }
  const forSume = { ...headers.forSume, "content-type": JSON_TYPE };
  const maxSpend = given.max_spend_usd ?? null;
  return {
    ...identity,
    force: given.force ?? false,
    reopen: given.reopen ?? false,
    dryRun: given.dry_run ?? false,
    maxSpendMicros: maxSpend === null
      ? maxSpendIn(headers.given)
      : parseUsd("max_spend_usd", maxSpend),
    request: path === undefined || body === undefined
      ? { path, headers: forSume, body, value: given.body }
      : draft(path, forSume, body, given.body),
  };
}

/** A paid POST to the proxy. */
export function readProxied(
  path: string,
  bytes: Bytes,
  headers: CallHeaders,
  byContent = false,
): Call {
  const { body, value } = readBody(bytes);
  const fallbackKey = (): Given | null => suppliedKey(headers, body, value);
  const identity = identify({ fallbackKey, tenant: tenantIn(headers.given), byContent }, ADD_A_KEY);
  const forSume = typeof body === "string"
    ? { "content-type": JSON_TYPE, ...headers.forSume }
    : headers.forSume;
  return {
    ...identity,
    maxSpendMicros: maxSpendIn(headers.given),
    request: draft(path, forSume, byContent ? contentOf(body) : body, value),
  };
}

/** The key in the header, else the one in Sume's own body. */
function suppliedKey(headers: CallHeaders, body: Body | undefined, value: unknown): Given | null {
  const header = valueOf(headers.given, "Idempotency-Key");
  if (header !== null) return { field: "Idempotency-Key", value: header };
  const key = objectOf(value).idempotency_key ?? null;
  if (key === null || typeof body !== "string") return null;
  const field = "body.idempotency_key";
  return { field, value: idText(field, key, body, spans(body).get("idempotency_key")) };
}

/** An id as a string. A number is taken from the text, where all its digits are. */
function idText(field: string, value: unknown, text: string, span: Span | undefined): string {
  if (typeof value === "string") return value;
  const digits = span && /^(-?\d+)(\.0+)?$/.exec(text.slice(span.start, span.end))?.[1];
  // A form such as 1.8e19 has probably lost digits already, and might be shared by other ids.
  if (digits === undefined) {
    throw invalid(field, "must be a string, or an integer written in full.");
  }
  return digits;
}
