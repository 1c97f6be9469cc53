// Judges a run by what callers were told, what reached Sume and what the KV holds. Nothing here
// calls the sidecar's code or reads its memory. Promises 1, 2, 3 and 5 are checked in this file.
//
// What the promises allow:
// - Sume must keep a key for the key window, plus the way there of a send decided at its very end.
//   If it forgets sooner, a resend inside the window may be a second job.
// - `force` buys another job. An operator's `resend` accepts that earlier sends may have made one,
//   and `abandon` disowns whatever they made. One who names a job to adopt is believed, even if
//   it has another body or is not the only one under the key.
// - A restored store learns what it missed from Sume's list, so not of a job that Sume leaves out.
// - Once the input of a job from that list has been dropped, any body under its key replays it.
// - A "no" speaks for the call that got it, and for calls that had ended before that one began.
//   A call that overlaps it may have resubmitted, and a caller that hung up was told nothing.
// - A job that someone made at Sume directly, under the same key, is not the sidecar's charge.
import type { Simulator } from "../../src/simulator/simulator.ts";
import { checkEntries } from "./books.ts";
import { BudgetChecker } from "./budget_checker.ts";
import { BulkStops } from "./bulk_stops.ts";
import {
  type Call,
  History,
  isBeyondRestore,
  isWish,
  type Job,
  type Made,
  type Send,
  type Told,
} from "./history.ts";
import { attemptOfKey, keyOfAttempt, type Order, readBody } from "./order.ts";
import { PauseChecker } from "./pause_checker.ts";
import { LEARN_MS, type Process, TAKE_OVER_MS } from "./process.ts";
import { type Change, isSettled, type Submit } from "./record.ts";
import { noteRecord } from "./record_checker.ts";
import { MAX_DECISION_AGE_MS } from "./scenario.ts";
import { TurnChecker } from "./turn_checker.ts";
import { checkNotStopped, checkWanted } from "./wishes.ts";
import type { World } from "./world.ts";

