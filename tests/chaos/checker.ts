// Judges a run by what callers were told, what reached Sume and what the KV holds. Nothing here
// calls the sidecar's code or reads its memory. Promises 2, 3 and 5 are checked in this file.
//
// What the promises allow:
// - An operator who names a job to adopt is believed, even if it has another body.
// - Once the input of a job from that list has been dropped, any body under its key replays it.
// - A "no" speaks for the call that got it, and for calls that had ended before that one began.
//   A call that overlaps it may have resubmitted, and a caller that hung up was told nothing.
import type { Simulator } from "../../src/simulator/simulator.ts";
import { checkEntries } from "./books.ts";
import { BudgetChecker } from "./budget_checker.ts";
import { BulkStops, matches } from "./bulk_stops.ts";
import {
  type Call,
  History,
  isWish,
  type Job,
  type Made,
  type Send,
  type Told,
} from "./history.ts";
import { attemptOfKey, keyOfAttempt, keyOfSubmit, type Order, readBody } from "./order.ts";
import { PauseChecker } from "./pause_checker.ts";
import { LEARN_MS, type Process, TAKE_OVER_MS } from "./process.ts";
import { type BulkFilter, type Change, isSettled, type Submit } from "./record.ts";
import { noteRecord } from "./record_checker.ts";
import { isAlike } from "./repeats.ts";
import { SecondJobs } from "./second_jobs.ts";
import { TurnChecker } from "./turn_checker.ts";
import { checkNotStopped, checkWanted } from "./wishes.ts";
import type { World } from "./world.ts";

/** The network adds this header, so that a charge can be traced to its send. */
export const SEND_HEADER = "x-send-number";

/** MCP ends its answer at a hang-up, while the tool goes on through the store's delays. */
const TOOL_LINGERS_MS = 30_000;

/** Each of these says that the call sent nothing. */
const REFUSALS = [
  "store_unavailable",
  "draining",
  "overloaded",
  "attempt_not_allowed",
  "submit_withdrawn",
];

export class Checker {
  readonly histories: History[];
  readonly pauses: PauseChecker;
  readonly budgets: BudgetChecker;
  readonly bulkStops: BulkStops;
  onStored: (order: Order) => void = () => {};
  #turns: TurnChecker;
  #sends: Send[] = [];
  #chargesSeen = 0;
  #secondJobs: SecondJobs;
  /** The calls that name no submit, each with the test of whether it may act on one. */
  #wideCalls: { made: Made; covers(order: Order): boolean }[] = [];

  constructor(private readonly world: World, private readonly sume: Simulator, orders: Order[]) {
    this.histories = orders.filter(({ key }) => key !== "").map((order) => new History(order));
    this.#secondJobs = new SecondJobs(world, sume, this.histories);
    this.pauses = new PauseChecker(world);
    this.budgets = new BudgetChecker(world, this.histories);
    this.bulkStops = new BulkStops(world, this.histories);
    this.#turns = new TurnChecker(world, this.histories, this.budgets);
  }

  /** An order that is matched by content has none, and each of its submits has its own. */
  historyOf({ key }: Pick<Order, "key">): History | undefined {
    return this.histories.find(({ order }) => order.key === key);
  }

  keysForgotten(): void {
    this.#secondJobs.forgottenAt = this.world.clock.now;
  }

  /** A backup is made. Call the result when it has been put back. */
  backedUp(): () => void {
    const at = this.world.clock.now;
    const copies = this.histories.map(({ stored }) => structuredClone(stored));
    const rewindStops = this.bulkStops.backedUp();
    return () => {
      rewindStops();
      this.world.readRules();
      this.pauses.restored();
      this.histories.forEach((history, index) => {
        history.stored = structuredClone(copies[index] ?? new History(history.order).stored);
        history.lastSend = null;
        for (const send of history.sends) send.lostInRestore ||= send.announced!.at >= at;
      });
    };
  }

  /** An operator lifts the pause that follows a restore, and so asks for all that the copy held. */
  released(process: Process): void {
    if (this.world.restoredAt === 0) return;
    for (const { order, record } of this.histories) {
      if (record && !isSettled(record)) {
        this.called({ order, kind: "release" }, process).ended(null);
      }
    }
  }

