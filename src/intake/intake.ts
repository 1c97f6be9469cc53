import assert from "node:assert";
import type { Context } from "../base/context.ts";
import { draining, failure, Refusal, retryableIn } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { type Admission, admit, type Claim } from "../model/admit.ts";
import { withAttempt } from "../model/attempts.ts";
import type { Call, Snapshot, Wait } from "../model/call.ts";
import { draftOfBytes } from "../model/draft.ts";
import type { Present } from "../model/key_window.ts";
import { hasRoom, noRoom } from "../model/record_size.ts";
import { isOpen, latest, type Queued, type Submit } from "../model/submit.ts";
import { extend, type Interest, open, unpark, waive } from "../model/transitions.ts";
import type { ContentIndex } from "../records/content_index.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Callers } from "../send/callers.ts";
import type { Turn } from "../send/sender.ts";
import type { Workers } from "../send/workers.ts";
import { Change } from "../store/change.ts";
import { type Admitter, type PendingCall, STARTS_SENDING } from "./admitter.ts";
import type { Location } from "./locator.ts";
import type { Orders } from "./orders.ts";
import { bytesOf } from "./requests.ts";

export interface IntakeDeps {
  records: SubmitRepository;
  contents: ContentIndex;
  admitter: Admitter;
  callers: Callers;
  orders: Orders;
  workers: Workers;
  present(): Present;
  owesEvents: boolean;
}

/** The record as a call left it, and what the call did to it. It holds no body. */
export interface Taken extends Snapshot {
  kind: Admission["kind"];
  claim: Claim;
  wait: Wait;
}

/** One try at committing what a call does. */
interface Round {
  pending: PendingCall;
  wait: Wait;
  location: Location;
  /** Absent if the call is to be located and judged afresh. */
  admission?: Admission;
  turn?: Turn | null;
  /** Set once a commit has been made to depend on the location's `seenLink`. */
  hasCheckedLink?: boolean;
}

const FULL_RETRY_MS = 30_000;

/** Commits what a call does to its record, and sets the record going: read, decide, commit. */
export class Intake {
  #lastPlace = 0;
  /** The calls that are creating a record, so that equal ones wait for it and do not race it. */
  #creating = new Map<string, Promise<unknown>>();

  constructor(private readonly context: Context, private readonly deps: IntakeDeps) {}

  async store(call: Call, wait: Wait): Promise<Taken> {
    const { records, admitter, present } = this.deps;
    if (this.context.tasks.stopping) throw draining();
    const pending = await admitter.prepare(call, wait);
    const { claim } = pending;

    const fresh = call.key === null ? undefined : records.unstored.get(call.key);
    if (fresh && admit(fresh.submit, claim, present()).kind === "join") {
      admitter.checkTenant(call, fresh.submit);
      return { ...fresh, kind: "join", claim, wait };
    }

    while (true) {
      const location = await admitter.locate(pending, wait);
      if (location.id && location.needsKeys && !await records.addKeys(location.id, pending.keys)) {
        continue;
      }
      const taken = await this.#try({ pending, wait, location });
      if (taken) return taken;
    }
  }

  /** Returns null if the call is to be located and judged afresh. */
  async #try(round: Round): Promise<Taken | null> {
    const { records, admitter, workers, callers } = this.deps;
    const { pending, wait, location } = round;
    const id = location.id ?? records.newId();
    let taken: Taken | null = null;
    try {
      const submit = location.id === null
        ? await this.#create(round, id)
        : await records.update(id, (stored, change) => this.#edit(round, stored, change));
      const { admission } = round;
      if (!admission || !await admitter.enforce(pending, submit, admission) || !submit) return null;
      const attempt = latest(submit);
      // The backlog finds by itself what is handed over and queued, and a turn goes on from its send.
      const needsWorker = attempt.state === "queued"
        ? !wait.handsOver
        : attempt.state === "in_doubt" && !round.turn;
      if (needsWorker) workers.workOn(id);
      return taken = { submit, kind: admission.kind, claim: pending.claim, wait };
    } finally {
      if (!taken) callers.remove(id, wait);
      if (round.turn) this.context.tasks.track("send", workers.finish(round.turn));
    }
  }

