// TypeScript does not declare these two parts of JSON yet.
const json = JSON as unknown as {
  parse(
    text: string,
    reviver: (name: string, value: unknown, context: { source: string }) => unknown,
  ): unknown;
  rawJSON(text: string): unknown;
};

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Parses JSON so that `JSON.stringify` writes every number as it was written. */
export function parseExact(text: string): unknown {
  return json.parse(
    text,
    (_name, value, { source }) => typeof value === "number" ? json.rawJSON(source) : value,
  );
}

/** One text for each JSON value, whatever its spacing, escapes, member order or number notation. */
export function canonicalJson(text: string): string {
  return JSON.stringify(json.parse(text, (_name, value, { source }) => {
    if (typeof value === "number") return json.rawJSON(canonicalNumber(source));
    if (!isObject(value)) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => a < b ? -1 : 1));
  }));
}

function canonicalNumber(source: string): string {
  const [mantissa, exponent = "0"] = source.toLowerCase().split("e");
  const [whole, fraction = ""] = mantissa.split(".");
  const digits = BigInt(whole + fraction).toString();
  if (digits === "0") return "0";
  const significant = digits.replace(/0+$/, "");
  const shift = digits.length - significant.length - fraction.length;
  return `${significant}e${BigInt(exponent) + BigInt(shift)}`;
}