  /** A bulk retry reaches a sidecar, and hands over this attempt of whatever it may select. */
  retrying(filter: BulkFilter, attempt: number, process: Process): () => void {
    const order = { key: "all" } as Order;
    const call = { order, kind: "submit", attempt, waitMs: Infinity } as const;
    const { ended } = this.called(call, process, (each) => matches(filter, each));
    return () => ended(null);
  }

  /** A call reaches a sidecar. `ended` takes null if nobody heard an answer. */
  called(
    call: Call,
    process: Process,
    covers = (order: Order) => isFor(call, order),
  ): { hungUp(): void; ended(told: Told | null): void } {
    const { clock } = this.world;
    const history = this.historyOf(call.order);
    const made: Made = {
      ...call,
      process,
      attemptThen: history?.live?.number ?? 0,
      metItsAttempt: history?.live?.number === call.attempt,
      jobThen: history?.live?.jobId ?? null,
      startedAt: clock.now,
      answeredAt: Infinity,
      hungUpAt: Infinity,
      hangUpSeen: false,
      endedAt: Infinity,
      refused: false,
      deniedKeys: new Set(),
    };
    for (const { order, calls } of this.histories) if (covers(order)) calls.push(made);
    if (!history) this.#wideCalls.push({ made, covers });
    return {
      hungUp() {
        made.hungUpAt = clock.now;
        clock.after(LEARN_MS, () => {
          made.hangUpSeen = process.alive && process.troubledUntil < made.hungUpAt - LEARN_MS;
        });
      },
      ended: (told) => {
        made.answeredAt = clock.now;
        const lingersMs = call.isTool && made.hungUpAt < Infinity ? TOOL_LINGERS_MS : 0;
        made.endedAt = Math.max(clock.now + lingersMs, this.world.commitsLandBy);
        if (lingersMs > 0) {
          // A frozen process gets no further with the call, and goes on with it when it wakes.
          process.onFreeze.push((forMs) => made.endedAt += made.endedAt >= clock.now ? forMs : 0);
        }
        if (told) this.#told(made, told);
      },
    };
  }

  committed(process: Process, changes: Change[]): void {
    const { world } = this;
    world.commits++;
    // A rule binds only the commits after its own, so the records of this one come first.
    for (const change of changes) {
      if (change.kind === "record") this.#stored(process, change.record);
    }
    for (const change of changes) {
      switch (change.kind) {
        case "record":
          continue;
        case "record deleted":
          return world.journal.fail(5, `the record ${change.id} was deleted`);
        case "pause":
          this.pauses.stored(change.pause);
          break;
        case "bulk stop":
          this.bulkStops.stored(change.filter);
          break;
        case "batch closed":
          this.bulkStops.closed(change.batch);
          break;
        case "budget":
          this.budgets.stored(change.name, change.limits);
      }
      world.readRules();
    }
  }

  /** A sidecar asks Sume what a body would cost. */
  pricing(body: string): void {
    const { name } = readBody(body);
    for (const each of this.histories) if (each.order.name === name) this.#turns.pricing(each);
  }

