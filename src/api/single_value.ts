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
  let hasWords = false;
  for (const [entry, quoted, bare] of header.matchAll(LIST_ENTRY)) {
    if (entry === "") continue;
    values.add(quoted?.replace(/\\(["\\])/g, "$1") ?? withoutRepeats(bare));
    hasWords ||= bare?.includes(" ");
  }
  const [value] = values;
  if (values.size === 1) return value;
  // A phrase such as "Smith, order 7" is one value. Had it come on two lines, `checkRepeats` refused it.
  if (hasWords) return header;
  throw differentValues(name);
}

/** Refuses a header that came on several lines with different values. In `raw`, names and values alternate. */
export function checkRepeats(name: string, raw: string[]): void {
  const lines = raw.filter((_, at) =>
    at % 2 === 1 && raw[at - 1].toLowerCase() === name.toLowerCase()
  );
  if (new Set(lines.map((line) => singleValue(name, line))).size > 1) throw differentValues(name);
}

function differentValues(name: string): Error {
  return invalid(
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
