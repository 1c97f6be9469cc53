// A job in Sume's list shows its model and its `input`, which resembles the body that made it.
import { isDeepStrictEqual } from "node:util";
import { isObject, type JsonObject, objectOf } from "../base/json.ts";

/** The members of a body that Sume is known to show under another name. */
const RENAMED = new Map([["image_urls", "reference_image_urls"]]);

/** The members of a body or of an input, in the one form in which the two can be compared. */
export function asInput(value: unknown): JsonObject {
  return Object.fromEntries(
    Object.entries(objectOf(value)).filter(([name]) => name !== "model")
      .map(([name, member]) => [RENAMED.get(name) ?? name, member]),
  );
}

/** Whether the job shows all of this request and nothing more. */
export function showsExactly(
  job: { model?: string; input: unknown },
  request: { path: string; model?: string; value: unknown },
): boolean {
  // The list shows no path, so only the model tells what kind of work was asked for.
  const isSameModel = job.model !== undefined &&
    (request.model ? request.model === job.model : request.path.includes(`/${job.model}/`));
  return isSameModel && isObject(job.input) && isObject(request.value) &&
    isDeepStrictEqual(asInput(job.input), asInput(request.value));
}

/** Whether both have members, and they have neither a name nor a value in common. */
export function shareNothing(input: JsonObject, body: JsonObject): boolean {
  const [shown, given] = [Object.values(input), Object.values(body)];
  const names = Object.keys(body);
  return shown.length > 0 && given.length > 0 &&
    !names.some((name) => Object.hasOwn(input, name)) &&
    !shown.some((member) => given.some((other) => isDeepStrictEqual(member, other)));
}
