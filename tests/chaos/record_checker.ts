// What each change to a stored record means, and which changes the promises forbid.
import type { Call, History, Waiver } from "./history.ts";
import { keyOfAttempt } from "./order.ts";
import type { Process } from "./process.ts";
import { type Attempt, isSettled, type Submit } from "./record.ts";
import { noteRepeat } from "./repeats.ts";
import type { World } from "./world.ts";

/** A request that gateways turn away this often, while others pass, may be given up. */
const FOREIGN_REFUSALS = 3;
/** The rejections that the sidecar decides on itself, whatever Sume last answered. */
const OWN_VERDICTS = [
  "budget_exceeded",
  "max_spend_exceeded",
  "price_unknown",
  "attempt_not_allowed",
];

/** `process` has stored the next version of an order's record. */
export function noteRecord(
  world: World,
  histories: History[],
  history: History,
  record: Submit,
  process: Process,
): void {
  const { journal, clock } = world;
  const { stored, record: before, live: was } = history;
  const { live } = record;
  const { state, number, sending } = live;
  const key = keyOfAttempt(history.order, number);
  stored.record = record;
  const entries = record.entries.map(({ state, jobId, micros }) => `${state} ${jobId} ${micros}`);
  journal.note(`${process.name} stores ${key} ${state} ${sending?.lease ?? ""} [${entries}]`);

  for (const { jobId, attempt } of record.entries) {
    if (jobId === null || history.foundAt.has(jobId)) continue;
    history.foundAt.set(jobId, clock.now);
    const { waiver } = history.paidJobs.find(({ charge }) => charge.jobId === jobId)?.send ?? {};
    if (waiver === "an abandon" && attempt < number) {
      journal.count(`abandoned job found: while a later attempt is ${was?.state}`);
    }
  }
  if (was?.state === "queued" || was?.state === "in_doubt") stored.endedAt = clock.now;
  for (const call of history.calls) {
    call.metItsAttempt ||= call.attempt === number && call.endedAt >= clock.now;
  }
  if (history.order.take) noteRepeat(world, histories, history, before);
  if (sending && sending.lease !== was?.sending?.lease) {
    noteAnnouncement(world, histories, history, before, process);
  }
  if (was?.request?.body && !live.request!.body) checkTrim(world, history, was);
  if (number < (was?.number ?? 0)) journal.fail(3, `${key} was superseded, and is live again`);
  for (const { number, jobId, isAdopted, request } of record.attempts) {
    if (jobId === null) continue;
    // All that is known of the body of a job from Sume's list is its input, until that is dropped.
    if (isAdopted && !request?.body) history.jobsOfUnknownBody.add(jobId);
    if (stored.jobs.has(number)) continue;
    stored.jobs.set(number, jobId);
    if (stored.isOwedEvents) stored.jobsOwedEvents.set(number, jobId);
  }
  for (const { jobId, isLocated } of record.entries) if (isLocated) stored.locatedJobs.add(jobId!);
  // A restore can find a later attempt's job, and nothing about how this one ended.
  const wasInDoubt = was?.state === "in_doubt" || was?.state === "parked";
  if (wasInDoubt && number > was.number) stored.unknownAttempts.add(was.number);
  if (live.hasLostKey) stored.unknownAttempts.add(number);
  if (was?.number === number && was.state === state) return;

  journal.count(`state: ${state}`);
  if (was?.number !== number && number > 1) journal.count("state: later attempt");
  if (was?.number === number && was.state === "accepted") {
    journal.fail(1, `${key} was accepted, and is now ${state}`);
  }
  if (was?.number !== number) stored.handedOverAt = null;
  const isOpened = !before || isSettled(before);
  if (isOpened && !isSettled(record) && process.settings.events) stored.isOwedEvents = true;
  noteWaivers(world, history, was);
  if (state !== "queued" && state !== "in_doubt") checkEnding(world, history, live);
}

function noteAnnouncement(
  world: World,
  histories: History[],
  history: History,
  before: Submit | null,
  process: Process,
) {
  const { stored, order } = history;
  const { live, entries } = history.record!;
  const { lease, isResend, entry: { micros, hour } } = live.sending!;
  const { clock, commits: commit, rules } = world;
  if (!isResend || entries.length > before!.entries.length) {
    stored.reservation = { commit, budgets: rules.budgets, micros, hour };
  }
  const sameOrder = [...stored.sameOrder];
  const found = histories.filter((each) => each === history || sameOrder.includes(each.order.key))
    .flatMap(({ record }) =>
      (record?.entries ?? []).flatMap(({ jobId, attempt, state }) =>
        jobId !== null && state !== "refunded" ? { jobId, attempt, owner: record!.key } : []
      )
    );
  history.announced.set(process, {
    at: clock.now,
    commit,
    isUnderManualPause: rules.isPaused && process.unconfirmedLifts === 0,
    key: keyOfAttempt(order, live.number),
    path: live.request!.path,
    body: world.stored.text(live.request!.body!),
    lease,
    doubt: isResend,
    reservation: stored.reservation!,
    sameOrder,
    found,
  });
}

