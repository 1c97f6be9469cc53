// What must hold of every change to a record. The repository asserts it before each commit, and a
// test walks every short sequence of events against it.
import { chargeFor, chargesOf, doubtCharge } from "./charges.ts";
import { chargesInTheWay } from "./may_send.ts";
import {
  attemptOf,
  isDoubted,
  isOpen,
  isSending,
  latest,
  type State,
  type Submit,
} from "./submit.ts";

/** Every move that an attempt can make from one state to another, and what causes it. */
export const MOVES: Record<State, Partial<Record<State, string>>> = {
  queued: {
    in_doubt: "a send begins",
    accepted: "a job is found under its key",
    rejected: "its price can never be allowed, or the order has another job",
    withdrawn: "its callers have gone, or a person withdraws it",
  },
  in_doubt: {
    queued: "nothing created, and no doubt before",
    accepted: "a 2xx, or its job is found",
    rejected: "refused, and no doubt is left",
    withdrawn: "nothing created, and a person has withdrawn it",
    parked: "sending stops, and its job is not found",
  },
  parked: {
    in_doubt: "called again in the key window, or resend",
    accepted: "its job is found or named",
    withdrawn: "abandon",
  },
  rejected: { queued: "called again", accepted: "a job is found under its key" },
  withdrawn: { queued: "called again, or reopen", accepted: "a job is found under its key" },
  accepted: {},
};

/** Whether the change announces a send. */
export function beginsSend(before: Submit | null, after: Submit): boolean {
  const [was, is] = [before && latest(before), latest(after)];
  return isSending(is) && !(was && isSending(was));
}

/** The first invariant that the change breaks, or null. */
export function brokenInvariant(before: Submit | null, after: Submit): string | null {
  const last = latest(after);
  if (beginsSend(before, after)) {
    if (last.stopped) return "a stopped attempt is sent";
    if (after.replacedBy !== undefined) return "a submit is sent that another has replaced";
    if (chargesInTheWay(after).length > 0) {
      return "a send begins beside a charge that is not waived";
    }
  }
  if (isSending(last) && !doubtCharge(last)) return "a send has no charge";

  for (const [index, attempt] of after.attempts.entries()) {
    if (attempt.number <= (after.attempts[index - 1]?.number ?? 0)) {
      return "attempts are disordered";
    }
    if (attempt !== last && isOpen(attempt)) return "an earlier attempt is open";
    const doubts = attempt.charges.filter(({ role }) => role === "doubt").length;
    if (doubts > (isDoubted(attempt) ? 1 : 0)) {
      return "a charge stands for a doubt that is not there";
    }
    if ("jobId" in attempt && attempt.jobId !== null && !chargeFor(after, attempt.jobId)) {
      return "an attempt's job has no charge";
    }
  }

  const jobIds = chargesOf(after).flatMap(({ job }) => job?.id ?? []);
  if (jobIds.some((id, index) => jobIds.indexOf(id) !== index)) return "a job has two charges";

  for (const old of before?.attempts ?? []) {
    const state = attemptOf(after, old.number)?.state;
    // An attempt can be opened, and then sent or rejected, in one commit.
    const isMove = state &&
      (MOVES[old.state][state] || (MOVES[old.state].queued && MOVES.queued[state]));
    if (state !== old.state && !isMove) return `an attempt moves from ${old.state} to ${state}`;
    if (old.charges.some(({ job }) => job && !jobIds.includes(job.id))) return "a job is forgotten";
  }
  return null;
}