  /** A paid request leaves a sidecar. */
  sending(process: Process, key: string, path: string, body: string): Send {
    const { world } = this;
    const { clock: { now }, journal, stored } = world;
    const history = this.historyOf({ key: keyOfSubmit(key) });
    const announced = history?.announced.get(process);
    const send = { number: this.#sends.length, process, at: now, key, path, body, announced };
    const attempt = attemptOfKey(key);
    const { name } = readBody(body);
    const asked = attempt === 1 ||
      history?.calls.some((call) => isWish(call) && call.attempt === attempt);
    if (history?.order.name !== name || !asked) {
      journal.fail(3, `${name} was sent under ${key}, which no caller asked for`);
      return send;
    }
    const { lastSend, live } = history;
    history.announced.delete(process);
    if (announced?.key !== key) journal.fail(2, `${key} was sent before that send was on disk`);
    else if (announced.body !== body || announced.path !== path) {
      journal.fail(2, `${key} was sent with other bytes than those on disk`);
    } else if (live?.state === "in_doubt" && stored.text(live.request!.body!) !== body) {
      journal.fail(2, `${key} was sent after its body was replaced on disk`);
    }
    if (lastSend?.key === key && (lastSend.body !== body || lastSend.path !== path)) {
      journal.fail(2, `${key} was resent with other bytes`);
    }
    if (live && ["rejected", "withdrawn"].includes(live.state)) {
      journal.fail(4, `${key} was sent while its record is ${live.state}`);
    }
    this.#secondJobs.sending(history, send);
    checkNotStopped(world, history, send);
    checkWanted(world, history, send);
    this.budgets.sending(history, send);
    this.#sends.push(send);
    history.sends.push(history.lastSend = send);
    return send;
  }

  /** Whether the KV still shows this send as under way. */
  ownsSend({ announced }: Send): boolean {
    return this.histories.some(({ live }) =>
      !!announced && live?.sending?.lease === announced.lease
    );
  }

  /** A dead sidecar's sends must be taken over by any peer that has been in good health since. */
  died(process: Process, peers: () => Process[]): void {
    const { clock, journal } = this.world;
    const since = Math.max(clock.now, process.troubledUntil);
    clock.after(since + TAKE_OVER_MS - clock.now, () => {
      if (!peers().some((p) => p.sidecar && Math.max(p.startedAt, p.troubledUntil) < since)) return;
      const left = this.#sends.find((send) => send.process === process && this.ownsSend(send));
      if (left) journal.fail(5, `nobody took over ${left.key} from ${process.name} within 15 s`);
    });
  }

  /** Looks at Sume's ledger. Runs after every step. */
  step(): void {
    const charges = this.sume.charges();
    while (this.#chargesSeen < charges.length) {
      const charge = charges[this.#chargesSeen++];
      const received = this.sume.sends({ key: charge.key! }).find(({ id }) =>
        id === charge.sendId
      )!;
      const send = this.#sends[Number(received.headers[SEND_HEADER])];
      this.world.journal.note(`Sume charges ${charge.key}: ${charge.jobId}, $${charge.usd}`);
      this.world.journal.count(send ? "charge: by a sidecar" : "charge: by someone else");
      if (send) this.#charged({ charge, send });
    }
  }

  #stored(process: Process, record: Submit): void {
    const { world } = this;
    const history = this.historyOf(record) ?? this.#newHistory(record);
    if (!history) return world.journal.fail(3, `no caller asked for the key ${record.key}`);
    const before = history.record;
    noteRecord(world, this.histories, history, record, process);
    if (!before) this.bulkStops.created(history);
    this.#turns.changed(history, before, process);
    checkEntries(world, history);
    this.onStored(history.order);
  }

  /** The history of a submit under a key that was made up for a call which is matched by content. */
  #newHistory({ key, take, live }: Submit): History | undefined {
    const { clock, stored } = this.world;
    const pending = this.#wideCalls.filter(({ made }) => made.endedAt >= clock.now);
    const { name } = readBody(live.request?.body ? stored.text(live.request.body) : "");
    const opener = pending.find(({ made: { order, givenKey } }) =>
      order.name === name && order.take === take &&
      (givenKey ? givenKey === key : key.startsWith("content-"))
    );
    if (!opener) return;
    const history = new History({ ...opener.made.order, key, identity: { key } });
    history.calls = pending.filter(({ covers }) => covers(history.order)).map(({ made }) => made);
    this.histories.push(history);
    return history;
  }

