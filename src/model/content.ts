import { skipSpace, spans } from "../base/json.ts";
import { stands } from "./charge.ts";
import { chargesInTheWay } from "./may_send.ts";
import type { Body } from "./sameness.ts";
import { hasNoJobComing, isOpen, isSettled, latest, type Submit } from "./submit.ts";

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
 * What a call with a submit's content is to it, where its sending ended at `endedAt` and the repeat
 * window reaches back to `since`. It repeats the submit, or replaces one that came to nothing and so
 * goes on with its order, or is another order.
 */
export function relationTo(
  submit: Submit,
  endedAt: number,
  since: number,
): "repeats" | "replaces" | "another_order" {
  const attempt = latest(submit);
  if (!isOpen(attempt) && endedAt <= since) return "another_order";
  // A person's stop holds against a repeat under a new key too.
  const isStopped = hasNoJobComing(attempt) && attempt.stopped;
  // A job that `force` has waived still answers a repeat.
  const hasJob = attempt.state === "accepted" && attempt.charges.some(stands);
  return isStopped || hasJob || !cameToNothing(submit) ? "repeats" : "replaces";
}

/** Whether another submit may go on with its order. The job that owns a key is another request's. */
export function cameToNothing(submit: Submit): boolean {
  return isSettled(latest(submit)) &&
    chargesInTheWay(submit, Infinity).every(({ role }) => role === "key_owner");
}
