import { skipSpace, spans } from "../base/json.ts";
import type { Body } from "./sameness.ts";

const KEY_MEMBER = "idempotency_key";

/**
 * The body of a call that is matched by content, without the key that some clients put in it. A
 * random key there would make every repeat look new. Sume gets the key in a header, which wins anyway.
 */
export function contentOf(body: Body): Body {
  if (typeof body !== "string" || body[skipSpace(body, 0)] !== "{" || !body.includes(KEY_MEMBER)) {
    return body;
  }
  const members = spans(body, 0, "body.");
  if (!members.delete(KEY_MEMBER)) return body;
  const kept = [...members].map(([name, { start, end }]) =>
    `${JSON.stringify(name)}:${body.slice(start, end)}`
  );
  return `{${kept.join(",")}}`;
}
