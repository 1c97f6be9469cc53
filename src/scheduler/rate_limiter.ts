import { Wakeup } from "../base/wakeup.ts";
import type { Context } from "../base/context.ts";
import { type Failure, failure } from "../base/errors.ts";
import { Pace } from "./pace.ts";
import { PauseRules } from "./pause_rules.ts";
import type { Pauses, Scope } from "./pauses.ts";
import { type Permit, TRAFFIC, type Traffic, type TrafficRule } from "../sume/traffic.ts";
import type { Verdict } from "../sume/verdict.ts";

/** A known reason why nothing can go before `until`. */
export interface Blocker {
  until: number;
  cause: Failure;
}

export interface Wait {
  until: number;
  /** Whether to give up as soon as a hold is known to outlast `until`. */
  impatient?: boolean;
  /** Place in line among calls of the same rank; by default, now. */
  since?: number;
  /** Ends the wait when it rings. */
  wakeup?: Wakeup;
}

interface Waiter extends Required<Wait> {
  traffic: Traffic;
  permit: Permit | null;
}

/** Background calls at once: a few at first, and one more after each success. */
const RAMP_START = 4;
const RAMP_END = 64;
/** For this long after a pause, waiting callers are ramped too. */
const RAMP_ALL_MS = 2000;
/** A probe that has not answered in this time no longer holds back a new caller. */
const STALLED_PROBE_MS = 1000;

/** One of Sume's two budgets. */
class Lane {
  pace = new Pace();
  ramp = RAMP_START;
  rampAllUntil = 0;
  background = 0;
}

/** Decides when each call may go to Sume, and learns from the answers. */
export class RateLimiter {
  #lanes = { read: new Lane(), write: new Lane() };
  #probes = new Map<Scope, { count: number; lastAt: number }>();
  #lastProbe: Traffic | null = null;
  #waiters: Waiter[] = [];
  #rules: PauseRules;
  #cancelTimer: (() => void) | null = null;

  constructor(private readonly context: Context, readonly pauses: Pauses) {
    this.#rules = new PauseRules(context.runtime, pauses);
    pauses.onChange = (scope) => {
      if (!pauses.get(scope) && scope !== "account") {
        const lane = this.#lanes[scope === "read" ? "read" : "write"];
        lane.ramp = RAMP_START;
        lane.rampAllUntil = context.runtime.now() + RAMP_ALL_MS;
      }
      this.#admit();
    };
  }

  /** A permit if the call may go now. Whoever waits with a better claim has had theirs already. */
  tryAcquire(traffic: Traffic): Permit | null {
    if (this.context.tasks.stopping) return null;
    this.#admit();
    const now = this.context.runtime.now();
    return this.#readyAt(traffic, now) <= now ? this.#issue(traffic, now) : null;
  }

