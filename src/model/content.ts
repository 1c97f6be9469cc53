import { skipSpace, spans } from "../base/json.ts";
import { isDead } from "../sume/answer.ts";
import type { Body } from "./sameness.ts";
import { hasNoJobComing, isOpen, jobOf, type Submit } from "./submit.ts";

/** What makes two requests the same for a caller that cannot keep a key. */
export interface Content {
  tenant: string | undefined;
  fingerprint: string;
  take?: number;
}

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

/**
 * Whether a call with the submit's content is a repeat of it, where its sending ended at `endedAt`
 * and the repeat window reaches back to `since`.
 */
export function isRepeat(submit: Submit, endedAt: number, since: number): boolean {
  if (!isOpen(submit) && endedAt <= since) return false;
  // A person's stop holds against a repeat under a new key too.
  if (hasNoJobComing(submit)) return submit.stopped === true;
  const job = jobOf(submit);
  return !job || !isDead(job.status);
}
