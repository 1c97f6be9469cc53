import { sha256 } from "../base/crypto.ts";
import { invalid, refuse } from "../base/errors.ts";
import {
  excessIn,
  repeatedMember,
  skipSpace,
  spans,
  tryParse,
  valueEnd,
  walk,
} from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { type Bytes, toText } from "../base/text.ts";

/** Valid JSON as the caller wrote it, or bytes that are not JSON. */
export type Body = string | Bytes;

const MAX_DIFFERENCES = 20;
const MAX_NAME_CHARS = 200;
/** Past this, a string is not copied once for each object around it. */
const LONG_STRING_CHARS = 4096;
/** Past this, an exponent is not worked with, and only the same spelling is the same number. */
const MAX_EXPONENT_DIGITS = 15;

/** Tells JSON from other bytes, and gives the JSON's value. */
export function readBody(bytes: Bytes): { body: Body; value: unknown } {
  const text = toText(bytes);
  if (text !== null) checkShape(text);
  const value = tryParse(text);
  return { body: value === undefined ? bytes : text!, value };
}

/** Refuses JSON that would cost too much to parse. `wrapping` is the depth at which the body sits. */
export function checkShape(text: string, wrapping = 0): void {
  const excess = excessIn(text, LIMITS.jsonDepth + wrapping, LIMITS.jsonValues);
  if (excess === "depth") throw invalid("body", `must be nested at most ${LIMITS.jsonDepth} deep.`);
  if (excess) {
    throw refuse(
      "payload_too_large",
      `The body holds over ${LIMITS.jsonValues} JSON values. Split it up.`,
    );
  }
}

/** Equal for two requests if and only if they are the same. Part of the stored format. */
export function fingerprint(path: string, body: Body): string {
  return typeof body === "string"
    ? sha256(`${path}\njson\n`, canonical(body))
    : sha256(`${path}\nbytes\n`, body);
}

/** Names the fields in which two bodies differ, and never their values. */
export function differences(a: Body, b: Body): string[] {
  if (typeof a !== "string" || typeof b !== "string") {
    return fingerprint("", a) === fingerprint("", b) ? [] : ["body"];
  }
  const found: string[] = [];
  const compare = (a: string | undefined, b: string | undefined, name: string): void => {
    if (a === b || found.length >= MAX_DIFFERENCES) return;
    if (a === undefined || b === undefined || a[0] !== b[0] || !"{[".includes(a[0])) {
      return void found.push(name.slice(0, MAX_NAME_CHARS) || "body");
    }
    const [inA, inB] = [spans(a), spans(b)];
    for (const member of new Set([...inA.keys(), ...inB.keys()])) {
      const [x, y] = [inA.get(member), inB.get(member)];
      compare(x && a.slice(x.start, x.end), y && b.slice(y.start, y.end), child(name, member));
    }
  };
  compare(canonical(a), canonical(b), "");
  return found;
}

function child(parent: string, member: string | number): string {
  if (typeof member === "number") return `${parent}[${member}]`;
  return parent === "" ? member : `${parent}.${member}`;
}

/** One spelling for each JSON value: members sorted, no spaces, one form of string and number. */
function canonical(text: string): string {
  const trail: (string | number)[] = [];
  let end = 0;
  const read = (start: number): string => {
    const first = text[start];
    if (first !== "{" && first !== "[") {
      const token = text.slice(start, end = valueEnd(text, start));
      if (first === '"') return canonicalString(token);
      return first > "9" ? token : canonicalNumber(token);
    }
    const parts: string[] = [];
    const names = first === "{" ? new Set<string | number>() : null;
    end = walk(text, start, (name, start) => {
      trail.push(name);
      if (names?.has(name)) throw repeatedMember(trail.reduce<string>(child, "body"));
      names?.add(name);
      parts.push(names ? `${JSON.stringify(name)}:${read(start)}` : read(start));
      trail.pop();
      return end;
    });
    return names ? `{${parts.sort().join()}}` : `[${parts.join()}]`;
  };
  return read(skipSpace(text, 0));
}

/** A long string stands as its hash, behind an escape that no other string here is written with. */
function canonicalString(token: string): string {
  const plain = token.includes("\\") ? JSON.stringify(JSON.parse(token)) : token;
  return plain.length > LONG_STRING_CHARS ? `"\\/${sha256("", plain)}"` : plain;
}

/** The digits without zeros at either end, and a power of ten: `1.50` and `15e-1` are both `15e-1`. */
function canonicalNumber(token: string): string {
  if (/^-?\d*[1-9]$/.test(token)) return token;
  const [, sign, whole, fraction = "", power = "0"] = /^(-?)(\d+)(?:\.(\d+))?(?:e(.+))?$/i
    .exec(token)!;
  if (Math.abs(Number(power)) >= 10 ** MAX_EXPONENT_DIGITS) return token;
  const digits = (whole + fraction).replace(/^0+/, "");
  let kept = digits.length;
  while (digits[kept - 1] === "0") kept--;
  if (kept === 0) return "0";
  const exponent = Number(power) - fraction.length + digits.length - kept;
  return sign + digits.slice(0, kept) + (exponent === 0 ? "" : `e${exponent}`);
}