/** A time that was written under a slow clock looks older than it is, but a fast one drops nothing. */
function checkTrim(world: World, { stored, order }: History, was: Attempt): void {
  const { clock, journal, scenario } = world;
  // An adopted job's input stands in for the body only until a call brings the real one.
  if (was.settledAt === null || was.isAdopted) return;
  if (stored.record!.isErased) return journal.count("state: erased");
  journal.count("state: trimmed");
  const settledAt = Math.min(stored.settledAt, was.settledAt);
  // Sume's `Date` header has whole seconds.
  if (clock.now + 1000 < settledAt + scenario.retentionMs) {
    journal.fail(5, `the body of ${order.key} was dropped before its retention had passed`);
  }
}

/** An operator's decision on a parked submit can make a second job the operator's own. */
function noteWaivers({ clock }: World, history: History, was: Attempt | undefined): void {
  const live = history.live!;
  const key = keyOfAttempt(history.order, live.number);
  const asked = (kind: Call["kind"]) =>
    history.calls.some((call) => call.kind === kind && call.endedAt >= clock.now);
  const waive = (waiver: Waiver) => {
    history.stored.unknownAttempts.add(live.number);
    for (const send of history.sends) if (send.key === key) send.waiver ??= waiver;
  };
  if (live.state === "accepted" && !live.hasReceipt && asked("adopt")) {
    waive("an adoption");
    history.jobsOfUnknownBody.add(live.jobId!);
    history.mayHaveUnbookedJobs = true;
  }
  if (was?.state !== "parked") return;
  if (live.state === "withdrawn" && asked("abandon")) waive("an abandon");
  if (live.state === "in_doubt" && asked("resend")) waive("a resend");
}

function checkEnding(world: World, history: History, live: Attempt): void {
  const { clock, journal } = world;
  const { stored, calls, order } = history;
  const { state } = live;
  const { handedOverAt } = stored;
  const key = keyOfAttempt(order, live.number);
  if (live.state === "parked") {
    stored.wasParked = true;
    journal.count(`parked: ${live.reason}`);
  }
  if (live.state === "accepted") {
    journal.count(`accepted: ${live.reason}`);
    if (!live.jobId) journal.fail(5, `${key} is accepted with no job`);
  }
  if (live.state === "rejected") checkVerdict(world, history, live, key);
  if (state === "withdrawn" && handedOverAt !== null) {
    const wasAsked = calls.some(({ kind, endedAt }) =>
      kind === "withdraw" && endedAt >= handedOverAt
    );
    if (!wasAsked && !history.isInBulkWithdrawal) {
      journal.fail(5, `${key} was handed over, and dropped though nobody has withdrawn it since`);
    }
  }
  if (handedOverAt !== null && state !== "accepted" && stored.isOwedEvents) {
    stored.events.add(`submit.${state} ${key}`);
  }
  if (state === "rejected" || state === "withdrawn") {
    history.lastSend = null;
    stored.droppedAt = clock.now;
    const job = history.paidJobs.find(({ send }) =>
      send.key === key && !send.waiver && !send.lostInRestore
    );
    if (job) journal.fail(4, `${key} is ${state}, but has job ${job.charge.jobId}`);
  }
  stored.settledAt = clock.now;
  stored.handedOverAt = null;
}

/** Only Sume can give Sume's verdict, and its 401 is about the sidecar's key alone. */
function checkVerdict(
  { journal }: World,
  { sends }: History,
  { failure }: Attempt,
  key: string,
): void {
  if (OWN_VERDICTS.includes(failure!.code)) return;
  const refusals = sends.flatMap((send) => send.key === key && send.refusal || []);
  const last = refusals.at(-1);
  if (last?.foreign) {
    const isTooSoon = refusals.filter(({ foreign }) => foreign).length < FOREIGN_REFUSALS;
    if (isTooSoon) journal.fail(5, `${key} was rejected on the word of a gateway`);
    journal.count("state: turned away by gateways");
  } else if (last?.status === 401) journal.fail(5, `${key} was rejected for a 401`);
}