  /** Returns null if the call is refused, or another has made the record first. */
  async #create(round: Round, id: string): Promise<Submit | null> {
    const { call, keys, request } = round.pending;
    const name = call.byContent ? `${request.fingerprint} ${call.tenant}` : keys[keys.length - 1];
    const rival = this.#creating.get(name);
    if (rival) return await rival.then(() => null, () => null);
    const creating = this.#commitNew(round, id);
    this.#creating.set(name, creating);
    try {
      return await creating;
    } finally {
      this.#creating.delete(name);
    }
  }

  async #commitNew(round: Round, id: string): Promise<Submit | null> {
    const { records, admitter } = this.deps;
    const { pending, location } = round;
    const key = pending.call.key ?? location.newKey;
    assert(key, "A call has a key, unless it is matched by content and so is given one");
    const change = new Change();
    const rulesVersion = records.store.rules.require(change);
    round.admission = admitter.admit(pending, null);
    if (round.admission.kind !== "open") return null;
    const blank = { id, key, attempts: [], history: [], createdAt: this.context.runtime.now() };
    const submit = await this.#start(round, round.admission, blank, change, rulesVersion);
    const keys = pending.keys.length > 0 ? pending.keys : [key];
    return submit && await records.create(submit, keys, change) ? submit : null;
  }

  /** Runs again whenever the record or the rules turn out to have moved. */
  async #edit(round: Round, stored: Submit, change: Change): Promise<Submit> {
    const { records, admitter, callers } = this.deps;
    const { pending, wait } = round;
    callers.remove(stored.id, wait);
    round.admission = undefined;
    // That commit failed. An equal call under another key may have come first, and a turn is not kept.
    if (round.hasCheckedLink || round.turn) return stored;
    const rulesVersion = records.store.rules.require(change);
    const submit = await admitter.prepareRecord(pending, stored);
    const attempt = latest(submit);
    // A bulk withdrawal that has just ended it is stored first, with its event and its counts.
    if (attempt.state !== latest(stored).state) return submit;
    const admission = round.admission = admitter.admit(pending, submit);
    if (admission.kind === "join" && isOpen(attempt)) {
      const interest = this.#attend(round, submit, rulesVersion);
      const extended = withAttempt(submit, extend(attempt, interest, this.context.runtime.now()));
      return this.#wanted(pending.call, extended, attempt.number);
    }
    if (!STARTS_SENDING.includes(admission.kind)) return submit;
    const started = await this.#start(round, admission, submit, change, rulesVersion);
    if (!started) round.admission = undefined;
    return started ?? stored;
  }

  /** Opens or unparks an attempt. Returns null if the call must look again. */
  async #start(
    round: Round,
    admission: Admission,
    stored: Submit,
    change: Change,
    rulesVersion: number,
  ): Promise<Submit | null> {
    const { records, admitter, contents, orders, workers } = this.deps;
    const { pending: { call, request }, location: { seenLink }, wait } = round;
    const last = stored.attempts.at(-1);
    const number = admission.kind === "open" ? admission.attempt : latest(stored).number;
    if (number > (last?.number ?? 1)) admitter.assertCurrent();
    const own = await orders.takeOver(stored, call, round.location, change);
    if (!own) return null;
    const submit = this.#wanted(call, withNames(own, call), number);
    const interest = this.#attend(round, submit, rulesVersion);
    if (last?.state === "parked") {
      return withAttempt(submit, unpark(last, interest, this.context.runtime.now()));
    }

    const opening = { ...interest, number, place: this.#nextPlace() };
    if (seenLink) change.expect(seenLink.key, seenLink.versionstamp);
    round.hasCheckedLink = seenLink !== undefined;
    if (last && admission.kind === "resubmit") {
      contents.add(change, submit, seenLink);
      return open(submit, { ...opening, request: last.request });
    }
    const body = await bytesOf(request, last ? submit : null, records.payloads);
    // A body left to the record is the one that it holds now, which may have changed since the draft.
    const current = request.body === null
      ? draftOfBytes(request.path, request.headers, body)
      : request;
    const payload =
      await (last ? records.payloads.put(change, body) : records.put(submit, change, body));
    const opened = open(submit, { ...opening, request: { ...current, body: payload } });
    if (last && !hasRoom(opened)) throw noRoom(stored);
    if (last) contents.add(change, opened, seenLink);
    else contents.addNew(change, opened, seenLink);
    if (!wait.handsOver) round.turn = workers.turnFor(latest(opened) as Queued, body.length);
    return round.turn?.begin(opened, change, body) ?? opened;
  }

  /** What a call that wants attempt `number` sent does to the rest of its record. */
  #wanted({ force, attempt = 1 }: Call, submit: Submit, number: number): Submit {
    const next = force && attempt === number ? waive(submit, number) : submit;
    return this.deps.owesEvents && !next.owesEvents ? { ...next, owesEvents: true } : next;
  }

  /** Counts the caller as waiting. That comes before the commit, or a worker could find it unwanted. */
  #attend(
    { pending: { call, request }, wait, admission }: Round,
    submit: Submit,
    rulesVersion: number,
  ): Interest {
    const { records, callers } = this.deps;
    if (!wait.handsOver) callers.add(submit.id, wait);
    // A body that is taken over from the record brings its limit with it.
    const takesOverBody = request.body === null || admission?.kind === "resubmit";
    return {
      deadline: wait.handsOver ? null : wait.until,
      owner: records.store.owner,
      maxSpendMicros: call.maxSpendMicros ??
        (takesOverBody ? latest(submit).maxSpendMicros : undefined),
      rulesVersion,
    };
  }

  /** The time, with a fraction that keeps submits of one millisecond in order. Throws if the queue is full. */
  #nextPlace(): number {
    if (this.deps.records.store.count("queued") >= LIMITS.queuedSubmits) {
      const message =
        `${LIMITS.queuedSubmits} submits are queued. This call sent nothing; repeat it later.`;
      throw new Refusal(retryableIn(failure("overloaded", message), FULL_RETRY_MS));
    }
    const now = this.context.runtime.now();
    return this.#lastPlace = Math.floor(this.#lastPlace) === now
      ? Math.min(this.#lastPlace + 1 / 1024, now + 1023 / 1024)
      : now;
  }
}

/** The first call that says whose a submit is, or what it belongs to, says it for good. */
function withNames(submit: Submit, call: Call): Submit {
  const { tenant = call.tenant, batch = call.batch, ids = call.ids, take = call.take } = submit;
  return { ...submit, tenant, batch, ids, take };
}
