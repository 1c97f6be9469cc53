// Comparing a call's request with the one that its record holds, and filling one in from the other.
import { invalid, type Refusal, refuse } from "../base/errors.ts";
import { tryParse } from "../base/json.ts";
import { type Bytes, toBytes } from "../base/text.ts";
import { withAttempt } from "../model/attempts.ts";
import { type Draft, draft, draftOfBytes, type PartialDraft } from "../model/draft.ts";
import type { Match } from "../model/match.ts";
import { differences, fingerprint, readBody } from "../model/sameness.ts";
import { latest, type Submit } from "../model/submit.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Payloads } from "../store/payloads.ts";

export async function completeDraft(
  given: PartialDraft,
  submit: Submit | null,
  payloads: Payloads,
): Promise<Draft> {
  if (!submit) {
    const field = given.path === undefined ? "path" : "body";
    throw invalid(field, "is required, because this key has no earlier attempt to take it from.");
  }
  const { request } = latest(submit);
  const { fingerprint } = request;
  const path = given.path ?? request.path;
  if (given.body !== undefined) return draft(path, given.headers, given.body, given.value);
  const headers = { ...given.headers, ...request.headers };
  if (fingerprint === null) {
    throw invalid(
      "body",
      "is required, because this key's job was found at Sume without its request.",
    );
  }
  if (path === request.path) return { ...request, fingerprint, headers, body: null };
  return draftOfBytes(path, headers, await bytesOf({ body: null }, submit, payloads));
}

/** The bytes to send for a draft. */
export async function bytesOf(
  { body }: Pick<Draft, "body">,
  submit: Submit | null,
  payloads: Payloads,
): Promise<Bytes> {
  const stored = submit && latest(submit).request.body;
  const bytes = body ?? (stored && await payloads.read(stored));
  if (bytes === null) {
    throw invalid("body", "is required, because retention or erasure has dropped the earlier one.");
  }
  return toBytes(bytes);
}

/**
 * A job that was found at Sume has no known request, and the first call that matches it supplies
 * one. Any other record is returned as it is.
 */
export async function recognise(
  submit: Submit,
  given: Draft,
  { records, match }: { records: SubmitRepository; match: Match },
): Promise<Submit> {
  const attempt = latest(submit);
  const { fingerprint, model, body } = attempt.request;
  if (fingerprint !== null || given.body === null) return submit;
  const value = typeof given.body === "string" ? tryParse(given.body) : undefined;
  const job = { model, input: await records.readJson(body) };
  if (match({ ...given, value }, job, "key") !== "ours") return submit;
  // The job's input is not the request's body, so it must never be sent for a later attempt.
  return withAttempt(submit, { ...attempt, request: { ...given, headers: {}, body: null } });
}

/** The refusal of a request that is not, or may not be, the one that is stored under its key. */
export async function mismatch(
  given: Pick<Draft, "path" | "body">,
  submit: Submit,
  payloads: Payloads,
): Promise<Refusal> {
  const { number, request } = latest(submit);
  if (request.fingerprint === null) {
    return refuse(
      "possible_repeat",
      "Sume has a job under this key that the store missed, as it does after a restore, and Sume " +
        "does not show enough to tell whether this request made it. Nothing was sent. Look at " +
        `that job. To pay for another all the same, ask for attempt ${
          number + 1
        } with force: true.`,
      { key: submit.key },
    );
  }
  const stored = request.body && await payloads.read(request.body);
  const fields = request.path === given.path ? [] : ["path"];
  if (stored && given.body !== null) fields.push(...differences(readBody(stored).body, given.body));
  // Without the stored body, the fingerprint tells only whether the bodies differ.
  else if (given.body === null || fingerprint(request.path, given.body) !== request.fingerprint) {
    fields.push("body");
  }
  return refuse(
    "idempotency_conflict",
    `This key was used for a request that differs in: ${fields.join(", ")}. Nothing was sent. ` +
      "Repeat the first request exactly, or give a different request its own key.",
    { differences: fields },
  );
}
