import assert from "node:assert";
import type { Context } from "../base/context.ts";
import { draining, failure, Refusal, retryableIn } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { Change } from "../store/change.ts";
import { StoreUnconfirmed } from "../store/errors.ts";
import { type Admission, admit, type Claim } from "../model/admit.ts";
import type { Admitter, PendingCall } from "./admitter.ts";
import type { Call, Snapshot, Wait } from "../model/call.ts";
import type { Callers } from "../send/callers.ts";
import type { ContentIndex } from "../records/content_index.ts";
import { bytesOf, draftOfBytes } from "../model/draft.ts";
import { advanceJob } from "../model/job_transitions.ts";
import type { Decide } from "../model/key_window.ts";
import type { Location } from "./locator.ts";
import type { Dispatcher, HeadStart } from "../send/ports.ts";
import { hasRoom, noRoom, putFor } from "../model/record_size.ts";
import type { SubmitRepository } from "../records/repository.ts";
import { isHandedOver, isOpen, type Submit } from "../model/submit.ts";
import { extend, type Interest, open, unpark } from "../model/transitions.ts";

export interface IntakeDeps {
  records: SubmitRepository;
  contents: ContentIndex;
  admitter: Admitter;
  callers: Callers;
  dispatcher: Dispatcher;
  decide: Decide;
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
  admission?: Admission;
  headStart?: HeadStart | null;
  /** Set once a commit has been made to depend on the location's `seenLink`. */
  hasCheckedLink?: boolean;
}

const FULL_RETRY_MS = 30_000;
/** A wrong guess that a key is new spoils a whole group commit, so the next keys are read first. */
const CAUTIOUS_READS = 200;

/** Commits what a call does to its record, and sets the record going. */
export class Intake {
  #lastPlace = 0;
  #cautiousReads = 0;
  /** The calls that are creating a record, so that equal ones wait for it and do not race it. */
  #creating = new Map<string, Promise<unknown>>();

  constructor(private readonly context: Context, private readonly deps: IntakeDeps) {}

  async take(call: Call, wait: Wait): Promise<Taken> {
    const { records, admitter, decide } = this.deps;
    if (this.context.tasks.stopping) throw draining();
    const pending = await admitter.prepare(call, wait);
    const { claim } = pending;

    const fresh = call.key === null ? undefined : records.unstored.get(call.key);
    if (fresh && admit(fresh.submit, claim, decide()).kind === "join") {
      admitter.checkTenant(call, fresh.submit);
      return { ...fresh, kind: "join", claim, wait };
    }

    let taken = this.#isLikelyNew(pending) ? await this.#createUnread(pending, wait) : null;
    while (!taken) {
      const round = { pending, wait, location: await admitter.locate(pending, wait) };
      const { id, needsKeys } = round.location;
      if (id === null) {
        taken = await this.#create(round);
        if (this.#cautiousReads > 0) this.#cautiousReads--;
      } else if (!needsKeys || await records.addKeys(id, pending.keys)) {
        taken = await this.#repeat(round, id);
      }
    }
    return taken;
  }

  /** Most keys are new, and then the commit's own check can take the place of a read. */
  #isLikelyNew({ call, request, keys }: PendingCall): boolean {
    // A large body is worth a read first: it would be written before the check could fail.
    return this.#cautiousReads === 0 && call.attempt === undefined &&
      this.deps.admitter.isKnownByKeys(call) &&
      (request.body?.length ?? 0) <= LIMITS.smallBodyBytes && !this.deps.records.remembers(keys[0]);
  }

