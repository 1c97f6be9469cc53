import assert from "node:assert";
import type { Context } from "../base/context.ts";
import type { Failure } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { Semaphore } from "../base/semaphore.ts";
import type { Bytes } from "../base/text.ts";
import { withAttempt } from "../model/attempts.ts";
import type { Present } from "../model/key_window.ts";
import { latestKey } from "../model/keys.ts";
import type { Leave, MaySend, SendFacts } from "../model/may_send.ts";
import { beginSend, type Begun, refuseToSend } from "../model/send_transitions.ts";
import {
  isHandedOver,
  isOpen,
  isSending,
  latest,
  type Open,
  type Sending,
  type Submit,
} from "../model/submit.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Stats } from "../records/stats.ts";
import type { Stops } from "../rules/stops.ts";
import type { Spend } from "../spend/spend.ts";
import type { Change } from "../store/change.ts";
import { OverLimit } from "../store/errors.ts";
import type { Client } from "../sume/client.ts";
import type { Permit, Traffic } from "../sume/traffic.ts";
import { AnswerWriter } from "./answer_writer.ts";
import type { Callers } from "./callers.ts";
import type { Capacity } from "./capacity.ts";
import type { RateLimiter } from "./rate_limiter.ts";

export interface SenderDeps {
  records: SubmitRepository;
  client: Client;
  limiter: RateLimiter;
  capacity: Capacity;
  spend: Spend;
  stops: Stops;
  callers: Callers;
  stats: Stats;
  maySend: MaySend;
  present(): Present;
}

/** One chance to send, with its permit. A new submit and a stored one both go through this. */
export interface Turn {
  /** Announces the send in `change`, if `maySend` allows it. Call it in each try at the commit. */
  begin(submit: Submit, change: Change, body: Bytes, micros?: number): Submit;
  /** Must be called. Makes the send if it was committed, and resolves with the record after it. */
  finish(): Promise<Submit | null>;
}

/**
 * A send that has not left this long after it was decided on is decided again. The process may
 * have been frozen meanwhile, and a peer takes over no sooner than this.
 */
const STALE_MS = 5000;

/** Makes one send: reserves its price, stores `in_doubt`, calls Sume, and stores what came of it. */
export class Sender {
  readonly answers: AnswerWriter;
  #serial = 0;
  #underWay = new Set<number>();
  #memory = new Semaphore(LIMITS.sendingBytes);

  constructor(private readonly context: Context, private readonly deps: SenderDeps) {
    this.answers = new AnswerWriter(context, deps);
    deps.records.onChange((before, after) => {
      // Once the submit that did not fit has been withdrawn, a cheaper one behind it may fit.
      const was = before && latest(before);
      const wasBlocked = was && isOpen(was) && isHandedOver(was) &&
        was.failure?.error.code === "budget_exceeded";
      if (wasBlocked && !isOpen(latest(after))) deps.spend.liftHold(after.tenant);
    });
  }

