// Promises 1 to 5, judged by what callers were told, what reached Sume and what the KV holds.
// Nothing here calls the sidecar's code or reads its memory.
//
// What the promises allow:
// - A job that failed or was canceled is refunded, so it is not a paid job.
// - Sume must keep a key for the key window, plus the way there of a send decided at its very end.
//   If it forgets sooner, a resend inside the window may be a second job.
// - `force` buys another job. An operator's `resend` accepts that earlier sends may have made one,
//   and `abandon` disowns whatever they made. One who names a job to adopt is believed, even if
//   it has another body or is not the only one under the key.
// - A "no" speaks for the call that got it, and for calls that had ended before that one began.
//   A call that overlaps it may have resubmitted, and a caller that hung up was told nothing.
// - A send leaves up to five seconds after it was decided on, so that long after a deadline. In
//   doubt, sends may go on for five minutes more. A call that has had no answer still waits.
// - A job that someone made at Sume directly, under the same key, is not the sidecar's charge.
import type { Charge } from "../../src/simulator/ledger.ts";
import type { Simulator } from "../../src/simulator/simulator.ts";
import type { Submit } from "../../src/submits/submit.ts";
import type { Commit } from "./disk.ts";
import { attemptOfKey, keyOfAttempt, type Order, readBody } from "./order.ts";
import { PauseChecker } from "./pause_checker.ts";
import type { Process } from "./process.ts";
import { MAX_DECISION_AGE_MS } from "./scenario.ts";
import type { World } from "./world.ts";

/** The network adds this header, so that a charge can be traced to its send. */
export const SEND_HEADER = "x-send-number";
const GRACE_MS = 5 * 60_000;
const TAKE_OVER_MS = 15_000;

/** A call to the sidecar about one order. */
export interface Call {
  order: Order;
  kind: "submit" | "read" | "withdraw" | "resend" | "abandon" | "adopt";
  attempt?: number;
  force?: boolean;
  edit?: number;
  /** Infinity for a hand-over. */
  waitMs?: number;
}

/** What an answer said. */
export interface Told {
  status: number;
  /** Set if the error is the sidecar's own. */
  code?: string;
  state?: string;
  attempt?: number;
  jobId?: string;
}

interface Made extends Call {
  startedAt: number;
  answeredAt: number;
  /** From when it can have no more effect on the record. */
  endedAt: number;
  /** Whether it was itself refused, and the attempts of which a "no" has spoken for it. */
  refused: boolean;
  deniedAttempts: Set<number>;
}

export interface Send {
  number: number;
  process: Process;
  at: number;
  key: string;
  path: string;
  body: string;
  lease: string;
  /** Why the promises no longer cover a job that this send made. */
  waiver?: "a resend" | "an abandon" | "an adoption" | "a forgotten key";
}

interface Job {
  charge: Charge;
  send: Send;
}

/** All that is known of one order. */
export class History {
  record: Submit | null = null;
  calls: Made[] = [];
  sends: Send[] = [];
  jobs: Job[] = [];
  /** Sends that a commit has announced and that have not left yet, by process. */
  announced = new Map<Process, Omit<Send, "number" | "process" | "at"> & { doubt: boolean }>();
  /** The last send since the record was last rejected or withdrawn. */
  lastSend: Send | null = null;
  settledAt = 0;
  wasParked = false;
  /** When the latest hand-over of the open record began. */
  handedOverAt: number | null = null;
  /** By attempt: the job that callers were given, and the one that was stored. */
  toldJobs = new Map<number, string>();
  storedJobs = new Map<number, string>();
  /** By attempt: the hold on the stored receipt. */
  holds = new Map<number, number | undefined>();
  /** Events that are due to the app for the submit itself. */
  endings = new Set<string>();

  constructor(readonly order: Order) {}
}

export class Checker {
  readonly pauses: PauseChecker;
  readonly histories: History[];
  onStored: (order: Order) => void = () => {};
  #sends: Send[] = [];
  #chargesSeen = 0;
  #forgottenAt = 0;
  /** The edit that each job was made from. */
  #edits = new Map<string, number>();

  constructor(private readonly world: World, private readonly sume: Simulator, orders: Order[]) {
    this.pauses = new PauseChecker(world);
    this.histories = orders.map((order) => new History(order));
  }

  historyOf(order: Order): History {
    return this.histories.find((history) => history.order === order)!;
  }

  keysForgotten(): void {
    this.#forgottenAt = this.world.clock.now;
  }

  /** A call reaches a sidecar. Call the result when it ends, with null if nobody heard an answer. */
  called(call: Call): (told: Told | null) => void {
    const { clock } = this.world;
    const history = this.historyOf(call.order);
    const made: Made = {
      ...call,
      startedAt: clock.now,
      answeredAt: Infinity,
      endedAt: Infinity,
      refused: false,
      deniedAttempts: new Set(),
    };
    history.calls.push(made);
    return (told) => {
      made.answeredAt = clock.now;
      made.endedAt = Math.max(clock.now, this.world.commitsLandBy);
      if (told) this.#told(history, made, told);
    };
  }

