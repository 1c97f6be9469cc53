import * as v from "valibot";

/** Settings, a fault or a control call that the simulator cannot take. */
export class InvalidInput extends Error {
  override name = "InvalidInput";
}

/** Parses `input`, or throws an error that names the field at fault. */
export function checked<Schema extends v.GenericSchema>(
  schema: Schema,
  input: unknown,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input);
  if (result.success) return result.output;
  const [issue] = result.issues;
  const problem = issue.expected === "never" ? "unknown field" : issue.message;
  throw new InvalidInput(`${v.getDotPath(issue) ?? "input"}: ${problem}`);
}

export const amount = v.pipe(v.number(), v.finite(), v.minValue(0));
export const count = v.pipe(v.number(), v.integer(), v.minValue(0));
export const positiveCount = v.pipe(count, v.minValue(1));
