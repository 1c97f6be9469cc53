// Calls the pure model as intake, the workers and the observer do, with no store and no network.
// It decides nothing itself. Each method takes a world and returns the record that is stored next.
import { admit, refusalFor } from "../../src/model/admit.ts";
import { withAttempt } from "../../src/model/attempts.ts";
import { isUnfound } from "../../src/model/charge.ts";
import { chargeFor, chargesOf } from "../../src/model/charges.ts";
import { brokenInvariant } from "../../src/model/invariants.ts";
import { whyLapsed } from "../../src/model/lapse.ts";
import { match } from "../../src/model/match.ts";
import { maySend } from "../../src/model/may_send.ts";
import { observe, type Source } from "../../src/model/observe.ts";
import { beginSend, type Begun, setBack } from "../../src/model/send_transitions.ts";
import {
  attemptOf,
  isDoubted,
  isOpen,
  isSending,
  latest,
  type Parked,
  type Submit,
} from "../../src/model/submit.ts";
import * as moves from "../../src/model/transitions.ts";
import type { Setback } from "../../src/sume/verdict.ts";
import { canonical } from "./canonical.ts";
import { type Job, KEY_WINDOW_MS, shown, type World } from "./world.ts";

export interface Call {
  attempt: number;
  body: string;
  force: boolean;
  reopen: boolean;
  handsOver: boolean;
}

const BLANK: Submit = { id: "id", key: "order", attempts: [], history: [], createdAt: 0 };
const WAIT_MS = 45_000;

export class Driver {
  /** The moves and the park reasons that commits have shown. */
  readonly moves = new Set<string>();
  readonly parkReasons = new Set<string>();
  /** The invariants that commits have broken. The walk empties it after each event. */
  readonly broken: string[] = [];
  readonly canonical = canonical;

  constructor(private readonly decide = maySend) {}

  /** The little that the events and the oracle may read of a record. */
  view(record: Submit | null) {
    const attempt = record && latest(record);
    return {
      number: attempt?.number ?? 0,
      state: attempt?.state,
      body: attempt?.request.body?.id,
      isSending: !!attempt && isSending(attempt),
      found: record ? chargesOf(record).flatMap(({ job }) => job?.id ?? []) : [],
      /** An attempt's number for each of its charges that has no job yet. */
      unfound: (record?.attempts ?? []).flatMap(({ number, charges }) =>
        charges.filter(isUnfound).map(() => number)
      ),
    };
  }

  /** `isTaken` says that the call now wants an open attempt, and was not refused or only answered. */
  call(world: World, call: Call, hasAsked = false): { record: Submit | null; isTaken: boolean } {
    const { record: stored, now } = world;
    const record = stored && this.#recognised(stored, call.body);
    const claim = { ...call, fingerprint: call.body, hasAsked };
    const admission = admit(record, claim, presentIn(world));
    if (admission.kind === "ask") {
      const asked = world.jobs.filter((job) => admission.jobs.some(({ id }) => id === job.id));
      return this.call({ ...world, record: this.read({ ...world, record }, asked) }, call, true);
    }

    const last = record && latest(record);
    const number = admission.kind === "open" ? admission.attempt : last!.number;
    const wanted = (submit: Submit) =>
      call.force && call.attempt === number ? moves.waive(submit, number) : submit;
    const deadline = call.handsOver ? null : now + WAIT_MS;
    const interest = { deadline, owner: "me", rulesVersion: 0 };
    let next;
    if (admission.kind === "join" && isOpen(last!)) {
      next = wanted(withAttempt(record!, moves.extend(last, interest, now)));
    } else if (admission.kind === "unpark") {
      next = withAttempt(wanted(record!), moves.unpark(last as Parked, interest, now));
    } else if (admission.kind === "open" || admission.kind === "resubmit") {
      const request = admission.kind === "open" ? requestOf(call.body) : last!.request;
      next = moves.open(wanted(record ?? BLANK), { ...interest, number, request, place: now });
    }
    return { record: this.#commit(stored, next ?? record), isTaken: next !== undefined };
  }

  /** The last caller has hung up, or its wait has run out. */
  leave({ record, now }: World, hangsUp: boolean) {
    const attempt = latest(record!);
    if (attempt.state === "in_doubt" && hangsUp) {
      return this.#commit(record, withAttempt(record!, moves.hangUp(attempt, ["me"])));
    }
    if (attempt.state !== "queued") return record;
    const left = moves.withoutWaiters(attempt, ["me"]);
    const held = whyLapsed(left, now, null);
    return this.#commit(
      record,
      withAttempt(record!, held ? moves.withdraw(left, now, held) : left),
    );
  }

