import { objectOf } from "../base/json.ts";
import type { Bytes } from "../base/text.ts";
import { type Body, fingerprint, readBody } from "./sameness.ts";
import type { StoredRequest } from "./submit.ts";

/** A request as a call gives it, before anything is stored. */
export interface Draft extends Omit<StoredRequest, "body"> {
  fingerprint: string;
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

/** What a call that names an attempt gives of its request. The latest attempt supplies the rest. */
export interface PartialDraft {
  path?: string;
  headers: Record<string, string>;
  body?: Body;
  value?: unknown;
}
