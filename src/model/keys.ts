// Keys are part of the stored format, and Sume remembers them: a change here can charge twice.
import { sha256 } from "../base/crypto.ts";
import { invalid } from "../base/errors.ts";
import { normaliseId } from "../base/ids.ts";
import { LIMITS } from "../base/limits.ts";

export interface Run {
  tenant: string;
  order: string;
  format: string;
  version: string;
}

export interface Message {
  id: string;
  /** An integer, in decimal. */
  item: string;
  purpose: string;
}

/** The ids from which a key was derived, as the caller gave them. */
export type GivenIds = { run: Run; message?: never } | { message: Message; run?: never };

/** A key, and the attempt that it asks for, if any. */
export interface Identity {
  key: string;
  attempt?: number;
}

const PRINTABLE = /^[\x20-\x7e]*$/;
const ATTEMPT_SUFFIX = /^(.+):attempt-([2-9]|[1-9]\d{1,8})$/;
const LONGEST_SUFFIX_CHARS = ":attempt-999999999".length;
const MESSAGE_DIGITS = 16;
const MESSAGE_KEY = new RegExp(`.-[0-9a-f]{${MESSAGE_DIGITS}}$`);
const CONTENT_DIGITS = 24;
const CONTENT_KEY = new RegExp(`^content-[0-9a-f]{${CONTENT_DIGITS}}-\\d+$`);
/** The white space that files, forms and spreadsheets leave at the ends of an id. */
const PADDINGS = [" ", "  ", "\t", "\n", "\r", "\r\n", "\u00a0", "\u3000", "\ufeff"];

export function runKey({ tenant, order, format, version }: Run): string {
  // A version such as "attempt-2" would make the key read as an attempt of a shorter key.
  const last = runPart("run.version", version).replace(/^attempt-(?=\d+$)/, "attempt%2D");
  const key = `${runPart("run.tenant", tenant)}:${runPart("run.order", order)}:${
    runPart("run.format", format)
  }:${last}`;
  return key.length > LIMITS.keyChars ? `run-${sha256(key)}` : key;
}

export function messageKey(message: Message): string {
  checkId("message.id", message.id);
  checkKey("message.purpose", message.purpose, LIMITS.keyChars - MESSAGE_DIGITS - 1);
  return uncheckedMessageKey(message);
}

function uncheckedMessageKey({ id, item, purpose }: Message): string {
  return `${purpose}-${sha256(`${id}|${item}`).slice(0, MESSAGE_DIGITS)}`;
}

/** The key that these ids would have in their usual spelling, which all look-alike ids share. */
export function lookAlikeKey({ run, message }: GivenIds): string {
  if (!run) return messageKey({ ...message, id: normaliseId(message.id) });
  return runKey({
    tenant: normaliseId(run.tenant),
    order: normaliseId(run.order),
    format: normaliseId(run.format),
    version: normaliseId(run.version),
  });
}

/**
 * The keys that the message would have under the likely spellings of its id: composed or decomposed,
 * and padded at either end or both. A hash cannot be searched for all of them.
 */
export function respelledKeys(message: Message): string[] {
  const id = normaliseId(message.id);
  const padded = (text: string): string[] =>
    PADDINGS.flatMap((pad) => [pad + text, text + pad, pad + text + pad]);
  return [...new Set([id, id.normalize("NFD")])].flatMap((text) => [text, ...padded(text)])
    .map((id) => uncheckedMessageKey({ ...message, id }));
}

export function mayBeMessageKey(key: string): boolean {
  return MESSAGE_KEY.test(key);
}

/** How the keys begin that are made for calls with this content and no key. A count follows. */
export function contentKeyStem(content: string): string {
  return `content-${sha256(content).slice(0, CONTENT_DIGITS)}-`;
}

export function isContentKey(key: string): boolean {
  return CONTENT_KEY.test(key);
}

/** Reads a key that the caller gave in `field`. */
export function givenKey(field: string, given: string): Identity {
  checkKey(field, given, LIMITS.keyChars);
  const match = ATTEMPT_SUFFIX.exec(given);
  if (!match) return { key: given };
  if (ATTEMPT_SUFFIX.test(match[1])) {
    throw invalid(
      field,
      "names two attempts. Add :attempt-N to the first key, not to the last one.",
    );
  }
  checkKey(field, match[1], LIMITS.keyChars);
  return { key: match[1], attempt: Number(match[2]) };
}

/** The `Idempotency-Key` that Sume receives. */
export function sentKey({ key, attempt }: Required<Identity>): string {
  return attempt === 1 ? key : withSuffix(key, `:attempt-${attempt}`);
}

/**
 * The keys by which a submit is found, best first. A long key's later attempts reach Sume under
 * its hash, so a job that is adopted from Sume's list may be known by that alone.
 */
export function withHashOf(key: string): string[] {
  return key.length + LONGEST_SUFFIX_CHARS > LIMITS.keyChars ? [sha256(key), key] : [key];
}

/** The key of a deliberate further job for the same request, which must not replay the first. */
export function takeKey(key: string, take: number): string {
  return take === 1 ? key : withSuffix(key, `:take-${take}`);
}

/** The take that a key from `takeKey` names, or undefined for the first. */
export function takeIn(key: string): number | undefined {
  return Number(/:take-(\d{1,9})$/.exec(key)?.[1]) || undefined;
}

function withSuffix(key: string, suffix: string): string {
  return (key.length + suffix.length > LIMITS.keyChars ? sha256(key) : key) + suffix;
}

/** The submit that a key seen at Sume may belong to, or null if the key does not tell. */
export function submitKeyOf(sent: string): string | null {
  const base = ATTEMPT_SUFFIX.exec(sent)?.[1];
  if (base !== undefined && /^[0-9a-f]{64}$/.test(base)) return null;
  return isStorableKey(sent) ? base ?? sent : null;
}

export function isStorableKey(text: string): boolean {
  return text.length <= LIMITS.keyChars && PRINTABLE.test(text);
}

function runPart(field: string, id: string): string {
  checkId(field, id);
  return id.replace(/[%:]|[^\x20-\x7e]|^ | $/gu, encodeURIComponent);
}

export function checkId(field: string, id: string): void {
  if (id.trim() === "") throw invalid(field, "must not be empty or blank.");
  if (
    id.length > LIMITS.idChars && [...id.slice(0, 2 * LIMITS.idChars + 1)].length > LIMITS.idChars
  ) {
    throw invalid(field, `must be at most ${LIMITS.idChars} characters.`);
  }
  // Every unpaired surrogate has the same UTF-8, so two such ids would share a key.
  if (!id.isWellFormed()) {
    throw invalid(field, "holds half of a surrogate pair. Send whole characters.");
  }
}

function checkKey(field: string, key: string, maxChars: number): void {
  if (key.length === 0 || key.length > maxChars) {
    throw invalid(field, `must be 1 to ${maxChars} characters.`);
  }
  if (!PRINTABLE.test(key)) {
    throw invalid(field, "must be printable ASCII. The ids in run and message take any script.");
  }
  // No URL could name such a submit.
  if (key === "." || key === "..") throw invalid(field, "must be more than one or two dots.");
  if (key !== key.trim()) throw invalid(field, "must not begin or end with a space.");
}
