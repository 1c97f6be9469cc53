import { createHash, createHmac, hash, timingSafeEqual } from "node:crypto";
import { toBytes } from "./text.ts";

/** A longer text is hashed in slices, so that it is never copied whole. */
const SLICE_CHARS = 32_768;

/** The SHA-256, in hex, of the parts one after another. Text counts as UTF-8. */
export function sha256(first: string, rest: string | Uint8Array = ""): string {
  if (typeof rest !== "string") {
    return createHash("sha256").update(first).update(rest).digest("hex");
  }
  if (rest.length <= SLICE_CHARS) return hash("sha256", first + rest);
  const digest = createHash("sha256").update(first);
  for (let start = 0, end; start < rest.length; start = end) {
    end = start + SLICE_CHARS;
    // Half of a surrogate pair would be hashed as U+FFFD, whichever character it belongs to.
    if (rest.codePointAt(end - 1)! > 0xffff) end++;
    digest.update(rest.slice(start, end));
  }
  return digest.digest("hex");
}

export function hmacSha256(secret: string, first: string, rest: Uint8Array): string {
  return createHmac("sha256", secret).update(first).update(rest).digest("hex");
}

/** Compares in a time that tells nothing about `secret` but its length. */
export function isSecret(given: string, secret: string): boolean {
  const [a, b] = [toBytes(given), toBytes(secret)];
  return a.length === b.length && timingSafeEqual(a, b);
}
