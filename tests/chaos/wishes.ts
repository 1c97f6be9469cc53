// Promises 4 and 9, from the user's side: a request is sent only while a caller waits for it or has
// handed it over, only as the attempt that the caller asked for, and only if nobody has stopped it.
//
// What the promises allow:
// - A send leaves up to five seconds after it was decided on.
// - A submit that is in doubt may be resent until five minutes past its deadline, if its caller was
//   told that it lives on or was cut off by a crash. Not so after a hang-up that the sidecar saw.
// - A peer takes a caller to be waiting until that caller's sidecar has stored that it left, or has
//   lost its lease.
// - A sidecar that is asked to lift the manual pause may send before it has stored the lift.
// - A call that overlaps a stop, and asks to reopen, may have come second.
import { type History, isBeyondRestore, isWish, type Made, type Send } from "./history.ts";
import { attemptOfKey } from "./order.ts";
import { LEARN_MS, TAKE_OVER_MS } from "./process.ts";
import { MAX_DECISION_AGE_MS } from "./scenario.ts";
import type { World } from "./world.ts";

const GRACE_MS = 5 * 60_000;

export function checkWanted(world: World, history: History, send: Send): void {
  const { journal } = world;
  const { key } = send;
  const present = history.calls.filter((call) =>
    isWish(call) && call.startedAt >= world.restoredAt && stillWants(world, history, call, send)
  );
  if (present.length === 0) {
    const kind = send.announced?.doubt ? "resent" : "sent";
    const since = world.restoredAt > history.calls.findLast(isWish)!.startedAt
      ? "asked for it since the restore"
      : "waits for it";
    return journal.fail(4, `${key} was ${kind} though nobody ${since}`);
  }
  if (!present.some((call) => asksFor(world, history, call, attemptOfKey(key)))) {
    journal.fail(4, `${key} was sent for a call that did not name it, after an earlier job`);
  }
}

export function checkNotStopped({ journal }: World, history: History, send: Send): void {
  const attempt = attemptOfKey(send.key);
  const { commit = Infinity, isUnderManualPause } = send.announced ?? {};
  if (isUnderManualPause) journal.fail(9, `${send.key} was begun under the manual pause`);
  for (const stop of history.stored.stops) {
    if (attempt > stop.attempt || commit <= stop.commit) continue;
    const reopened = history.calls.some((call) =>
      (call.reopen || call.kind === "resend") && call.endedAt >= stop.askedAt
    );
    if (reopened) journal.count("stop: reopened");
    else journal.fail(9, `${send.key} was sent after a stop at ${journal.time(stop.askedAt)}`);
  }
}

/** Only a call that names an attempt starts it, once an earlier one has had a job. */
function asksFor({ scenario }: World, history: History, call: Made, attempt: number): boolean {
  const named = call.attempt ?? 1;
  if (call.kind !== "submit" || named === attempt) return true;
  const knowable = history.paidJobs.filter((job) =>
    !job.send.waiver && !isBeyondRestore(scenario, job)
  );
  const earlier = [
    // A job that was found after the call counts only if it is paid for.
    ...[...history.stored.jobs].filter(([, id]) => history.foundAt.get(id)! <= call.endedAt).map((
      [number],
    ) => number),
    ...knowable.map(({ send }) => attemptOfKey(send.key)),
  ];
  return named < attempt && earlier.every((other) => other >= attempt);
}

function stillWants(world: World, history: History, call: Made, send: Send): boolean {
  if (call.endedAt < history.stored.droppedAt) return false;
  const waitMs = call.waitMs ?? Infinity;
  if (waitMs === Infinity) return true;

  const decidedAt = send.at - MAX_DECISION_AGE_MS;
  const deadline = Math.max(call.startedAt + waitMs, call.answeredAt) + world.clockSpreadMs;
  if (send.announced?.doubt && !call.hangUpSeen) return decidedAt <= deadline + GRACE_MS;

  const leftAt = Math.min(call.answeredAt, call.hungUpAt);
  if (send.process === call.process) return decidedAt <= leftAt;
  if (!world.scenario.shared) return false;
  const troubledUntil = Math.max(call.process.troubledUntil, send.process.troubledUntil);
  const couldStore = call.process.diedAt > leftAt + LEARN_MS && troubledUntil < leftAt - LEARN_MS;
  const knownAt = couldStore
    ? leftAt + LEARN_MS
    : Math.max(leftAt, troubledUntil, send.process.startedAt) + TAKE_OVER_MS;
  return decidedAt <= Math.min(knownAt, deadline);
}
