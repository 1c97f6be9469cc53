import { invalid } from "../base/errors.ts";

/** A quoted string (RFC 8941 §3.3.3), or else everything up to a comma that a space follows. */
const LIST_ENTRY = /(?:"((?:[^"\\]|\\.)*)"(?:,[ \t]*|$)|(.*?)(?:,[ \t]+|$))/gsy;

/**
 * The value of a header that means one thing. A header that was sent twice arrives joined by a comma
 * (RFC 9110 §5.3): equal repeats are one value, and different ones are refused.
 */
export function singleValue(name: string, header: string): string {
  if (!header.includes(",") && !header.startsWith('"')) return header;
  const values = new Set<string>();
  for (const [entry, quoted, bare] of header.matchAll(LIST_ENTRY)) {
    if (entry !== "") values.add(quoted?.replace(/\\(["\\])/g, "$1") ?? withoutRepeats(bare));
  }
  const [value] = values;
  if (values.size === 1) return value;
  throw invalid(
    name,
    "is given more than once, with different values. Give it once. If the comma is part of the " +
      "value, put the value in double quotes.",
  );
}

/** Some proxies join with no space. Such a comma is part of the value, unless it joins equals. */
function withoutRepeats(text: string): string {
  const [first, ...others] = text.split(",");
  return others.every((other) => other === first) ? first : text;
}
