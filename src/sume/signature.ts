import { hmacSha256, isSecret } from "../base/crypto.ts";
import { LIMITS } from "../base/limits.ts";

const TIMESTAMP = "x-sume-webhook-timestamp";
const SIGNATURE = "x-sume-webhook-signature";

function signature(secret: string, timestamp: string, body: Uint8Array): string {
  return `sume-v1=${hmacSha256(secret, `${timestamp}.`, body)}`;
}

/** The two headers with which Sume signs a webhook. */
export function sign(secret: string, body: Uint8Array, now: number): Record<string, string> {
  const timestamp = String(Math.floor(now / 1000));
  return { [TIMESTAMP]: timestamp, [SIGNATURE]: signature(secret, timestamp, body) };
}

/** What is wrong with a webhook's signature, or null if it is Sume's and recent. */
export function signatureProblem(
  secret: string,
  headers: Headers,
  body: Uint8Array,
  now: number,
): string | null {
  const timestamp = headers.get(TIMESTAMP) ?? "";
  if (!/^\d+$/.test(timestamp)) return `${TIMESTAMP} must hold the time in Unix seconds.`;
  if (Math.abs(Math.floor(now / 1000) - Number(timestamp)) > LIMITS.webhookAgeSeconds) {
    return `${TIMESTAMP} is more than ${LIMITS.webhookAgeSeconds} s from this machine's clock.`;
  }
  const expected = signature(secret, timestamp, body);
  // While a secret is being rotated, the header holds one entry for each.
  const entries = (headers.get(SIGNATURE) ?? "").split(",");
  return entries.some((entry) => isSecret(entry.trim().toLowerCase(), expected))
    ? null
    : `${SIGNATURE} does not match the body. Check SUME_WEBHOOK_SECRET.`;
}
