import { invalid, type Refusal, refuse } from "../base/errors.ts";
import { objectOf, tryParse } from "../base/json.ts";
import { type Bytes, toBytes, toText } from "../base/text.ts";
import type { Payloads } from "../store/payloads.ts";
import { type Body, contradicts, differences, fingerprint, readBody } from "./sameness.ts";
import type { StoredRequest, Submit } from "./submit.ts";

/** A request as a call gives it, before anything is stored. */
export interface Draft extends Omit<StoredRequest, "body"> {
  /** Null if the call leaves it to a stored body, which is then read only when needed. */
  body: Body | null;
}

const MAX_MODEL_CHARS = 200;

/** `value` is the body as parsed JSON, if it is JSON. */
export function draft(
  path: string,
  headers: Record<string, string>,
  body: Body,
  value: unknown,
): Draft {
  const { model } = objectOf(value);
  const isName = typeof model === "string" && model.length <= MAX_MODEL_CHARS;
  return {
    path,
    headers,
    fingerprint: fingerprint(path, body),
    model: isName ? model : undefined,
    body,
  };
}

/** A draft of bytes that were stored. */
export function draftOfBytes(path: string, headers: Record<string, string>, bytes: Bytes): Draft {
  const { body, value } = readBody(bytes);
  return draft(path, headers, body, value);
}

/** What a call that names an attempt gives of its request. The live attempt supplies the rest. */
export interface PartialDraft {
  path?: string;
  headers: Record<string, string>;
  body?: Body;
  value?: unknown;
}

export async function completeDraft(
  given: PartialDraft,
  live: Submit | null,
  payloads: Payloads,
): Promise<Draft> {
  if (!live) {
    const field = given.path === undefined ? "path" : "body";
    throw invalid(field, "is required, because this key has no earlier attempt to take it from.");
  }
  const path = given.path ?? live.request.path;
  if (given.body !== undefined) return draft(path, given.headers, given.body, given.value);
  const headers = { ...given.headers, ...live.request.headers };
  if (live.request.fingerprint === "") {
    throw invalid(
      "body",
      "is required, because this key's job was found at Sume without its request.",
    );
  }
  if (path === live.request.path) return { ...live.request, headers, body: null };
  return draftOfBytes(path, headers, await bytesOf({ body: null }, live, payloads));
}

/** The bytes to send for a draft. */
export async function bytesOf(
  { body }: Pick<Draft, "body">,
  live: Submit | null,
  payloads: Payloads,
): Promise<Bytes> {
  const bytes = body ?? (live?.request.body && await payloads.read(live.request.body));
  if (bytes === null || bytes === undefined) {
    throw invalid("body", "is required, because retention or erasure has dropped the earlier one.");
  }
  return toBytes(bytes);
}

/** Whether a job of this model and with this input cannot have been made from the request. */
export function contradictsJob(
  request: { model?: string; value: unknown },
  job: { model?: string | null; input: unknown },
): boolean {
  const isOtherModel = !!request.model && !!job.model && request.model !== job.model;
  return isOtherModel || contradicts(job.input, request.value);
}

/**
 * A job that was found at Sume has no known request. The first call that its model and input do
 * not contradict is taken to be that request. Any other record is returned as it is.
 */
export async function recognise(live: Submit, given: Draft, payloads: Payloads): Promise<Submit> {
  const { model, body } = live.request;
  if (live.request.fingerprint !== "" || given.body === null) return live;
  const stored = body && await payloads.read(body);
  const input = stored && tryParse(toText(stored));
  const value = typeof given.body === "string" ? tryParse(given.body) : undefined;
  if (contradictsJob({ model: given.model, value }, { model, input })) return live;
  // The job's input is not the request's body, so it must never be sent for a later attempt.
  return { ...live, request: { ...given, headers: {}, body: null } };
}

/** Whether the record was made from Sume's list, and no earlier attempt came from a call. */
export function isKnownOnlyFromSume({ earlier, history }: Submit): boolean {
  return history[0]?.event === "adopted" && earlier.every(({ fingerprint }) => fingerprint === "");
}

/** The refusal of a draft that differs from the request stored under its key. */
export async function conflict(given: Draft, live: Submit, payloads: Payloads): Promise<Refusal> {
  const { path, body } = live.request;
  const stored = body && await payloads.read(body);
  const fields = path === given.path || live.request.fingerprint === "" ? [] : ["path"];
  if (stored && given.body !== null) fields.push(...differences(readBody(stored).body, given.body));
  // Without the stored body, the fingerprint tells only whether the bodies differ.
  else if (given.body === null || fingerprint(path, given.body) !== live.request.fingerprint) {
    fields.push("body");
  }
  return refuse(
    "idempotency_conflict",
    `This key was used for a request that differs in: ${fields.join(", ")}. Nothing was sent. ` +
      "Repeat the first request exactly, or give a different request its own key.",
    { differences: fields },
  );
}
