// The one rule for whose a job is. Sume renames models and rewrites inputs, so a difference between
// a request and a job proves nothing.
import { isDeepStrictEqual } from "node:util";
import { isObject, type JsonObject, objectOf } from "../base/json.ts";

/** A request, with its body as parsed JSON. */
export interface Asked {
  path: string;
  model?: string;
  value: unknown;
}

/** What Sume shows of the request that made a job. */
export interface Shown {
  model?: string | null;
  input: unknown;
}

/**
 * What ties the job to the request. It carries the request's "key"; or it does, and Sume has
 * answered the request with a "conflict"; or it has another key, and only its "content" can speak.
 */
export type Tie = "key" | "conflict" | "content";

/** Nobody pays for a request, or advises a new key, while a match is "unsure". */
export type Whose = "ours" | "anothers" | "unsure";

export type Match = typeof match;

/** The members of a body that Sume is known to show under another name. */
const RENAMED = new Map([["image_urls", "reference_image_urls"]]);

export function match(request: Asked, job: Shown, tie: Tie): Whose {
  if (tie === "conflict") return "anothers";
  const [asked, shown] = [asInput(request.value), asInput(job.input)];
  const isOtherModel = !!request.model && !!job.model && request.model !== job.model;
  const prompt = promptIn(asked);
  const isAlike = (prompt !== undefined && prompt === promptIn(shown)) ||
    (!isOtherModel && !contradicts(shown, asked));
  if (tie === "key") return isAlike ? "ours" : "unsure";

  // Without the key, a job is this request's only if it shows all of the request and nothing more.
  if (!isAlike || shareNothing(shown, asked)) return "anothers";
  // The list shows no path, so only the model tells what kind of work was asked for.
  const isSameModel = !!job.model &&
    (request.model ? !isOtherModel : request.path.includes(`/${job.model}/`));
  const isWhole = isObject(job.input) && isObject(request.value) && isDeepStrictEqual(shown, asked);
  return isSameModel && isWhole ? "ours" : "unsure";
}

/** The prompt of a body or an input, without the white space at its ends. */
export function promptIn(value: unknown): string | undefined {
  const { prompt } = objectOf(value);
  return typeof prompt === "string" ? prompt.trim() || undefined : undefined;
}

/** The members of a body or of an input, in the one form in which the two can be compared. */
function asInput(value: unknown): JsonObject {
  return Object.fromEntries(
    Object.entries(objectOf(value)).filter(([name]) => name !== "model")
      .map(([name, member]) => [RENAMED.get(name) ?? name, member]),
  );
}

/** Whether something that both have differs. Sume may add fields or leave some out. */
function contradicts(input: unknown, body: unknown): boolean {
  if (input === undefined || input === null || body === undefined || body === null) return false;
  if (Array.isArray(input) && Array.isArray(body)) {
    return input.length !== body.length || body.some((item, i) => contradicts(input[i], item));
  }
  if (!isObject(input) || !isObject(body)) return input !== body;
  return Object.keys(body).some((name) =>
    Object.hasOwn(input, name) && contradicts(input[name], body[name])
  );
}

/** Whether both have members, and they have neither a name nor a value in common. */
function shareNothing(input: JsonObject, body: JsonObject): boolean {
  const [shown, given] = [Object.values(input), Object.values(body)];
  return shown.length > 0 && given.length > 0 &&
    !Object.keys(body).some((name) => Object.hasOwn(input, name)) &&
    !shown.some((member) => given.some((other) => isDeepStrictEqual(member, other)));
}