  /** A permit, or null if the wait or the process ended first. */
  async acquire(traffic: Traffic, wait: Wait): Promise<Permit | null> {
    const { runtime, tasks } = this.context;
    const permit = this.tryAcquire(traffic);
    if (permit || tasks.stopping) return permit;
    const { until, impatient = false, since = runtime.now(), wakeup = new Wakeup(runtime) } = wait;
    const waiter: Waiter = { traffic, until, impatient, since, wakeup, permit: null };
    const { rank } = TRAFFIC[traffic];
    const ahead = this.#waiters.findLastIndex((other) =>
      (TRAFFIC[other.traffic].rank - rank || other.since - since) <= 0
    );
    this.#waiters.splice(ahead + 1, 0, waiter);
    this.#admit();
    await (wait.wakeup ? wakeup.wait(until) : tasks.withWakeup(() => wakeup.wait(until), wakeup));
    if (!waiter.permit) this.#waiters = this.#waiters.filter((other) => other !== waiter);
    return waiter.permit;
  }

  /** The longest known hold on this traffic, past or not. */
  blocker(traffic: Traffic): Blocker | null {
    const { budget, heldBy } = TRAFFIC[traffic] as TrafficRule;
    const spentUntil = this.#lanes[budget].pace.spentUntil;
    let longest: Blocker | null = spentUntil > 0 ? { until: spentUntil, cause: SPENT } : null;
    for (const scope of heldBy) {
      const pause = this.pauses.get(scope);
      if (!pause || (scope === "outage" && traffic === "first")) continue;
      // Sume's own words are the better reason, even where the budget's reset is later.
      const until = Math.max(pause.until, longest?.until ?? 0);
      const cause: Failure = longest && longest.cause !== SPENT && longest.until > pause.until
        ? longest.cause
        : pause.cause;
      longest = { until, cause };
    }
    return longest;
  }

  /** Whether a permit still holds: a pause may have begun since it was issued. */
  allows({ traffic }: Permit): boolean {
    const now = this.context.runtime.now();
    return this.pauses.size === 0 || TRAFFIC[traffic].heldBy.every((scope) => {
      const pause = this.pauses.get(scope);
      return !pause || scope === "outage" || (scope !== "account" && pause.until <= now);
    });
  }

  /** Hands back a permit that was not used. Harmless after `report`. */
  release(permit: Permit): void {
    if (this.#close(permit, null)) this.#admit();
  }

  /**
   * Hands back a permit with what came of it; a null verdict is an answer that was passed on
   * unread. Pauses bind at once, and the promise resolves when they are stored.
   */
  report(
    permit: Permit,
    headers: Headers | null,
    verdict: Verdict | null,
    key = "",
  ): Promise<unknown> {
    const saves = this.#rules.learn(permit, headers !== null, verdict, key);
    this.#close(permit, headers);
    const lane = this.#lanes[TRAFFIC[permit.traffic].budget];
    if (!verdict || verdict.kind === "accepted") lane.ramp = Math.min(lane.ramp + 1, RAMP_END);
    // Lifts come once the permit is closed, so that it does not count against those they let go.
    saves.push(...this.#rules.lift(permit, headers !== null, verdict));
    this.#admit();
    return Promise.all(saves);
  }

  /** An operator's lift, which also sets aside what the budget's headers said. */
  lift(scope: Scope): Promise<void> {
    if (scope === "read" || scope === "write") this.#lanes[scope].pace.forget();
    this.#admit();
    return this.pauses.lift(scope);
  }

  /** The earliest time for a call; Infinity if that takes an answer or a lift. */
  #readyAt(traffic: Traffic, now: number): number {
    const { budget, background, heldBy } = TRAFFIC[traffic];
    const lane = this.#lanes[budget];
    if (background && lane.background >= lane.ramp) return Infinity;
    let at = lane.pace.readyAt(background);
    if (now < lane.rampAllUntil && lane.pace.inFlight >= lane.ramp) {
      at = Math.max(at, lane.rampAllUntil);
    }
    for (const scope of this.pauses.size > 0 ? heldBy : []) {
      const pause = this.pauses.get(scope);
      if (!pause) continue;
      if (scope === "account") return Infinity;
      if (scope !== "outage" || traffic !== "first") at = Math.max(at, pause.until);
      const probe = this.#probes.get(scope);
      if (!probe?.count) continue;
      if (background || traffic === "resend") return Infinity;
      at = Math.max(at, probe.lastAt + STALLED_PROBE_MS);
    }
    return at;
  }

  #issue(traffic: Traffic, now: number): Permit {
    const { budget, background, heldBy } = TRAFFIC[traffic];
    const lane = this.#lanes[budget];
    const probes = heldBy.filter((scope) => this.pauses.get(scope));
    for (const scope of probes) {
      this.#probes.set(scope, { count: (this.#probes.get(scope)?.count ?? 0) + 1, lastAt: now });
    }
    if (probes.includes("outage")) this.#lastProbe = traffic;
    if (background) lane.background++;
    return { traffic, issuedAt: now, call: lane.pace.begin(background, now), probes, open: true };
  }

  #close(permit: Permit, headers: Headers | null): boolean {
    if (!permit.open) return false;
    permit.open = false;
    const { budget, background } = TRAFFIC[permit.traffic];
    const lane = this.#lanes[budget];
    lane.pace.end(permit.call, headers, this.context.runtime.now());
    if (background) lane.background--;
    for (const scope of permit.probes) this.#probes.get(scope)!.count--;
    return true;
  }

  /** Gives permits to the waiters who may go, in order, and sets a timer for the next. */
  #admit(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = null;
    if (this.#waiters.length === 0 || this.context.tasks.stopping) return;
    const now = this.context.runtime.now();
    // Issuing a permit never frees another call, so a kind of traffic is found blocked only once.
    const blocked = new Map<Traffic, number>();
    // In an outage the backlog gets every other probe, or requests that always fail would starve it.
    if (this.#lastProbe === "doubt" && this.pauses.get("outage") && !this.pauses.get("account")) {
      if (this.#waiters.some(({ traffic }) => traffic === "backlog")) blocked.set("doubt", 0);
    }
    let next = Infinity;
    this.#waiters = this.#waiters.filter((waiter) => {
      const { traffic } = waiter;
      if (!blocked.has(traffic)) {
        const at = this.#readyAt(traffic, now);
        if (at <= now) waiter.permit = this.#issue(traffic, now);
        else {
          blocked.set(traffic, this.blocker(traffic)?.until ?? 0);
          next = Math.min(next, at);
        }
      }
      const leaves = waiter.permit || (waiter.impatient && blocked.get(traffic)! > waiter.until);
      if (leaves) waiter.wakeup.wake();
      return !leaves;
    });
    if (next < Infinity) {
      this.#cancelTimer = this.context.runtime.timer(next - now, () => this.#admit());
    }
  }
}

const SPENT = failure("rate_limited", "Sume's rate budget is used up. Repeat the same call later.");
