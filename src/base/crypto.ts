import { createHash, createHmac, hash, timingSafeEqual } from "node:crypto";
import { toBytes } from "./text.ts";

/** The SHA-256, in hex, of the parts one after another. Text counts as UTF-8. */
export function sha256(first: string, rest: string | Uint8Array = ""): string {
  // One call is the quicker way for a short text, but it would copy a long one.
  if (typeof rest === "string" && rest.length < 4096) return hash("sha256", first + rest);
  return createHash("sha256").update(first).update(rest).digest("hex");
}

export function hmacSha256(secret: string, first: string, rest: Uint8Array): string {
  return createHmac("sha256", secret).update(first).update(rest).digest("hex");
}

/** Compares in a time that tells nothing about `secret` but its length. */
export function isSecret(given: string, secret: string): boolean {
  const [a, b] = [toBytes(given), toBytes(secret)];
  return a.length === b.length && timingSafeEqual(a, b);
}
