import type { Context } from "../base/context.ts";
import { failure } from "../base/errors.ts";
import type { ReplyHeaders } from "../base/http.ts";
import { Wakeup } from "../base/wakeup.ts";
import {
  type Hold,
  type Limiter,
  type OrderedScope,
  type Permit,
  type Scope,
  TRAFFIC,
  type Traffic,
  type Wait,
} from "../sume/traffic.ts";
import type { Verdict } from "../sume/verdict.ts";
import { Pace } from "./pace.ts";
import {
  afterBalanceRead,
  balanceCanEnd,
  holdOf,
  isAboutFunds,
  isOrdered,
  ORDERED_CAUSES,
} from "../rules/pause.ts";
import { type Outcome, PauseRules, type SentSubmit } from "../rules/pause_rules.ts";
import type { Pauses } from "../rules/pauses.ts";
import { Probes } from "./probes.ts";
import { Ramp } from "./ramp.ts";
import { PermitQueue, type Waiter } from "./permit_queue.ts";

/** After this many other paid sends in a row, a backlog that is waiting goes first. */
export const SENDS_BEFORE_BACKLOG = 9;

const USED_UP = failure(
  "rate_limited",
  "Sume's rate limit is used up. Repeat the same call later.",
);

/**
 * Decides when each call may go to Sume, and learns from the answers. A call goes once three things
 * allow it: the pauses (`Probes`), Sume's rate limit (`Pace`) and the number under way (`Ramp`).
 * Every change to a pause goes through here, so that whoever waits is looked at again.
 */
export class RateLimiter implements Limiter {
  /** Woken when the balance is worth reading. Whoever reads it answers with `reportBalance`. */
  readonly balanceWanted: Wakeup;
  #balanceAskedAt = 0;
  #paces = { read: new Pace(), write: new Pace() };
  #ramps = { read: new Ramp(), write: new Ramp() };
  #waiting = new PermitQueue();
  #probes: Probes;
  #rules: PauseRules;
  #cancelTimer: (() => void) | null = null;
  #lastAcceptedAt = -Infinity;
  #sendsAheadOfBacklog = 0;
  #awaitedSends = 0;
  #liftListeners: ((scope: Scope) => void)[] = [];

  constructor(private readonly context: Context, readonly pauses: Pauses) {
    this.balanceWanted = new Wakeup(context.runtime);
    this.#probes = new Probes(pauses);
    this.#rules = new PauseRules(context.runtime, pauses);
  }

  /** How many paid sends are under way for waiting callers. */
  get awaitedSends(): number {
    return this.#awaitedSends;
  }

  /** Takes up the stored pauses, and on a shared store follows those of the other sidecars. */
  start(): void {
    this.pauses.follow((scope) => {
      if (!this.pauses.get(scope)) this.#restartRamp(scope);
      if (scope === "account") this.balanceWanted.wake();
      this.#admit();
    });
  }

  /** A permit if the call may go now. Whoever waits with a better claim has had theirs already. */
  tryAcquire(traffic: Traffic): Permit | null {
    if (this.context.tasks.stopping) return null;
    this.#admit();
    return this.#waitMs(traffic) <= 0 ? this.#issue(traffic) : null;
  }