  committed(process: Process, { writes }: Commit): void {
    for (const { key, value } of writes) {
      if (key[0] === "pause" && value) this.pauses.stored(JSON.parse(value as string));
      if (key[0] !== "submit") continue;
      const history = this.histories.find(({ order }) => order.key === key[1]);
      if (!history) {
        return this.world.journal.fail(3, `no caller asked for the key ${String(key[1])}`);
      }
      if (!value) {
        return this.world.journal.fail(5, `the record of ${history.order.key} was deleted`);
      }
      this.#stored(history, JSON.parse(value as string), process);
      this.onStored(history.order);
    }
  }

  /** A paid request leaves a sidecar. */
  sending(process: Process, key: string, path: string, body: string): Send {
    const { clock: { now }, journal, stored } = this.world;
    const history = this.histories.find(({ order }) => order.name === readBody(body).name)!;
    const { order, calls, lastSend, record } = history;
    const announced = history.announced.get(process);
    history.announced.delete(process);
    const lease = announced?.lease ?? "";
    const send = { number: this.#sends.length, process, at: now, key, path, body, lease };

    const attempt = attemptOfKey(key);
    const wishes = calls.filter(isWish);
    const asked = attempt === 1 || wishes.some((call) => call.attempt === attempt);
    if (key !== keyOfAttempt(order, attempt) || !asked) {
      journal.fail(3, `${order.name} was sent under ${key}, which no caller asked for`);
    }
    if (announced?.key !== key) journal.fail(2, `${key} was sent before that send was on disk`);
    else if (announced.body !== body || announced.path !== path) {
      journal.fail(2, `${key} was sent with other bytes than those on disk`);
    } else if (record?.state === "in_doubt" && stored.text(record.request.body!.id) !== body) {
      journal.fail(2, `${key} was sent after its body was replaced on disk`);
    }
    if (lastSend?.key === key && (lastSend.body !== body || lastSend.path !== path)) {
      journal.fail(2, `${key} was resent with other bytes`);
    }
    const deadline = Math.max(
      ...wishes.map((call) =>
        Math.max(call.startedAt + (call.waitMs ?? Infinity), call.answeredAt)
      ),
    );
    if (now > deadline + MAX_DECISION_AGE_MS + (announced?.doubt ? GRACE_MS : 0)) {
      journal.fail(4, `${key} was sent though its callers left at ${journal.time(deadline)}`);
    }
    if (record && ["rejected", "withdrawn"].includes(record.state)) {
      journal.fail(4, `${key} was sent while its record is ${record.state}`);
    }
    this.#sends.push(send);
    history.sends.push(history.lastSend = send);
    return send;
  }

  /** Whether the KV still shows this send as under way. */
  ownsSend({ lease }: Send): boolean {
    return this.histories.some(({ record }) => leaseOf(record) === lease);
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
      this.world.journal.note(`Sume charges ${charge.key}: ${charge.jobId}`);
      this.world.journal.count(send ? "charge: by a sidecar" : "charge: by someone else");
      if (send) this.#charged({ charge, send });
    }
  }

