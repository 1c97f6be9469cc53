import assert from "node:assert";
import type { Context } from "../base/context.ts";
import type { Failure } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { Semaphore } from "../base/semaphore.ts";
import type { Bytes } from "../base/text.ts";
import type { Spend } from "../spend/spend.ts";
import { OverLimit } from "../store/errors.ts";
import type { Callers } from "./callers.ts";
import type { Decide } from "../model/key_window.ts";
import { sentKey } from "../model/keys.ts";
import type { HeadStart } from "./ports.ts";
import type { SubmitRepository } from "../records/repository.ts";
import { beginSend, needsReservation, refuseToSend } from "../model/send_transitions.ts";
import type { Stats } from "../records/stats.ts";
import type { Stops } from "../rules/stops.ts";
import {
  type InDoubt,
  isHandedOver,
  isOpen,
  isSending,
  type Open,
  type Queued,
  type Sending,
  type Submit,
} from "../model/submit.ts";
import type { Client } from "../sume/client.ts";
import type { Permit } from "../sume/traffic.ts";
import { AnswerWriter } from "./answer_writer.ts";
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
  decide: Decide;
}

/** A submit whose send is under way. */
export type Begun = InDoubt & { sending: Sending };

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
      const wasBlocked = before && isOpen(before) && isHandedOver(before) &&
        before.failure?.error.code === "budget_exceeded";
      if (wasBlocked && !isOpen(after)) deps.spend.unblock(after.tenant);
    });
  }

  /** Begins the first send of a submit that is not stored yet, if there is room for its body now. */
  headStart(
    submit: Queued,
    permit: Permit,
    body: Bytes,
    then: (submit: Submit) => void,
  ): HeadStart | null {
    const counted = body.length > LIMITS.uncountedBytes ? body.length : 0;
    if (counted > 0 && !this.#memory.tryTake(counted)) return null;
    const begun = this.#begin(submit, null);
    const go = async (): Promise<void> => {
      then(await this.#finish(begun, permit, body).finally(() => this.#memory.give(counted)));
    };
    return {
      begun,
      go: () => void this.context.tasks.track("send", go()),
      giveUp: () => {
        this.deps.limiter.release(permit);
        this.#memory.give(counted);
        this.#forget(begun);
      },
    };
  }

  /** Marks a send as this process's. Follow it with `#finish` if it was stored, else `#forget`. */
  #begin(submit: Open, micros: number | null): Begun {
    const { records, spend, decide } = this.deps;
    const { now, sumeNow, credential } = decide();
    const serial = ++this.#serial;
    this.#underWay.add(serial);
    this.context.tasks.enter();
    const sumeAt = sumeNow === null ? undefined : Math.floor(sumeNow);
    const sending = { owner: records.store.owner, serial, at: now, sumeAt, credential };
    return beginSend(submit, sending, { micros, hour: spend.hourOf(now) }) as Begun;
  }

  #forget(begun: Begun | undefined): void {
    if (begun && this.#underWay.delete(begun.sending.serial)) this.context.tasks.leave();
  }

  /** Whether anyone is still waiting for this send's answer. */
  async isUnderWay({ owner, serial }: Sending): Promise<boolean> {
    const { store } = this.deps.records;
    return owner === store.owner ? this.#underWay.has(serial) : await store.isAlive(owner);
  }

  /** Sends a stored submit, if `maySend` still holds for it once its body is in memory. */
  async send(
    submit: Open,
    permit: Permit,
    maySend: (current: Submit) => current is Open,
  ): Promise<Submit> {
    const { body } = submit.request;
    assert(body, "An open submit has its body");
    const send = (): Promise<Submit> => this.#send(submit, permit, maySend);
    try {
      return await (body.size > LIMITS.uncountedBytes
        ? this.#memory.spend(body.size, send)
        : send());
    } finally {
      this.deps.limiter.release(permit);
    }
  }

  /** Makes the send that `begun`, now on disk, announces. Returns the record as it then stands. */
  async #finish(begun: Begun, permit: Permit, body: Bytes): Promise<Submit> {
    const { client, limiter, capacity, stats, records, callers } = this.deps;
    const { runtime } = this.context;
    const { key, request } = begun;
    try {
      const startedAt = runtime.now();
      const isUnwanted = !begun.doubt && !isHandedOver(begun) && callers.until(begun.id) === 0;
      let isHeldBack = isUnwanted || startedAt - begun.sending.at > STALE_MS ||
        !this.#mayLeave(begun, permit);
      // Making a connection can take seconds, so the question is asked again just before the first byte.
      const mayLeave = (): boolean => !(isHeldBack = !this.#mayLeave(begun, permit));
      const headers = { ...request.headers, "idempotency-key": sentKey(begun) };
      const answer = isHeldBack
        ? "unsent"
        : await client.call({ method: "POST", path: request.path, headers, body, mayLeave });
      if (isHeldBack) {
        limiter.release(permit);
        return await this.answers.neverLeft(begun);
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
      if (verdict.kind === "accepted") return await this.answers.accepted(begun, verdict.reply);
      // The pause goes to disk first, or a restart could find the submit free to go.
      await paused;
      return await this.answers.setBack(begun, verdict, answer);
    } finally {
      records.unstored.delete(key);
      this.#forget(begun);
    }
  }

  async #send(
    submit: Open,
    permit: Permit,
    maySend: (current: Submit) => current is Open,
  ): Promise<Submit> {
    const { records, spend } = this.deps;
    const { id, tenant, maxSpendMicros, request } = submit;
    const isAsRead = (current: Submit): current is Open =>
      current.request.body?.id === request.body?.id && current.maxSpendMicros === maxSpendMicros &&
      maySend(current);
    const refuse = (failure: Failure): Promise<Submit> =>
      records.update(
        id,
        (current) =>
          isAsRead(current) ? refuseToSend(current, failure, this.context.runtime.now()) : current,
      );
    const needsPrice = (current: Open): boolean =>
      needsReservation(current) && spend.needsPrice(tenant, maxSpendMicros);

    const body = request.body && await records.payloads.read(request.body);
    const quote = body && needsPrice(submit)
      ? await spend.quote({ ...request, body, tenant, maxSpendMicros })
      : null;
    if (quote && "failure" in quote) return await refuse(quote.failure);
    let begun: Begun | undefined;
    try {
      const stored = await records.update(id, (current, change) => {
        this.#forget(begun);
        records.store.rules.require(change);
        // A budget that was set a moment ago sends the submit round again, for its price.
        if (!isAsRead(current) || (!quote && needsPrice(current))) return current;
        assert(body, `The stored body of ${current.key} is missing`);
        return begun = this.#begin(current, quote?.micros ?? null);
      });
      // The repository may have stored a tidied copy of `begun`, which names the same send.
      const isBegun = isSending(stored) && stored.sending === begun?.sending;
      return begun && isBegun && body ? await this.#finish(begun, permit, body) : stored;
    } catch (error) {
      if (!(error instanceof OverLimit)) throw error;
      return await refuse(spend.refusalFor(error, tenant, isHandedOver(submit)));
    } finally {
      this.#forget(begun);
    }
  }

  /** Since the send was decided on, a pause may have begun, or whoever wanted it may have gone. */
  #mayLeave(begun: Begun, permit: Permit): boolean {
    const { limiter, stops, records } = this.deps;
    const latest = records.peek(begun.id) ?? begun;
    const isHalted = latest.state === "in_doubt" && latest.halt !== undefined;
    return limiter.allows(permit) && !latest.stopped && !isHalted && !stops.covers(latest);
  }
}
