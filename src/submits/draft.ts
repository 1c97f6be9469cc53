import { invalid, type Refusal, refuse } from "../base/errors.ts";
import { type Bytes, toBytes } from "../base/text.ts";
import type { Payloads } from "../store/payloads.ts";
import { type Body, differences, fingerprint, readBody } from "./sameness.ts";
import type { StoredRequest, Submit } from "./submit.ts";

/** A request as a call gives it, before anything is stored. */
export interface Draft extends Omit<StoredRequest, "body"> {
  /** Null if the call leaves it to a stored body, which is then read only when needed. */
  body: Body | null;
}

export function draft(path: string, headers: Record<string, string>, body: Body): Draft {
  return { path, headers, fingerprint: fingerprint(path, body), body };
}

/** What a call that names an attempt gives of its request. The live attempt supplies the rest. */
export interface PartialDraft {
  path?: string;
  headers: Record<string, string>;
  body?: Body;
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
  if (given.body !== undefined) return draft(path, given.headers, given.body);
  const headers = { ...given.headers, ...live.request.headers };
  if (path === live.request.path) return { ...live.request, headers, body: null };
  return draft(path, headers, readBody(await bytesOf({ body: null }, live, payloads)).body);
}

/** The bytes to send for a draft. */
export async function bytesOf(
  { body }: Pick<Draft, "body">,
  live: Submit | null,
  payloads: Payloads,
): Promise<Bytes> {
  const bytes = body ?? (live?.request.body && await payloads.read(live.request.body));
  if (bytes === null || bytes === undefined) {
    throw invalid("body", "is required, because retention has dropped the earlier one.");
  }
  return toBytes(bytes);
}

/** The refusal of a draft that differs from the request stored under its key. */
export async function conflict(given: Draft, live: Submit, payloads: Payloads): Promise<Refusal> {
  const { path, body } = live.request;
  const stored = body && await payloads.read(body);
  const fields = path === given.path ? [] : ["path"];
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
