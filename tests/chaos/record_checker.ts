// What each change to a stored record means, and which changes the promises forbid.
import type { Submit } from "../../src/model/submit.ts";
import type { Call, History, Waiver } from "./history.ts";
import { keyOfAttempt } from "./order.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

/** A request that gateways turn away this often, while others pass, may be given up. */
const FOREIGN_REFUSALS = 3;

export function leaseOf(record: Submit | null): string | null {
  const sending = record?.state === "in_doubt" && record.sending;
  return sending ? `${sending.owner}#${sending.serial}` : null;
}

/** `process` has stored the next version of an order's record. */
export function noteRecord(world: World, history: History, record: Submit, process: Process): void {
  const { journal } = world;
  const { stored, record: before } = history;
  const { state, attempt } = record;
  const key = keyOfAttempt(history.order, attempt);
  stored.record = record;
  const charges = record.charges.map(({ state, jobId, micros }) => `${state} ${jobId} ${micros}`);
  journal.note(`${process.name} stores ${key} ${state} ${leaseOf(record) ?? ""} [${charges}]`);

  if (leaseOf(record) && leaseOf(record) !== leaseOf(before)) {
    noteAnnouncement(world, history, before, process);
  }
  if (before?.request.body && !record.request.body) checkTrim(world, history, before);
  if (attempt < (before?.attempt ?? 0)) journal.fail(3, `${key} was superseded, and is live again`);
  for (const { attempt, state, job } of [...record.earlier, { job: null, ...record }]) {
    if (state !== "accepted" || !job || stored.jobs.has(attempt)) continue;
    stored.jobs.set(attempt, job.id);
    if (stored.isOwedEvents) stored.jobsOwedEvents.set(attempt, job.id);
  }
  if ("job" in record && record.job?.statusPath) stored.locatedJobs.add(record.job.id);
  // All that is known of the body of a job from Sume's list is its input, until that is dropped.
  const { fingerprint, body } = record.request;
  for (
    const old of [...record.earlier, { job: null, ...record, fingerprint: body ?? fingerprint }]
  ) {
    if (old.fingerprint === "" && old.job) history.jobsOfUnknownBody.add(old.job.id);
  }
  // A restore can find a later attempt's job, and nothing about how this one ended.
  const wasInDoubt = before?.state === "in_doubt" || before?.state === "parked";
  if (wasInDoubt && attempt > before.attempt) stored.unknownAttempts.add(before.attempt);
  if (record.keyOwner) stored.unknownAttempts.add(attempt);
  if (before?.attempt === attempt && before.state === state) return;

  journal.count(`state: ${state}`);
  if (before?.attempt !== attempt && attempt > 1) journal.count("state: later attempt");
  if (before?.attempt === attempt && before.state === "accepted") {
    journal.fail(1, `${key} was accepted, and is now ${state}`);
  }
  if (before?.attempt !== attempt) stored.handedOverAt = null;
  const isOpened = !before || "settledAt" in before;
  if (isOpened && !("settledAt" in record) && process.settings.events) stored.isOwedEvents = true;
  noteWaivers(world, history, before);
  if (state !== "queued" && state !== "in_doubt") checkEnding(world, history, record);
}

function noteAnnouncement(world: World, history: History, before: Submit | null, process: Process) {
  const { stored, order } = history;
  const record = history.record as Submit & { state: "in_doubt" };
  const at = world.clock.now;
  const doubt = record.doubt !== null;
  if (!doubt || record.charges.length > before!.charges.length) {
    const { micros = null, hour = "" } = record.charges.at(-1) ?? {};
    stored.reservation = { at, micros, hour };
  }
  history.announced.set(process, {
    at,
    key: keyOfAttempt(order, record.attempt),
    path: record.request.path,
    body: world.stored.text(record.request.body!),
    lease: leaseOf(record)!,
    doubt,
    reservation: stored.reservation!,
  });
}

/** A time that was written under a slow clock looks older than it is, but a fast one drops nothing. */
function checkTrim(world: World, { stored, order }: History, before: Submit): void {
  const { clock, journal, scenario } = world;
  // An adopted job's input stands in for the body only until a call brings the real one.
  if (!("settledAt" in before) || before.request.fingerprint === "") return;
  if ("erased" in stored.record! && stored.record.erased) return journal.count("state: erased");
  journal.count("state: trimmed");
  const settledAt = Math.min(stored.settledAt, before.settledAt);
  // Sume's `Date` header has whole seconds.
  if (clock.now + 1000 < settledAt + scenario.retentionMs) {
    journal.fail(5, `the body of ${order.key} was dropped before its retention had passed`);
  }
}

/** An operator's decision on a parked submit can make a second job the operator's own. */
function noteWaivers({ clock }: World, history: History, before: Submit | null): void {
  const record = history.record!;
  const key = keyOfAttempt(history.order, record.attempt);
  const asked = (kind: Call["kind"]) =>
    history.calls.some((call) => call.kind === kind && call.endedAt >= clock.now);
  const waive = (waiver: Waiver) => {
    history.stored.unknownAttempts.add(record.attempt);
    for (const send of history.sends) if (send.key === key) send.waiver ??= waiver;
  };
  if (record.state === "accepted" && !record.receipt && asked("adopt")) {
    waive("an adoption");
    history.jobsOfUnknownBody.add(record.job!.id);
    history.mayHaveUnbookedJobs = true;
  }
  if (before?.state !== "parked") return;
  if (record.state === "withdrawn" && asked("abandon")) waive("an abandon");
  if (record.state === "in_doubt" && asked("resend")) waive("a resend");
}

function checkEnding(world: World, history: History, record: Submit): void {
  const { clock, journal } = world;
  const { stored, calls, order } = history;
  const { state } = record;
  const { handedOverAt } = stored;
  const key = keyOfAttempt(order, record.attempt);
  if (record.state === "parked") {
    stored.wasParked = true;
    journal.count(`parked: ${record.reason}`);
  }
  if (record.state === "accepted") {
    const how = record.receipt ? record.origin : `by ${record.history.at(-1)?.reason}`;
    journal.count(`accepted: ${how}`);
    if (!record.job) journal.fail(5, `${key} is accepted with no job`);
  }
  if (record.state === "rejected") checkVerdict(world, history, record, key);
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
  { failure }: Submit & { state: "rejected" },
  key: string,
): void {
  if (/^(budget_exceeded|max_spend_exceeded|price_unknown)$/.test(failure.error.code)) return;
  const refusals = sends.flatMap((send) => send.key === key && send.refusal || []);
  const last = refusals.at(-1);
  if (last?.foreign) {
    const isTooSoon = refusals.filter(({ foreign }) => foreign).length < FOREIGN_REFUSALS;
    if (isTooSoon) journal.fail(5, `${key} was rejected on the word of a gateway`);
    journal.count("state: turned away by gateways");
  } else if (last?.status === 401) journal.fail(5, `${key} was rejected for a 401`);
}
