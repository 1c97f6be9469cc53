// Keys are part of the stored format, and Sume remembers them: a change here can charge twice.
import { sha256 } from "../base/crypto.ts";
import { invalid, Refusal } from "../base/errors.ts";
import { normaliseId } from "../base/ids.ts";
import { LIMITS } from "../base/limits.ts";
import { latest, type Submit } from "./submit.ts";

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
const CONTENT_DIGITS = 24;
const CONTENT_KEY = new RegExp(`^content-[0-9a-f]{${CONTENT_DIGITS}}-\\d+$`);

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
  const { id, item, purpose } = message;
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
 * The keys by which a call's record is sought, best first: that of its ids as they were given, and
 * then the one that it shares with ids that look the same.
 */
export function keysOf({ key, ids }: { key: string | null; ids?: GivenIds }): string[] {
  if (key === null) return [];
  const given = ids?.message ? messageKey(ids.message) : key;
  const shared = ids ? lookAlikeKey(ids) : key;
  return shared === given ? withHashOf(given) : [...withHashOf(given), shared];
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

/** The key under which the submit's latest attempt is sent. */
export function latestKey(submit: Submit): string {
  return sentKey({ key: submit.key, attempt: latest(submit).number });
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

/** The submit and the attempt that a key seen at Sume names, or null if no call could name it. */
export function identityOf(sent: string | null): Required<Identity> | null {
  try {
    return sent === null ? null : { attempt: 1, ...givenKey("key", sent) };
  } catch (error) {
    if (error instanceof Refusal) return null;
    throw error;
  }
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