  begin(world: World) {
    const ticket = { serial: 1, micros: 400_000, hour: "hour" };
    return this.#commit(
      world.record,
      beginSend(world.record!, factsIn(world), ticket, this.decide),
    );
  }

  receipt({ record, now }: World, job: Job, hit: boolean) {
    const begun = latest(record!) as Begun;
    const { id, status } = shown(job);
    const send = { at: begun.sending.at, outcome: "accepted" } as const;
    const receipt = { kind: "receipt", job: { id, status }, begun, send, body: null, hit } as const;
    return this.#commit(record, observe(record!, receipt, now).submit);
  }

  setBack({ record, now }: World, setback: Setback) {
    const facts = { now, backOffMs: 0, sumeIsUp: true, othersPassed: false, send: {} };
    const next = setBack(record!, latest(record!) as Begun, setback, facts);
    return this.#commit(record, withAttempt(record!, next));
  }

  /** Sending is over, and the look-up before parking has brought nothing. */
  park(world: World) {
    const { record, now } = world;
    const [attempt, leave] = [latest(record!), this.decide(record!, factsIn(world))];
    if (attempt.state !== "in_doubt" || attempt.sending || !("reason" in leave)) return record;
    const parked = moves.park(
      { ...attempt, doubt: attempt.doubt! },
      leave.reason,
      "unreadable",
      now,
    );
    return this.#commit(record, withAttempt(record!, parked));
  }

  read({ record, now }: World, jobs: Job[]) {
    for (const job of jobs) {
      record = this.#commit(
        record,
        observe(record!, { kind: "read", job: shown(job) }, now).submit,
      );
    }
    return record;
  }

  lookUp(world: World, source: Source = "look_up") {
    const { found, unfound } = this.view(world.record);
    const jobs = world.jobs.filter((job) =>
      unfound.includes(job.attempt) && !found.includes(job.id)
    );
    return this.#scan(world, jobs, source, false).record;
  }

  reconcile(world: World) {
    return this.#scan(world, world.jobs.toReversed(), "reconcile", true).record;
  }

  catchUp(world: World, missed: Job[]) {
    const settled = missed.length > 0 ? this.lookUp(world, "restore") : world.record;
    const { record, unknown } = this.#scan(
      { ...world, record: settled },
      missed.toReversed(),
      "restore",
      false,
    );
    return this.#scan({ ...world, record }, unknown, "restore", true).record;
  }

  withdraw({ record, now }: World) {
    return this.#commit(record, moves.stopSending(record!, now));
  }

  abandon({ record, now }: World) {
    return this.#commit(
      record,
      withAttempt(record!, moves.abandon(latest(record!) as Parked, now)),
    );
  }

  resend(world: World) {
    const { record } = world;
    const resent = moves.resend(record!, latest(record!) as Parked, 0, presentIn(world));
    const isRefused = refusalFor(resent, latest(resent).number, { hasAsked: true });
    return isRefused ? record : this.#commit(record, resent);
  }

  name(world: World, job: Job) {
    return this.#scan(world, [job], "operator", true).record;
  }

  #scan(world: World, jobs: Job[], source: Source, adopt: boolean) {
    let { record } = world;
    const unknown = [];
    for (const job of jobs) {
      const submit = record ?? BLANK;
      const input = world.rewrites ? `${job.body}, rewritten` : job.body;
      const isKnown = source === "operator" || chargeFor(submit, job.id);
      const { submit: next, finding } = observe(submit, {
        kind: "found",
        job: shown(job),
        source,
        number: job.attempt,
        hour: "hour",
        whose: isKnown ? "ours" : whose(submit, job.attempt, input),
        hasSentKey: true,
        leftKeyFree: false,
        adoptAs: adopt ? { ...requestOf(input), fingerprint: null } : undefined,
      }, world.now);
      if (finding === "unknown") unknown.push(job);
      if (next !== submit) record = this.#commit(record, next);
    }
    return { record, unknown };
  }

  /** The first call that fits an adopted job gives it its request. */
  #recognised(record: Submit, body: string) {
    const attempt = latest(record);
    if (attempt.request.fingerprint !== null) return record;
    const job = { input: valueOf(attempt.request.body?.id) };
    if (match({ path: "", value: valueOf(body) }, job, "key") !== "ours") return record;
    return withAttempt(record, { ...attempt, request: { ...requestOf(body), body: null } });
  }

  #commit(before: Submit | null, after: Submit | null) {
    if (!after || after === before) return after;
    const broken = brokenInvariant(before, after);
    if (broken) this.broken.push(broken);
    for (const attempt of after.attempts) {
      const was = before && attemptOf(before, attempt.number)?.state;
      if (was && was !== attempt.state) this.moves.add(`${was} > ${attempt.state}`);
      if (attempt.state === "parked") this.parkReasons.add(attempt.reason);
    }
    return after;
  }
}

/** A body is only a prompt, and a stored body is named after it. */
function requestOf(body: string) {
  return { path: "/v1/x", fingerprint: body, headers: {}, body: { id: body, size: 1 } };
}

function valueOf(prompt?: string) {
  return prompt === undefined ? undefined : { prompt };
}

function whose(submit: Submit, number: number, input: string) {
  const attempt = attemptOf(submit, number);
  if (!attempt) return "unsure";
  const { request, charges, edited, conflictUnder } = attempt;
  if (!request.body && (edited || charges.every(({ job }) => job))) return "unsure";
  const tie = conflictUnder && !isDoubted(attempt) ? "conflict" : "key";
  return match({ ...request, value: valueOf(request.body?.id) }, { input: valueOf(input) }, tie);
}

function presentIn({ now, credential }: World) {
  const clocks = { at: now, latest: now, monotonic: now, sumeAt: now, hasHeardSume: true };
  return { ...clocks, owner: "me", credential, keyWindowMs: KEY_WINDOW_MS };
}

function factsIn(world: World) {
  const { hasCaller } = world;
  return {
    present: presentIn(world),
    hasCaller,
    isStopped: false,
    isPaused: false,
    lacksPrice: false,
  };
}