  #charged(job: Job): void {
    const { send } = job;
    const history = this.historyOf({ key: keyOfSubmit(send.key) })!;
    this.#secondJobs.charged(history, job);
    history.jobs.push(job);
    // The submit has adopted someone else's older job, whose key has since run out. The audit counts it.
    const shown = history.stored.jobs.get(attemptOfKey(send.key));
    if (shown && !history.jobs.some(({ charge }) => charge.jobId === shown)) {
      history.mayHaveUnbookedJobs = true;
    }
    this.#checkNotDenied(history);
    checkEntries(this.world, history);
    this.budgets.charged(history, job);
  }

  /** Every paid job needs a caller who asked for it and was not told "no". */
  #checkNotDenied(history: History): void {
    for (const { charge, send } of history.paidJobs) {
      const wanted = history.calls.some((call) =>
        isWish(call) && call.startedAt <= send.at && !call.refused &&
        !call.deniedKeys.has(send.key)
      );
      if (wanted || send.waiver || send.lostInRestore) continue;
      const message = `${send.key} has job ${charge.jobId}, but its callers were told no`;
      this.world.journal.fail(4, message);
    }
  }

  #told(call: Made, told: Told): void {
    const { journal } = this.world;
    call.refused = REFUSALS.includes(told.code!);
    const jobKey = this.sume.charges().find(({ jobId }) => jobId === told.jobId)?.key;
    const history = this.historyOf(call.order) ??
      this.historyOf({ key: told.key ?? keyOfSubmit(jobKey ?? "") });
    if (!history || !isFor(call, history.order)) {
      const other = told.key ?? told.jobId;
      if (other) journal.fail(1, `a caller of ${call.order.name} got ${other}, another order's`);
      for (const each of this.histories) if (isFor(call, each.order)) this.#checkNotDenied(each);
      return;
    }
    const { order, stored } = history;
    if (told.state === "rejected" || told.state === "withdrawn") {
      // A tool's answer names no attempt, so it can be held to the first alone.
      const key = keyOfAttempt(order, told.attempt ?? 1);
      for (const other of told.attempt || history.live?.number === 1 ? history.calls : []) {
        if (other === call || other.endedAt < call.startedAt) other.deniedKeys.add(key);
      }
    }
    this.#checkNotDenied(history);

    const job = history.jobs.find(({ charge }) => charge.jobId === call.jobThen);
    const isRepeat = job?.send.key === keyOfAttempt(order, call.attempt ?? 1) &&
      history.live?.jobId === call.jobThen && readBody(job.send.body).edit === call.edit;
    const isKnown = !history.jobsOfUnknownBody.has(call.jobThen!);
    if (isRepeat && isKnown && told.code === "idempotency_conflict") {
      journal.fail(
        1,
        `a repeat of ${job.send.key} was told that ${call.jobThen} is another request's`,
      );
    }

    const isStop = call.kind === "withdraw" || call.kind === "abandon";
    if (isStop && told.status < 300 && told.state !== "accepted") {
      // The answer to a cancel can show an attempt that was opened while it waited.
      const stop = {
        attempt: call.attemptThen,
        askedAt: call.startedAt,
        commit: this.world.commits,
      };
      stored.stops.push(stop);
      journal.count(`stop: ${call.kind} when ${told.state}`);
    }
    if (call.kind === "submit" && told.status === 202 && told.state) {
      if (!stored.record) journal.fail(5, `${order.key} was taken on but is not on disk`);
      const isOwn = told.attempt === (call.attempt ?? 1) || history.live?.isHandedOver;
      if (stored.settledAt < call.startedAt && isOwn) {
        stored.handedOverAt = Math.max(stored.handedOverAt ?? 0, call.startedAt);
      }
    }
    if (told.status < 300 && told.jobId && (told.state ?? "accepted") === "accepted") {
      this.#toldOfJob(history, call, told.jobId, told.attempt);
    }
  }

  #toldOfJob(history: History, call: Made, jobId: string, toldAttempt: number | undefined): void {
    const { journal } = this.world;
    const { order, sends, jobs } = history;
    const charge = this.sume.charges().find((charge) => charge.jobId === jobId);
    const attempt = toldAttempt ?? attemptOfKey(charge?.key ?? "");
    if (charge?.key !== keyOfAttempt(order, attempt)) {
      return journal.fail(1, `a caller of ${order.key} got ${jobId}, which is not its job`);
    }
    const before = history.stored.toldJobs.get(attempt) ?? jobId;
    if (before !== jobId && !sends.some(({ waiver }) => waiver) && !this.#secondJobs.forgottenAt) {
      journal.fail(1, `callers of ${charge.key} got two jobs: ${before} and ${jobId}`);
    }
    history.stored.toldJobs.set(attempt, jobId);
    const send = jobs.find((job) => job.charge === charge)?.send;
    if (!send || history.jobsOfUnknownBody.has(jobId) || call.edit === undefined) return;
    if ((call.attempt ?? 1) === attempt && readBody(send.body).edit !== call.edit) {
      journal.fail(1, `a caller of ${charge.key} got ${jobId}, made from another body`);
    }
  }
}

/** Whether the call is about this submit, or may be matched to it by its content. */
function isFor({ order }: Call, submit: Order): boolean {
  return order.key === "" ? isAlike(order, submit) : order.key === submit.key;
}
