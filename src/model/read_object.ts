import { invalid } from "../base/errors.ts";
import { isObject, type JsonObject, tryParse } from "../base/json.ts";
import { jsonProblem } from "../base/json_problem.ts";
import { type Bytes, toText } from "../base/text.ts";
import { checkShape } from "./sameness.ts";

/**
 * A request body that must be one JSON object, as text and as a value. `wrapping` is how much
 * deeper than a body it may be nested.
 */
export function readObject(bytes: Bytes, wrapping = 1): { text: string; value: JsonObject } {
  const text = toText(bytes);
  if (text === null) throw invalid("request", "is not UTF-8. Send the JSON as UTF-8.");
  checkShape(text, wrapping);
  const value = tryParse(text);
  if (isObject(value)) return { text, value };
  if (value !== undefined) throw invalid("request", "must be one JSON object.");
  throw invalid("request", `must be valid JSON: ${jsonProblem(text)}.`);
}