  async #createUnread(pending: PendingCall, wait: Wait): Promise<Taken | null> {
    const taken = await this.#create({ pending, wait, location: { id: null } }).catch(
      async (error) => {
        // The record may be this call's own, so no later refusal may say that it sent nothing.
        if (error instanceof StoreUnconfirmed) throw error;
        // What stops a new submit, such as a full disk, need not stop a replay.
        const found = await this.deps.admitter.locate(pending).catch(() => null);
        if (!found?.id) throw error;
        return null;
      },
    );
    if (!taken) this.#cautiousReads = CAUTIOUS_READS;
    return taken;
  }

  /** Returns null if another call has made the record first. */
  async #create(round: Round): Promise<Taken | null> {
    const { call, keys, request } = round.pending;
    const name = call.byContent ? `${request.fingerprint} ${call.tenant}` : keys[keys.length - 1];
    const rival = this.#creating.get(name);
    if (rival) return await rival.then(() => null, () => null);
    const creating = this.#commitNew(round);
    this.#creating.set(name, creating);
    try {
      return await creating;
    } finally {
      this.#creating.delete(name);
    }
  }

  async #commitNew(round: Round): Promise<Taken | null> {
    const { records, admitter } = this.deps;
    const { pending } = round;
    const id = records.newId();
    let taken: Taken | null = null;
    try {
      const change = new Change();
      records.store.rules.require(change);
      await admitter.enforce(pending, null, round.admission = admitter.admit(pending, null));
      const submit = await this.#open(round, id, pending.call.attempt ?? 1, null, change);
      const keys = pending.keys.length > 0 ? pending.keys : [submit.key];
      if (await records.create(submit, keys, change)) taken = this.#setGoing(round, submit, "open");
      return taken;
    } finally {
      if (!taken) this.#undo(round, id);
    }
  }

  /** Returns null if the call is to be located and judged afresh. */
  async #repeat(round: Round, id: string): Promise<Taken | null> {
    const { records, admitter } = this.deps;
    let taken: Taken | null = null;
    try {
      const submit = await records.update(id, (live, change) => this.#edit(round, live, change));
      const { admission } = round;
      if (admission && await admitter.enforce(round.pending, submit, admission)) {
        taken = this.#setGoing(round, submit, admission.kind);
      }
      return taken;
    } finally {
      if (!taken) this.#undo(round, id);
    }
  }

  /** Runs again whenever the record turns out to have moved. */
  async #edit(round: Round, stored: Submit, change: Change): Promise<Submit> {
    const { admitter } = this.deps;
    const { pending } = round;
    this.#undo(round, stored.id);
    // That commit failed, perhaps because an equal call under another key came first.
    if (round.hasCheckedLink) {
      round.admission = undefined;
      return stored;
    }
    this.deps.records.store.rules.require(change);
    const live = await admitter.prepareRecord(pending, stored);
    const admission = round.admission = admitter.admit(pending, live);
    // A bulk withdrawal that has just ended it is stored first, with its event and its counts.
    if (live.state !== stored.state) {
      round.admission = undefined;
      return live;
    }
    const now = this.context.runtime.now();
    switch (admission.kind) {
      case "join":
        return isOpen(live) ? extend(live, this.#attend(round, live.id, live), now) : live;
      case "unpark":
        return live.state === "parked"
          ? unpark(live, this.#attend(round, live.id, live), now)
          : live;
      case "resubmit": {
        const interest = this.#attend(round, live.id, live);
        this.deps.contents.add(change, live, round.location.seenLink);
        return open(live, { ...live, ...interest, placeInLine: this.#placeInLine() });
      }
      case "open":
        return await this.#open(round, live.id, admission.attempt, live, change);
      default:
        return live;
    }
  }

  async #open(
    round: Round,
    id: string,
    number: number,
    live: Submit | null,
    change: Change,
  ): Promise<Submit> {
    const { records, contents, dispatcher } = this.deps;
    const { call, request, reported } = round.pending;
    const placeInLine = this.#placeInLine();
    const body = await bytesOf(request, live, records.payloads);
    // A body left to the record is the one that it holds now, which may have changed since the draft.
    const current = request.body === null
      ? draftOfBytes(request.path, request.headers, body)
      : request;
    const before = live && reported?.status
      ? advanceJob(live, { id: reported.id, status: reported.status }, Math.floor(placeInLine))
      : live;
    const key = live?.key ?? call.key ?? round.location.newKey;
    assert(key, "A call has a key, unless it is matched by content and so is given one");
    const queued = open(before, {
      ...this.#attend(round, id, live),
      id,
      key,
      tenant: call.tenant,
      batch: call.batch,
      ids: call.ids,
      take: call.take,
      attempt: number,
      request: { ...current, body: null },
      placeInLine,
    });
    queued.request.body = await putFor(queued, records.payloads, change, body);
    if (live && !hasRoom(queued)) throw noRoom(live);
    const { seenLink } = round.location;
    if (seenLink) change.expect(seenLink.key, seenLink.versionstamp);
    round.hasCheckedLink = seenLink !== undefined;
    if (live) contents.add(change, queued, seenLink);
    else contents.addNew(change, queued, seenLink);
    // A crash would turn a send that was begun for a caller who has hung up into a resend.
    const isAwaited = !isHandedOver(queued) && !round.wait.signal?.aborted;
    round.headStart = isAwaited ? dispatcher.headStart(queued, body) : null;
    return round.headStart?.begun ?? queued;
  }

  /** Counts the caller as waiting. That comes before the commit, or a worker could find it unwanted. */
  #attend(
    { pending: { call, request, stopsSeen }, wait, admission }: Round,
    id: string,
    live: Submit | null,
  ): Interest {
    const { records, callers, owesEvents } = this.deps;
    if (!wait.handsOver) callers.add(id, wait);
    // A body that is taken over from the record brings its limit with it.
    const takesOverBody = request.body === null || admission?.kind === "resubmit";
    return {
      deadline: wait.handsOver ? null : wait.until,
      owner: records.store.owner,
      owesEvents,
      maxSpendMicros: call.maxSpendMicros ?? (takesOverBody ? live?.maxSpendMicros : undefined),
      exemptFrom: stopsSeen?.ids,
    };
  }

  /** Takes back what a try did in memory, since its commit was not made. */
  #undo(round: Round, id: string): void {
    round.headStart?.giveUp();
    round.headStart = null;
    this.deps.callers.remove(id, round.wait);
  }

  #setGoing({ pending, wait, headStart }: Round, submit: Submit, kind: Admission["kind"]): Taken {
    // The backlog finds by itself what is handed over and queued.
    const needsWorker = submit.state === "in_doubt" ||
      (submit.state === "queued" && !wait.handsOver);
    if (headStart) headStart.go();
    else if (needsWorker) this.deps.dispatcher.workOn(submit.id);
    return { submit, kind, claim: pending.claim, wait };
  }

  /** The time, with a fraction that keeps submits of one millisecond in order. Throws if the line is full. */
  #placeInLine(): number {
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
