// The one rule for whether a paid send may begin.
import { endOf } from "../base/wait.ts";
import { awaitsRefund, type Charge, isWaived, stands } from "./charge.ts";
import { doubtCharge } from "./charges.ts";
import { keyWindowLeftMs, type Present, whyKeyIsUnsafe } from "./key_window.ts";
import { type InDoubt, isOpen, latest, type ParkReason, type Submit } from "./submit.ts";

/** What is true at the moment of the commit, beyond the record itself. */
export interface SendFacts {
  present: Present;
  /** Whether a caller waits for it in this process. */
  hasCaller: boolean;
  /** Whether a bulk withdrawal covers it. */
  isStopped: boolean;
  /** Whether a pause holds it back. */
  isPaused: boolean;
  /** Whether a budget or `max_spend_usd` applies, and its price has not been fetched. */
  lacksPrice: boolean;
}

export type Leave =
  /** It holds until `before`. A send that `reserves` must also fit every budget, in its commit. */
  | { kind: "yes"; reserves: boolean; before: number }
  /** Sending is over. An attempt that is in doubt is looked up, and else parked for `reason`. */
  | { kind: "no"; why: "unwanted" | "stopped" | "other_charge" | "key_unsafe"; reason: ParkReason }
  /** It may be sent later, but not after `before`. */
  | { kind: "no"; why: "not_yet" | "awaits_refund" | "needs_price"; before: number };

export type MaySend = typeof maySend;

/** A caller that was told to repeat its call may still be doing so. After this long it has gone. */
const GRACE_MS = 5 * 60_000;
const MAX_DOUBT_STREAK = 10;

/** Whether the latest attempt may be sent now. The first rule that matches wins. */
export function maySend(submit: Submit, facts: SendFacts): Leave {
  const { present } = facts;
  const attempt = latest(submit);
  if (attempt.stopped || facts.isStopped || !isOpen(attempt)) {
    return { kind: "no", why: "stopped", reason: "withdrawal_asked" };
  }

  // A first send needs someone who wants it now. One that may have reached Sume is seen through.
  const doubt = attempt.state === "in_doubt" ? attempt.doubt : null;
  const wantedUntil = (attempt.deadline ?? Infinity) + (doubt ? GRACE_MS : 0);
  const reason = attempt.state === "in_doubt" ? whyGivenUp(attempt, wantedUntil, present.at) : null;
  if (reason || (!doubt && attempt.deadline !== null && !facts.hasCaller)) {
    return { kind: "no", why: "unwanted", reason: reason ?? "caller_left" };
  }

  // Sume answers a send with the job that holds its key, but only for as long as it remembers the key.
  const windowStart = (attempt.conflictUnder ?? present.credential) === present.credential
    ? Math.max(present.latest, present.sumeAt ?? 0) - present.keyWindowMs
    : Infinity;
  const inTheWay = chargesInTheWay(submit, attempt.number, windowStart);
  if (submit.replacedBy !== undefined || !inTheWay.every(awaitsRefund)) {
    return { kind: "no", why: "other_charge", reason: "other_job_found" };
  }

  const unsafe = doubt && whyKeyIsUnsafe(doubt, present);
  if (unsafe) return { kind: "no", why: "key_unsafe", reason: unsafe };

  const before = Math.min(
    wantedUntil,
    doubt ? present.at + keyWindowLeftMs(doubt, present) : Infinity,
  );
  // The clock may have been set back since another process wrote the doubt. Only Sume's can tell.
  const lacksTime = doubt && doubt.since.owner !== present.owner && !present.hasHeardSume;
  if (facts.isPaused || lacksTime || Math.floor(endOf(attempt.due, present.at)) > present.at) {
    return { kind: "no", why: "not_yet", before };
  }

  if (inTheWay.length > 0) return { kind: "no", why: "awaits_refund", before };

  // A resend within the key window makes no new job, so the doubt's charge has it covered.
  const reserves = doubtCharge(attempt) === undefined;
  if (reserves && facts.lacksPrice) return { kind: "no", why: "needs_price", before };
  return { kind: "yes", reserves, before };
}

/**
 * The charges that would be paid for beside a job of attempt `number`, and that nobody has waived.
 * Its own doubt is not one of them, nor is the owner of its key, if that dates from after `windowStart`.
 */
export function chargesInTheWay(
  submit: Submit,
  number = latest(submit).number,
  windowStart = -Infinity,
): Charge[] {
  const isOwn = ({ role, since = 0 }: Charge): boolean =>
    role === "doubt" || (role === "key_owner" && since > windowStart);
  return submit.attempts.flatMap((attempt) =>
    attempt.charges.filter((charge) =>
      stands(charge) && !isWaived(charge) && !(attempt.number === number && isOwn(charge))
    )
  );
}

function whyGivenUp({ halt, doubt }: InDoubt, wantedUntil: number, now: number): ParkReason | null {
  if (halt || !doubt) return halt ?? null;
  if (doubt.streak >= MAX_DOUBT_STREAK) return "too_many_doubts";
  return now >= wantedUntil ? "deadline_passed" : null;
}
