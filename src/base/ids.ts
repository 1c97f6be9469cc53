import { Buffer } from "node:buffer";
import { sha256 } from "./crypto.ts";

const MAX_TOKEN_BYTES = 200;

/** One spelling for ids that look alike: composed (NFC), and with no white space at the ends. */
export function normaliseId(id: string): string {
  return id.normalize("NFC").trim();
}

/**
 * An id, such as a tenant's or a batch's, in the form that it takes inside a store key. No id is
 * the empty string. One that is too long stands as `#` and its hash. Part of the stored format.
 */
export function idToken(id: string | null | undefined): string {
  if (id === null || id === undefined) return "";
  const normal = normaliseId(id);
  const isLong = normal.startsWith("#") || Buffer.byteLength(normal) > MAX_TOKEN_BYTES;
  return isLong ? `#${sha256(normal)}` : normal;
}