  async acquire(traffic: Traffic, wait: Wait): Promise<Permit | null> {
    const { runtime, tasks } = this.context;
    const permit = this.tryAcquire(traffic);
    if (permit || tasks.stopping) return permit;
    const { until, impatient = false, since = runtime.now(), wakeup = new Wakeup(runtime) } = wait;
    const waiter: Waiter = { traffic, until, impatient, since, wakeup, permit: null };
    this.#waiting.add(waiter);
    if (this.#awaitsBalance(traffic, since)) this.balanceWanted.wake();
    this.#admit();
    await (wait.wakeup ? wakeup.wait(until) : tasks.withWakeup(() => wakeup.wait(until), wakeup));
    if (!waiter.permit) this.#waiting.remove(waiter);
    return waiter.permit;
  }

  /**
   * The longest known wait for this traffic. Its time may have passed, while a probe is out.
   * `since` is when the call began to wait.
   */
  whyNot(traffic: Traffic, since = -Infinity): Hold | null {
    const { runtime } = this.context;
    const now = runtime.now();
    let longest: Hold | null = null;
    for (const pause of this.#probes.pausesFor(traffic)) {
      const hold = holdOf(pause, traffic, now);
      if (hold && pause.scope === "account" && this.#awaitsBalance(traffic, since)) {
        hold.until = now;
      }
      if (hold && hold.until > (longest?.until ?? 0)) longest = hold;
    }
    const usedUpForMs = this.#paces[TRAFFIC[traffic].rateLimit].usedUpForMs(runtime.monotonic());
    if (usedUpForMs === 0) return longest;
    // Sume's own words are the better reason, even where the rate limit's reset is later.
    const until = Math.max(now + Math.ceil(usedUpForMs), longest?.until ?? 0);
    return { cause: USED_UP, reason: "capacity", ...longest, until };
  }

  /** Whether a permit is still good: a pause may have begun since it was issued. */
  allows(permit: Permit): boolean {
    const now = this.context.runtime.now();
    return this.#probes.pausesFor(permit.traffic).every((pause) => {
      if (isOrdered(pause.scope)) return false;
      if (isAboutFunds(pause)) return permit.probes.includes("account");
      return pause.scope === "outage" || pause.until <= now;
    });
  }

  release(permit: Permit): void {
    if (!permit.open) return;
    this.#paces[TRAFFIC[permit.traffic].rateLimit].cancel(permit.call);
    this.#close(permit);
    this.#admit();
  }

  /** Pauses bind at once. The promise resolves when they are stored, or have failed to be for now. */
  report(
    permit: Permit,
    headers: ReplyHeaders | null,
    verdict: Verdict | null,
    submit?: SentSubmit,
  ): Promise<unknown> {
    const { runtime } = this.context;
    const { rateLimit, paid } = TRAFFIC[permit.traffic];
    this.#close(permit);
    if (headers) this.#paces[rateLimit].learn(permit.call, headers, runtime.monotonic());
    if (!verdict || verdict.kind === "accepted") {
      this.#ramps[rateLimit].succeeded(runtime.now() - permit.issuedAt);
      if (paid) this.#lastAcceptedAt = runtime.now();
    }
    const writes = this.#updatePauses({ permit, answered: headers !== null, verdict, submit });
    this.#admit();
    return Promise.allSettled(writes);
  }

  /** Takes the balance that was asked for at `askedAt`, or null if it could not be read. */
  async reportBalance(balanceMicros: number | null, askedAt: number): Promise<void> {
    this.#balanceAskedAt = askedAt;
    const pause = this.pauses.get("account");
    if (!balanceCanEnd(pause)) return;
    const next = afterBalanceRead(pause, balanceMicros);
    const written = next === pause || (next ? this.pauses.set(next) : this.#endPause("account"));
    this.#admit();
    const newest = this.#waiting.of("first").at(-1);
    if (newest && this.#awaitsBalance("first", newest.since)) this.balanceWanted.wake();
    await written;
  }

  /** Whether Sume has accepted a paid send since `time`. */
  othersPassedSince(time: number): boolean {
    return this.#lastAcceptedAt > time;
  }

  /** Begins a pause that lasts until `lift` is called. Resolves once it is stored. */
  pause(scope: OrderedScope, cause = ORDERED_CAUSES[scope]): Promise<void> {
    const now = this.context.runtime.now();
    const written = this.pauses.set({
      scope,
      since: this.pauses.get(scope)?.since ?? now,
      renewedAt: now,
      until: now,
      cause,
      failures: 1,
      credential: this.pauses.credential,
    });
    this.#admit();
    return written;
  }

  /** Ends a pause without a probe, and sets aside what its rate limit's headers said. */
  async lift(scope: Scope): Promise<void> {
    // Another sidecar may have begun the pause a moment ago.
    if (this.pauses.store.shared) await this.pauses.store.rules.refresh();
    if (scope === "read" || scope === "write") this.#paces[scope].forget();
    for (const listener of this.#liftListeners) listener(scope);
    const written = this.#endPause(scope);
    this.#admit();
    await written;
  }

  /** Calls `listener` at each `lift`, so that whatever else was learned can be set aside too. */
  onLift(listener: (scope: Scope) => void): void {
    this.#liftListeners.push(listener);
  }

  /** Returns the writes to the store that it began. */
  #updatePauses(outcome: Outcome): Promise<void>[] {
    const begun = this.#rules.begunBy(outcome);
    const writes = begun ? [this.pauses.set(begun)] : [];
    if (begun?.scope === "account") this.balanceWanted.wake();
    for (const scope of this.#rules.endedBy(outcome)) writes.push(this.#endPause(scope));
    return writes;
  }

  #endPause(scope: Scope): Promise<void> {
    if (this.pauses.get(scope)) this.#restartRamp(scope);
    return this.pauses.lift(scope);
  }

  /** There may just have been a top-up, so only a reading made after a caller came turns it away. */
  #awaitsBalance(traffic: Traffic, since: number): boolean {
    const pause = this.pauses.get("account");
    return traffic === "first" && pause?.cause.status === 402 && !pause.balanceUnreadable &&
      this.#balanceAskedAt <= since && Math.floor(since) <= this.context.runtime.now();
  }

  #restartRamp(ended: Scope): void {
    this.#ramps[ended === "read" ? "read" : "write"].restart(this.context.runtime.monotonic());
  }

  /** How long a call must wait; Infinity if that takes an answer or a lift. */
  #waitMs(traffic: Traffic): number {
    const { runtime } = this.context;
    const { rateLimit, background } = TRAFFIC[traffic];
    const isPaced = background && !(traffic === "backlog" && this.#isBacklogOverdue());
    const monotonic = runtime.monotonic();
    return Math.max(
      this.#probes.waitMs(traffic, runtime.now()),
      this.#paces[rateLimit].waitMs(isPaced, monotonic),
      this.#ramps[rateLimit].waitMs(background, monotonic),
    );
  }

  #issue(traffic: Traffic): Permit {
    const { runtime } = this.context;
    const { rateLimit, background, paid } = TRAFFIC[traffic];
    const monotonic = runtime.monotonic();
    const permit: Permit = {
      traffic,
      issuedAt: runtime.now(),
      call: this.#paces[rateLimit].begin(background, monotonic),
      probes: this.#probes.pausesFor(traffic).map(({ scope }) => scope),
      open: true,
    };
    this.#ramps[rateLimit].begin(background, monotonic);
    this.#probes.begin(permit);
    if (paid && !background) this.#awaitedSends++;
    if (traffic === "backlog") this.#sendsAheadOfBacklog = 0;
    else if (paid && this.#waiting.has("backlog")) this.#sendsAheadOfBacklog++;
    return permit;
  }

  #close(permit: Permit): void {
    if (!permit.open) return;
    permit.open = false;
    const { rateLimit, background, paid } = TRAFFIC[permit.traffic];
    this.#ramps[rateLimit].end(background);
    if (paid && !background) this.#awaitedSends--;
    this.#probes.end(permit);
  }

  /** Gives permits to the waiters who may go, and looks again when the next one may. */
  #admit(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = null;
    if (this.#waiting.isEmpty || this.context.tasks.stopping) return;
    for (let waiter; (waiter = this.#nextToGo());) {
      waiter.permit = this.#issue(waiter.traffic);
      this.#dismiss(waiter);
    }
    this.#turnAwayTheImpatient();
    const waitMs = Math.min(...this.#waiting.heads().map(({ traffic }) => this.#waitMs(traffic)));
    if (waitMs < Infinity) {
      this.#cancelTimer = this.context.runtime.timer(Math.ceil(waitMs), () => this.#admit());
    }
  }

  /** The waiter with the best claim among those who may go now. */
  #nextToGo(): Waiter | undefined {
    const ready = this.#waiting.heads().filter(({ traffic }) => this.#waitMs(traffic) <= 0);
    const backlog = ready.find(({ traffic }) => traffic === "backlog");
    // In an outage the backlog gets every other probe, or requests that always fail would starve it.
    const isBacklogsProbe = ready[0]?.traffic === "doubt" &&
      this.#probes.lastOfOutage === "doubt" && this.pauses.get("outage") !== undefined;
    return backlog && (isBacklogsProbe || this.#isBacklogOverdue()) ? backlog : ready[0];
  }

  #isBacklogOverdue(): boolean {
    return this.#sendsAheadOfBacklog >= SENDS_BEFORE_BACKLOG;
  }

  /** Ends the waits that a hold is known to outlast. */
  #turnAwayTheImpatient(): void {
    for (const { traffic } of this.#waiting.heads()) {
      const hold = this.whyNot(traffic);
      if (!hold) continue;
      const hopeless = this.#waiting.of(traffic)
        .filter(({ impatient, until }) => impatient && hold.until > until)
        .filter(({ since, until }) => (this.whyNot(traffic, since)?.until ?? 0) > until);
      for (const waiter of hopeless) this.#dismiss(waiter);
    }
  }

  #dismiss(waiter: Waiter): void {
    this.#waiting.remove(waiter);
    waiter.wakeup.wake();
  }
}
