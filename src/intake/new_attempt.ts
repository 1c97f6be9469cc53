// A person's new attempt. It is handed over, so that no pause or closed page can make it lapse.
import { invalid } from "../base/errors.ts";
import { isObject } from "../base/json.ts";
import { jsonProblem } from "../base/json_problem.ts";
import { toBytes } from "../base/text.ts";
import { type Draft, draft } from "../model/draft.ts";
import { readBody } from "../model/sameness.ts";
import { latest, type Submit } from "../model/submit.ts";
import type { SubmitService } from "./service.ts";

export interface NewAttempt {
  /** Left out, the stored request is sent. */
  request?: Draft;
  maxSpendMicros?: number;
  /** How long to wait for Sume's answer. The attempt goes on afterwards. */
  until: number;
}

/** The submit's request with another body, or a 400 if that is not a JSON object or array. */
export function withEditedBody(submit: Submit, text: string): Draft {
  const { request } = latest(submit);
  const { body, value } = readBody(toBytes(text));
  if (value === undefined) throw invalid("body", `must be valid JSON: ${jsonProblem(text)}.`);
  if (!isObject(value) && !Array.isArray(value)) throw invalid("body", "must be a JSON object.");
  const headers = { ...request.headers, "content-type": "application/json" };
  return draft(request.path, headers, body, value);
}

/** Starts the attempt after the one that `seen` is at. Asking twice with the same `seen` pays once. */
export async function startNextAttempt(
  service: SubmitService,
  seen: Submit,
  { request, maxSpendMicros, until }: NewAttempt,
): Promise<Submit> {
  const call = {
    key: seen.key,
    attempt: latest(seen).number + 1,
    request: request ?? { headers: {} },
    maxSpendMicros,
  };
  return (await service.submit(call, { until, handsOver: true })).submit;
}