/** The network adds this header, so that a charge can be traced to its send. */
export const SEND_HEADER = "x-send-number";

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
  #forgottenAt = 0;

  constructor(private readonly world: World, private readonly sume: Simulator, orders: Order[]) {
    this.histories = orders.map((order) => new History(order));
    this.pauses = new PauseChecker(world);
    this.budgets = new BudgetChecker(world, this.histories);
    this.bulkStops = new BulkStops(world, this.histories);
    this.#turns = new TurnChecker(world, this.histories, this.budgets);
  }

  historyOf(order: Order): History {
    return this.histories.find((history) => history.order === order)!;
  }

  keysForgotten(): void {
    this.#forgottenAt = this.world.clock.now;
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
        history.stored = structuredClone(copies[index]);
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

  /** A call reaches a sidecar. `ended` takes null if nobody heard an answer. */
  called(call: Call, process: Process): { hungUp(): void; ended(told: Told | null): void } {
    const { clock } = this.world;
    const history = this.historyOf(call.order);
    const made: Made = {
      ...call,
      process,
      attemptThen: history.live?.number ?? 0,
      startedAt: clock.now,
      answeredAt: Infinity,
      hungUpAt: Infinity,
      hangUpSeen: false,
      endedAt: Infinity,
      refused: false,
      deniedAttempts: new Set(),
    };
    history.calls.push(made);
    return {
      hungUp() {
        made.hungUpAt = clock.now;
        clock.after(LEARN_MS, () => {
          made.hangUpSeen = process.alive && process.troubledUntil < made.hungUpAt - LEARN_MS;
        });
      },
      ended: (told) => {
        made.answeredAt = clock.now;
        made.endedAt = Math.max(clock.now, this.world.commitsLandBy);
        if (told) this.#told(history, made, told);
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
    this.#turns.pricing(this.#historyOfBody(body));
  }

  /** A paid request leaves a sidecar. */
  sending(process: Process, key: string, path: string, body: string): Send {
    const { world } = this;
    const { clock: { now }, journal, stored } = world;
    const history = this.#historyOfBody(body);
    const { order, calls, lastSend, live } = history;
    const announced = history.announced.get(process);
    history.announced.delete(process);
    const send = { number: this.#sends.length, process, at: now, key, path, body, announced };

    const attempt = attemptOfKey(key);
    const asked = attempt === 1 || calls.some((call) => isWish(call) && call.attempt === attempt);
    if (key !== keyOfAttempt(order, attempt) || !asked) {
      journal.fail(3, `${order.name} was sent under ${key}, which no caller asked for`);
    }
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
    const history = this.histories.find(({ order }) => order.key === record.key);
    if (!history) return world.journal.fail(3, `no caller asked for the key ${record.key}`);
    const before = history.record;
    noteRecord(world, history, record, process);
    if (!before) this.bulkStops.created(history);
    this.#turns.changed(history, before, process);
    checkEntries(world, history);
    this.onStored(history.order);
  }

  #historyOfBody(body: string): History {
    const { name } = readBody(body);
    return this.histories.find(({ order }) => order.name === name)!;
  }

  #charged(job: Job): void {
    const { journal } = this.world;
    const { send, charge } = job;
    const history = this.#historyOfBody(send.body);
    for (const other of history.paidJobs) {
      const [low, high] = [other.send.key, send.key].map(attemptOfKey).sort((a, b) => a - b);
      const forced = history.calls.some(({ force, attempt = 0 }) =>
        force && attempt > low && attempt <= high
      );
      const excuse = this.#excuseForSecond(other, send);
      const waiver = other.send.waiver ?? send.waiver ?? excuse;
      if (excuse) history.mayHaveUnbookedJobs = true;
      if (forced) journal.allow("second job by force");
      else if (waiver) {
        journal.allow(`second job after ${waiver}`);
        // A record shows one job for each attempt, and it may be either of these.
        if (low === high) send.waiver = other.send.waiver = waiver;
      } else {
        const both = `${other.charge.jobId} and ${charge.jobId}`;
        journal.fail(1, `${history.order.name} has two paid jobs: ${both}`);
      }
    }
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

  /** Why no sidecar could have known that `send` would be a second job. */
  #excuseForSecond(job: Job, send: Send): Send["waiver"] {
    const { scenario } = this.world;
    const { charge, send: first } = job;
    if (isBeyondRestore(scenario, job)) return "a restore that could not list it";
    const forgotten = first.key === send.key && this.#forgottenAt >= charge.at &&
      send.process.settings.apiKey === first.process.settings.apiKey &&
      send.at <= first.at + scenario.keyWindowMs + MAX_DECISION_AGE_MS;
    return forgotten ? "a forgotten key" : undefined;
  }

  /** Every paid job needs a caller who asked for it and was not told "no". */
  #checkNotDenied(history: History): void {
    for (const { charge, send } of history.paidJobs) {
      const wanted = history.calls.some((call) =>
        isWish(call) && call.startedAt <= send.at && !call.refused &&
        !call.deniedAttempts.has(attemptOfKey(send.key))
      );
      if (wanted || send.waiver || send.lostInRestore) continue;
      const message = `${send.key} has job ${charge.jobId}, but its callers were told no`;
      this.world.journal.fail(4, message);
    }
  }

  #told(history: History, call: Made, told: Told): void {
    const { journal } = this.world;
    const { order, stored } = history;
    if (told.state === "rejected" || told.state === "withdrawn") {
      for (const other of history.calls) {
        if (other === call || other.endedAt < call.startedAt) {
          other.deniedAttempts.add(told.attempt!);
        }
      }
    }
    call.refused = REFUSALS.includes(told.code!);
    this.#checkNotDenied(history);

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
    if (before !== jobId && !sends.some(({ waiver }) => waiver) && !this.#forgottenAt) {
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
