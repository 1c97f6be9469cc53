// `JSON.parse` rounds long numbers and hides repeated members, and both decide whether two requests
// are one charge or two. These functions work on the text itself, once `JSON.parse` has found it
// valid. They leap over strings, so a 10 MiB `data:` URI costs milliseconds.
import { invalid } from "./errors.ts";

export type JsonObject = Record<string, unknown>;

/** Where a value stands in a text: `text.slice(start, end)`. */
export interface Span {
  start: number;
  end: number;
}

const TOO_DEEP = -1, TOO_MANY = -2;
const QUOTE = 0x22, COMMA = 0x2c, BACKSLASH = 0x5c, SPACE = 0x20;
const OPEN_ARRAY = 0x5b, CLOSE_ARRAY = 0x5d, OPEN_OBJECT = 0x7b, CLOSE_OBJECT = 0x7d;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The value if it is an object, else an empty one: for reading answers of uncertain shape. */
export function objectOf(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

/** The parsed text, or undefined if it is not JSON. */
export function tryParse(text: string | null): unknown {
  try {
    return text === null ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The limit that the text passes, if any. It is safe on text that is not JSON, so it can run before
 * the parse that it is there to spare.
 */
export function excessIn(
  text: string,
  maxDepth: number,
  maxValues = Infinity,
): "depth" | "values" | null {
  const end = valueEnd(text, skipSpace(text, 0), maxDepth, maxValues);
  return end === TOO_DEEP ? "depth" : end === TOO_MANY ? "values" : null;
}

/**
 * Calls `visit` for each member or element of the object or array at `start`, and returns the end.
 * `visit` gets the start of the value and returns its end.
 */
export function walk(
  text: string,
  start: number,
  visit: (name: string | number, start: number) => number,
): number {
  let at = skipSpace(text, start);
  const named = text.charCodeAt(at) === OPEN_OBJECT;
  at = skipSpace(text, at + 1);
  for (let index = 0; !isClose(text.charCodeAt(at)); index++) {
    let name: string | number = index;
    if (named) {
      const end = stringEnd(text, at);
      name = text.slice(at + 1, end - 1);
      if (name.includes("\\")) name = JSON.parse(text.slice(at, end)) as string;
      at = skipSpace(text, skipSpace(text, end) + 1);
    }
    at = skipSpace(text, visit(name, at));
    if (text.charCodeAt(at) === COMMA) at = skipSpace(text, at + 1);
  }
  return at + 1;
}

/**
 * The members or elements of the object or array at `start`. Of a repeated member the last counts,
 * unless `refuseRepeatsIn` is given: then it is refused, with that before its name.
 */
export function spans(
  text: string,
  start = 0,
  refuseRepeatsIn?: string,
): Map<string | number, Span> {
  const found = new Map<string | number, Span>();
  walk(text, start, (name, start) => {
    if (refuseRepeatsIn !== undefined && found.has(name)) {
      throw repeatedMember(refuseRepeatsIn + name);
    }
    const end = valueEnd(text, start);
    found.set(name, { start, end });
    return end;
  });
  return found;
}

export function repeatedMember(name: string): Error {
  return invalid(name, "appears twice in one JSON object, so its value is ambiguous. Keep one.");
}

/** The end of the value that begins at `start`, or a negative number if it passes a limit. */
export function valueEnd(
  text: string,
  start: number,
  maxDepth = Infinity,
  maxValues = Infinity,
): number {
  let values = 0;
  let depth = 0;
  let at = start;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = stringEnd(text, at);
      if (depth === 0) return at;
      continue;
    }
    if (code === OPEN_OBJECT || code === OPEN_ARRAY) {
      if (++depth > maxDepth) return TOO_DEEP;
      values++;
    } else if (isClose(code)) {
      if (depth <= 1) return at + depth;
      depth--;
    } else if (depth === 0 && (code === COMMA || code <= SPACE)) return at;
    else if (code === COMMA && ++values > maxValues) return TOO_MANY;
    at++;
  }
  return at;
}

export function skipSpace(text: string, at: number): number {
  while (text.charCodeAt(at) <= SPACE) at++;
  return at;
}

function stringEnd(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((at - before) % 2 === 1) return at + 1;
  }
  return text.length;
}

function isClose(code: number): boolean {
  return code === CLOSE_OBJECT || code === CLOSE_ARRAY;
}