  #charged(job: Job): void {
    const { journal, scenario } = this.world;
    const { send, charge } = job;
    const { name, edit } = readBody(send.body);
    const history = this.histories.find(({ order }) => order.name === name)!;
    this.#edits.set(charge.jobId, edit);
    for (const other of paidJobs(history)) {
      const [low, high] = [other.send.key, send.key].map(attemptOfKey).sort((a, b) => a - b);
      const forced = history.calls.some(({ force, attempt = 0 }) =>
        force && attempt > low && attempt <= high
      );
      const forgotten = low === high && this.#forgottenAt >= other.charge.at &&
        send.process.apiKey === other.send.process.apiKey &&
        send.at <= other.send.at + scenario.keyWindowMs + MAX_DECISION_AGE_MS;
      const waiver = other.send.waiver ?? send.waiver ??
        (forgotten ? "a forgotten key" : undefined);
      if (forced) journal.allow("second job by force");
      else if (waiver) {
        journal.allow(`second job after ${waiver}`);
        // A record shows one job for each attempt, and it may be either of these.
        if (low === high) send.waiver = other.send.waiver = waiver;
      } else {journal.fail(
          1,
          `${name} has two paid jobs: ${other.charge.jobId} and ${charge.jobId}`,
        );}
    }
    history.jobs.push(job);
    this.#checkWanted(history);
  }

  /** Every paid job needs a caller who asked for it and was not told "no". */
  #checkWanted(history: History): void {
    for (const { charge, send } of paidJobs(history)) {
      const wanted = history.calls.some((call) =>
        isWish(call) && call.startedAt <= send.at && !call.refused &&
        !call.deniedAttempts.has(attemptOfKey(send.key))
      );
      if (wanted || send.waiver) continue;
      this.world.journal.fail(
        4,
        `${send.key} has job ${charge.jobId}, but its callers were told no`,
      );
    }
  }

  #told(history: History, call: Made, told: Told): void {
    const { journal } = this.world;
    const { order, record } = history;
    if (told.state === "rejected" || told.state === "withdrawn") {
      for (const other of history.calls) {
        if (other === call || other.endedAt < call.startedAt) {
          other.deniedAttempts.add(told.attempt!);
        }
      }
    }
    // Each of these says that the call sent nothing.
    call.refused = ["store_unavailable", "draining", "overloaded", "attempt_not_allowed"]
      .includes(told.code!);
    this.#checkWanted(history);

    if (call.kind === "submit" && told.status === 202 && told.state) {
      if (!record) journal.fail(5, `${order.key} was taken on but is not on disk`);
      if (history.settledAt < call.startedAt) {
        history.handedOverAt = Math.max(history.handedOverAt ?? 0, call.startedAt);
      }
    }
    if (told.status >= 300 || !told.jobId || (told.state ?? "accepted") !== "accepted") return;
    const charge = this.sume.charges().find(({ jobId }) => jobId === told.jobId);
    const attempt = told.attempt ?? attemptOfKey(charge?.key ?? "");
    if (charge?.key !== keyOfAttempt(order, attempt)) {
      return journal.fail(1, `a caller of ${order.key} got ${told.jobId}, which is not its job`);
    }
    const before = history.toldJobs.get(attempt) ?? told.jobId;
    if (
      before !== told.jobId && !history.sends.some(({ waiver }) => waiver) && !this.#forgottenAt
    ) {
      journal.fail(1, `callers of ${charge.key} got two jobs: ${before} and ${told.jobId}`);
    }
    history.toldJobs.set(attempt, told.jobId);
    const edit = this.#edits.get(told.jobId) ?? call.edit;
    if (call.edit !== undefined && (call.attempt ?? 1) === attempt && edit !== call.edit) {
      journal.fail(1, `a caller of ${charge.key} got ${told.jobId}, made from another body`);
    }
  }

  #stored(history: History, record: Submit, process: Process): void {
    const { clock, journal, stored } = this.world;
    const { order, record: before, calls } = history;
    const { state, attempt } = record;
    const key = keyOfAttempt(order, attempt);
    history.record = record;
    const lease = leaseOf(record);
    journal.note(`${process.name} stores ${key} ${state} ${lease ?? ""}`);

    if (record.state === "in_doubt" && lease && lease !== leaseOf(before)) {
      const { path, body } = record.request;
      const doubt = record.doubt !== null;
      history.announced.set(process, { key, path, body: stored.text(body!.id), lease, doubt });
    }
    if (record.state === "accepted") history.holds.set(attempt, record.microUsd);
    if (before?.request.body && !record.request.body) journal.count("state: trimmed");
    if (attempt < (before?.attempt ?? 0)) {
      journal.fail(3, `${key} was superseded, and is live again`);
    }
    if (before?.attempt === attempt && before.state === state) return;
    journal.count(`state: ${state}`);
    if (before?.attempt !== attempt && attempt > 1) journal.count("state: later attempt");
    if (before?.attempt === attempt && before.state === "accepted") {
      journal.fail(1, `${key} was accepted, and is now ${state}`);
    }

    const asked = (kind: Call["kind"]) =>
      calls.some((call) => call.kind === kind && call.endedAt >= clock.now);
    const waive = (waiver: Send["waiver"]) => {
      for (const send of history.sends) if (send.key === key) send.waiver ??= waiver;
    };
    if (record.state === "accepted" && !record.receipt && asked("adopt")) {
      waive("an adoption");
      this.#edits.delete(record.job?.id ?? "");
    }
    if (before?.state === "parked") {
      if (state === "withdrawn" && asked("abandon")) waive("an abandon");
      if (state === "in_doubt" && asked("resend")) waive("a resend");
    }
    if (record.state === "parked") {
      history.wasParked = true;
      journal.count(`parked: ${record.reason}`);
    }
    if (record.state === "accepted") {
      journal.count(`accepted: ${record.receipt ? record.origin : "adopted"}`);
      if (record.job) history.storedJobs.set(attempt, record.job.id);
    }
    const { handedOverAt } = history;
    if (
      state === "withdrawn" && handedOverAt !== null &&
      !calls.some((call) => call.kind === "withdraw" && call.endedAt >= handedOverAt)
    ) {
      journal.fail(5, `${key} was handed over, and dropped though nobody has withdrawn it since`);
    }
    if (handedOverAt !== null && (state === "rejected" || state === "parked")) {
      history.endings.add(`submit.${state} ${key}`);
    }
    if (state === "rejected" || state === "withdrawn") {
      history.lastSend = null;
      const job = paidJobs(history).find(({ send }) => send.key === key && !send.waiver);
      if (job) journal.fail(4, `${key} is ${state}, but has job ${job.charge.jobId}`);
    }
    if (state !== "queued" && state !== "in_doubt") {
      [history.settledAt, history.handedOverAt] = [clock.now, null];
    }
  }
}

export function paidJobs({ jobs }: History): Job[] {
  return jobs.filter(({ charge }) => !charge.refunded);
}

function isWish({ kind }: Call): boolean {
  return kind === "submit" || kind === "resend";
}

function leaseOf(record: Submit | null): string | null {
  const sending = record?.state === "in_doubt" && record.sending;
  return sending ? `${sending.owner}#${sending.serial}` : null;
}