  /** What `maySend` would say to a submit that had its permit and its price. */
  leaveFor(submit: Submit): Leave {
    return this.deps.maySend(submit, this.#facts(submit));
  }

  /** A turn, if there is a permit and room for a body of this size at this moment. */
  tryTurn(traffic: Traffic, size: number): Turn | null {
    const { limiter } = this.deps;
    const permit = limiter.tryAcquire(traffic);
    if (!permit) return null;
    if (counted(size) === 0 || this.#memory.tryTake(size)) return this.#turn(permit, counted(size));
    limiter.release(permit);
    return null;
  }

  /** Uses the permit for a stored submit, once its body and its price have been fetched. */
  async send(submit: Submit, permit: Permit): Promise<Submit> {
    const { records, spend } = this.deps;
    const { id, tenant } = submit;
    const attempt = latest(submit);
    const { request, maxSpendMicros } = attempt;
    const size = counted(request.body?.size ?? 0);
    if (size > 0) await this.#memory.take(size);
    const turn = this.#turn(permit, size);
    /** The body and the price are those of the attempt as it was read. */
    const update = (
      edit: (current: Submit, now: Open, change: Change) => Submit,
    ): Promise<Submit> =>
      records.update(id, (current, change) => {
        const now = latest(current);
        const isAsRead = isOpen(now) && !isSending(now) && current.tenant === tenant &&
          now.request.body?.id === request.body?.id && now.maxSpendMicros === maxSpendMicros;
        return isAsRead ? edit(current, now, change) : current;
      });
    const refuse = (failure: Failure): Promise<Submit> =>
      update((current, now) =>
        this.leaveFor(current).kind === "yes"
          ? withAttempt(current, refuseToSend(now, failure, this.context.runtime.now()))
          : current
      );

    let stored: Submit;
    let after: Submit | null;
    try {
      const body = request.body && await records.payloads.read(request.body);
      const leave = this.deps.maySend(submit, this.#facts(submit, { permit }));
      const quote = body && leave.kind === "no" && leave.why === "needs_price"
        ? await spend.quote({
          ...request,
          fingerprint: request.fingerprint!,
          body,
          tenant,
          maxSpendMicros,
        })
        : undefined;
      stored = quote && "failure" in quote
        ? await refuse(quote.failure)
        : await update((current, _, change) => {
          assert(body, `The stored body of ${current.key} is missing`);
          return turn.begin(current, change, body, quote?.micros);
        });
    } catch (error) {
      if (!(error instanceof OverLimit)) throw error;
      stored = await refuse(spend.refusalFor(error, tenant, isHandedOver(attempt)));
    } finally {
      after = await turn.finish();
    }
    return after ?? stored;
  }

  /** Whether anyone is still waiting for this send's answer. */
  async isUnderWay({ owner, serial }: Sending): Promise<boolean> {
    const { store } = this.deps.records;
    return owner === store.owner ? this.#underWay.has(serial) : await store.isAlive(owner);
  }

  /** `size` bytes of memory have been taken for it. */
  #turn(permit: Permit, size: number): Turn {
    const { records, limiter, spend, maySend } = this.deps;
    const serial = ++this.#serial;
    let committed: { submit: Submit; begun: Begun; body: Bytes } | undefined;
    this.#underWay.add(serial);
    this.context.tasks.enter();
    return {
      begin: (submit, change, body, micros) => {
        records.store.rules.require(change);
        const facts = this.#facts(submit, { permit, micros });
        const ticket = { serial, micros: micros ?? null, hour: spend.hourOf(facts.present.at) };
        const next = beginSend(submit, facts, ticket, maySend);
        const begun = latest(next);
        if (next !== submit && isSending(begun)) {
          change.after(() => committed = { submit: next, begun, body });
        }
        return next;
      },
      finish: async () => {
        try {
          if (!committed) return null;
          return await this.#call(committed.submit, committed.begun, permit, committed.body);
        } finally {
          limiter.release(permit);
          if (size > 0) this.#memory.give(size);
          this.#underWay.delete(serial);
          this.context.tasks.leave();
        }
      },
    };
  }

  #facts(submit: Submit, turn?: { permit: Permit; micros?: number }): SendFacts {
    const { limiter, spend, stops, callers, present } = this.deps;
    return {
      present: present(),
      hasCaller: callers.until(submit.id) > 0,
      isStopped: stops.covers(submit),
      isPaused: turn !== undefined && !limiter.allows(turn.permit),
      lacksPrice: turn !== undefined && turn.micros === undefined &&
        spend.needsPrice(submit.tenant, latest(submit).maxSpendMicros),
    };
  }

  /** Makes the send that is now on disk. Returns the record as it then stands. */
  async #call(submit: Submit, begun: Begun, permit: Permit, body: Bytes): Promise<Submit> {
    const { client, limiter, capacity, stats, records, callers, maySend } = this.deps;
    const { runtime } = this.context;
    const { id, key } = submit;
    const { path } = begun.request;
    const startedAt = runtime.now();
    const hasCaller = callers.until(id) > 0;
    let isHeldBack = startedAt - begun.sending.at > STALE_MS;
    // The commit and the connection take time, in which a pause can begin or a person can stop it.
    const mayLeave = (): boolean => {
      const current = records.peek(id) ?? submit;
      isHeldBack ||=
        maySend(current, { ...this.#facts(current, { permit }), hasCaller }).kind === "no";
      return !isHeldBack;
    };
    try {
      const headers = { ...begun.request.headers, "idempotency-key": latestKey(submit) };
      const answer = mayLeave()
        ? await client.call({ method: "POST", path, headers, body, mayLeave })
        : "unsent";
      if (isHeldBack) {
        limiter.release(permit);
        return await this.answers.neverLeft(id, begun);
      }
      const verdict = client.judge(answer);
      capacity.learn(permit, verdict);
      const about = { key, keyWasSpent: begun.keyIsSpent };
      const paused = limiter.report(
        permit,
        typeof answer === "string" ? null : answer.headers,
        verdict,
        about,
      );
      stats.sent(verdict, runtime.now() - startedAt);
      if (verdict.kind === "accepted") {
        return await this.answers.accepted(submit, begun, verdict.reply);
      }
      // The pause goes to disk first, or a restart could find the submit free to go.
      await paused;
      return await this.answers.setBack(id, begun, verdict, answer);
    } finally {
      records.unstored.delete(key);
    }
  }
}

/** A small body takes no share of the memory for sends. */
function counted(size: number): number {
  return size > LIMITS.uncountedBytes ? size : 0;
}
