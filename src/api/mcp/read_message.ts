import type * as v from "valibot";
import { invalid } from "../../base/errors.ts";
import { type JsonObject, objectOf, spans } from "../../base/json.ts";
import type { Bytes } from "../../base/text.ts";
import { checkShape, differences } from "../../model/sameness.ts";
import { readObject } from "../../model/read_object.ts";
import { check, type Fields } from "../schemas.ts";

/** One JSON-RPC message, as text and as a value. Neither revision has batches. */
export interface Message {
  text: string;
  value: JsonObject;
}

/** Deeper than any body may be, so that it is the tool that refuses one and says why. */
const MESSAGE_WRAPPING = 1000;

export function readMessage(bytes: Bytes): Message {
  return readObject(bytes, MESSAGE_WRAPPING);
}

/** The arguments of a `tools/call`, or a `Refusal` that says what to change. */
export function readArguments<S extends Fields>(
  schema: S,
  { text, value }: Message,
): { args: v.InferOutput<S>; argsText: string } {
  const given = objectOf(value.params).arguments ?? {};
  const args = check(schema, given);
  const params = spans(text).get("params");
  const span = params && spans(text, params.start).get("arguments");
  const argsText = span ? text.slice(span.start, span.end) : "{}";
  checkShape(argsText, 1);

  const [rounded] = differences(argsText, JSON.stringify(given));
  if (rounded !== undefined) {
    throw invalid(
      rounded,
      "is a number that would be rounded on its way. Use at most 15 digits, or give it as a string.",
    );
  }
  return { args, argsText };
}
