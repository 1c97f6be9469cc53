// Turns a request at either door into the same `Call`.
import { invalid, refuse } from "../base/errors.ts";
import { isObject, type JsonObject, objectOf, type Span, spans, tryParse } from "../base/json.ts";
import { jsonProblem } from "../base/json_problem.ts";
import { LIMITS } from "../base/limits.ts";
import { type Bytes, toBytes, toText } from "../base/text.ts";
import { draft } from "../submits/draft.ts";
import type { Call } from "../submits/call.ts";
import { givenKey, type Identity, messageKey, runKey } from "../submits/keys.ts";
import { type Body, checkShape, readBody } from "../submits/sameness.ts";
import { normalisePaidPath } from "../sume/paths.ts";
import { tooLarge } from "./body.ts";
import { check, Envelope } from "./schemas.ts";
import { singleValue } from "./single_value.ts";

/** What a call's headers add to its body. */
export interface CallHeaders {
  idempotencyKey: string | null;
  forSume: Record<string, string>;
}

const JSON_TYPE = "application/json";

/** A request body that must be one JSON object, as text and as a value. */
export function readObject(bytes: Bytes): { text: string; value: JsonObject } {
  const text = toText(bytes);
  if (text === null) throw invalid("request", "is not UTF-8. Send the JSON as UTF-8.");
  checkShape(text, 1);
  const value = tryParse(text);
  if (isObject(value)) return { text, value };
  if (value !== undefined) throw invalid("request", "must be one JSON object.");
  throw invalid("request", `must be valid JSON: ${jsonProblem(text)}.`);
}

/** A call to the submit API. */
export function readEnvelope(bytes: Bytes, headers: CallHeaders): Call {
  const { text, value } = readObject(bytes);
  const given = check(Envelope, value);
  const top = spans(text, 0, "");
  const idsIn = (name: string, ids: JsonObject): (field: string) => string => {
    const inner = spans(text, top.get(name)!.start, `${name}.`);
    return (field) => idText(`${name}.${field}`, ids[field], text, inner.get(field));
  };
  const span = top.get("body")!;
  const body = given.body ? text.slice(span.start, span.end) : undefined;
  if (body && bytes.length > LIMITS.bodyBytes && toBytes(body).length > LIMITS.bodyBytes) {
    throw tooLarge(LIMITS.bodyBytes);
  }

  const ways = (["run", "message", "key"] as const).filter((way) => (given[way] ?? null) !== null);
  if (ways.length > 1) {
    throw invalid(ways[1], `cannot be given together with ${ways[0]}. Keep one.`);
  }
  let identity: Identity | null;
  if (given.run) {
    const id = idsIn("run", given.run);
    identity = {
      key: runKey({
        tenant: id("tenant"),
        order: id("order"),
        format: id("format"),
        version: id("version"),
      }),
    };
  } else if (given.message) {
    const { item, purpose } = given.message;
    const id = idsIn("message", given.message);
    identity = {
      key: messageKey({ id: id("id"), item: item ? id("item") : "0", purpose: purpose ?? "gen" }),
    };
  } else if (ways.length > 0) {
    identity = givenKey("key", idText("key", given.key, text, top.get("key")));
  } else identity = suppliedKey(headers, body, given.body);
  if (!identity) {
    throw refuse(
      "identity_required",
      "Say which logical request this is, so that a repeat is not a second bill. Add one of " +
        '"run": {"tenant", "order", "format", "version"}, "message": {"id", "item", "purpose"}, ' +
        'or "key": "order-77" (an Idempotency-Key header works too). Nothing was sent.',
    );
  }

  const attempt = given.attempt ?? identity.attempt;
  if (identity.attempt !== undefined && attempt !== identity.attempt) {
    throw invalid("attempt", `contradicts the key, which asks for attempt ${identity.attempt}.`);
  }
  const path = typeof given.path === "string" ? normalisePaidPath(given.path) : undefined;
  if (attempt === undefined) {
    if (given.force) throw invalid("force", "applies only to a new attempt. Add attempt: N.");
    if (path === undefined) throw invalid("path", "is required, such as /v1/video-1.0/generate.");
    if (body === undefined) throw invalid("body", "is required: the JSON that Sume is to receive.");
  }
  const forSume = { ...headers.forSume, "content-type": JSON_TYPE };
  return {
    key: identity.key,
    keyIsGiven: !given.run && !given.message,
    attempt,
    force: given.force ?? false,
    request: path === undefined || body === undefined
      ? { path, headers: forSume, body }
      : draft(path, forSume, body),
  };
}

/** A paid POST to the proxy. */
export function readProxied(path: string, bytes: Bytes, headers: CallHeaders): Call {
  const { body, value } = readBody(bytes);
  const identity = suppliedKey(headers, body, value);
  if (!identity) {
    throw refuse(
      "identity_required",
      "This POST may be paid, so it needs a key that stays the same on every retry. Add an " +
        "Idempotency-Key header, such as Idempotency-Key: order-77, or idempotency_key in the " +
        "body; or use POST /submits with run or message. Nothing was sent.",
    );
  }
  const forSume = typeof body === "string"
    ? { "content-type": JSON_TYPE, ...headers.forSume }
    : headers.forSume;
  return {
    key: identity.key,
    keyIsGiven: true,
    attempt: identity.attempt,
    force: false,
    request: draft(path, forSume, body),
  };
}

/** The key in the header, else the one in Sume's own body. */
function suppliedKey(
  { idempotencyKey }: CallHeaders,
  body: Body | undefined,
  value: unknown,
): Identity | null {
  if (idempotencyKey !== null) {
    return givenKey("Idempotency-Key", singleValue("Idempotency-Key", idempotencyKey));
  }
  const key = objectOf(value).idempotency_key ?? null;
  if (key === null || typeof body !== "string") return null;
  const field = "body.idempotency_key";
  return givenKey(field, idText(field, key, body, spans(body).get("idempotency_key")));
}

/** An id as a string. A number is taken from the text, where all its digits are. */
function idText(field: string, value: unknown, text: string, span: Span | undefined): string {
  if (typeof value === "string") return value;
  const digits = /^(-?\d+)(\.0+)?$/.exec(text.slice(span!.start, span!.end))?.[1];
  // A form such as 1.8e19 has probably lost digits already, and might be shared by other ids.
  if (digits === undefined) {
    throw invalid(field, "must be a string, or an integer written in full.");
  }
  return digits;
}
