// Headers cross by allow-list in both directions. Anything else could be a credential, or could
// describe bytes that have since been decoded.
import { quotesToken } from "../model/token.ts";
import { invalid } from "../base/errors.ts";
import type { ReplyHeaders } from "../base/http.ts";
import { LIMITS } from "../base/limits.ts";
import type { Config } from "../config.ts";

/** What a stored request keeps of its caller's headers, to be the same on every send. */
export const STORED = /^x-sume-/;
export const STORED_WITH_BODY = /^(x-sume-|content-(type|encoding)$)/;
export const RELAYED =
  /^(x-sume-|if-|content-(type|encoding|disposition|range|md5)$|(accept|range|idempotency-key)$)/;

/** What a caller learns of Sume's answer to a paid request, whose body may be rewritten. */
export const FROM_PAID = /^(x-sume-|(x-)?ratelimit|(x-)?poll-|retry-after$)/;
export const FROM_RELAYED = new RegExp(
  `${FROM_PAID.source}|^(content-(type|disposition|range)|accept-ranges|allow|cache-control|etag|last-modified)$`,
);

/** The caller's headers that go to Sume. One that quotes a credential stays behind. */
export function toSume(
  given: Headers,
  allowed: RegExp,
  { apiKey, token }: Config,
): Record<string, string> {
  const headers: Record<string, string> = {};
  let size = 0;
  for (const name of given.keys()) {
    const value = allowed.test(name) ? given.get(name) : null;
    if (value === null) continue;
    if (value.includes(apiKey) || (token && value.includes(token)) || quotesToken(value)) continue;
    if ((size += name.length + value.length) > LIMITS.forwardedHeaderChars) {
      throw invalid(
        name,
        `takes the headers for Sume past ${LIMITS.forwardedHeaderChars} characters.`,
      );
    }
    headers[name] = value;
  }
  return headers;
}

export function fromSume(
  given: ReplyHeaders | undefined,
  allowed: RegExp,
  { apiKey }: Config,
): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of given ?? []) {
    if (allowed.test(name) && !value.includes(apiKey)) headers[name] = value;
  }
  return headers;
}
