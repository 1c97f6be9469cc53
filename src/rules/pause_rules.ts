import type { Runtime } from "../base/runtime.ts";
import { isHit } from "../sume/answer.ts";
import { isProviderError } from "../sume/error_codes.ts";
import { type Permit, type Scope, TRAFFIC } from "../sume/traffic.ts";
import { type Setback, spendsKey, type Verdict } from "../sume/verdict.ts";
import { backOffMs } from "../sume/waits.ts";
import { isAboutFunds, isOrdered, type Pause } from "./pause.ts";
import type { Pauses } from "./pauses.ts";

const FAILURES_FOR_OUTAGE = 3;

/** The submit that a paid send was for. */
export interface SentSubmit {
  key: string;
  /** Sume has refused this key for lack of funds before, and may repeat that whatever the balance. */
  keyWasSpent?: boolean;
}

/** What came of one call. */
export interface Outcome {
  permit: Permit;
  /** Whether any HTTP answer came. */
  answered: boolean;
  /** Null for a success that was passed on unread. */
  verdict: Verdict | null;
  submit?: SentSubmit;
}

/** Decides which answers begin a pause, and which end one. */
export class PauseRules {
  /** Keys whose sends have failed since Sume last answered properly. */
  #failing = new Set<string>();

  constructor(private readonly runtime: Runtime, private readonly pauses: Pauses) {}

  /** The pause that the outcome begins or renews, if any. */
  begunBy({ permit, answered, verdict, submit }: Outcome): Pause | null {
    const { rateLimit, paid } = TRAFFIC[permit.traffic];
    if (paid && !suggestsOutage(verdict) && this.#failing.size > 0) this.#failing.clear();
    if (!verdict || verdict.kind === "accepted") return null;

    if (verdict.pause === "account") {
      if (!paid) return null;
      if (!spendsKey(verdict.failure)) return this.#pause("account", permit, verdict, null);
      return submit?.keyWasSpent ? null : this.#pause("account", permit, verdict, 0);
    }
    if (verdict.pause) {
      const scope = verdict.pause === "own" ? rateLimit : verdict.pause;
      return this.#pause(scope, permit, verdict, verdict.waitMs);
    }
    if (!paid || !suggestsOutage(verdict)) return null;

    if (this.#failing.size < FAILURES_FOR_OUTAGE) this.#failing.add(submit?.key ?? "");
    const couldNotConnect = !answered && !verdict.doubt;
    // Calls that left before an outage began do not lengthen it.
    const isDown = this.pauses.get("outage")
      ? permit.probes.includes("outage")
      : couldNotConnect || this.#failing.size >= FAILURES_FOR_OUTAGE;
    return isDown ? this.#pause("outage", permit, verdict, null) : null;
  }

  /** The pauses that the outcome ends. */
  endedBy(outcome: Outcome): Scope[] {
    if (!outcome.answered || this.pauses.size === 0) return [];
    return this.pauses.list().filter((pause) => ends(pause, outcome)).map(({ scope }) => scope);
  }

  /** A pause for `waitMs`, or else for the usual back-off. Null if a longer one is in force. */
  #pause(scope: Scope, permit: Permit, { failure }: Setback, waitMs: number | null): Pause | null {
    const now = this.runtime.now();
    const inForce = this.pauses.get(scope);
    // A 401 and a lack of funds share a scope, but neither continues the other's pause.
    const before = inForce && spendsKey(inForce.cause) === spendsKey(failure) ? inForce : undefined;
    const failures = (before?.failures ?? 1) + (before && permit.probes.includes(scope) ? 1 : 0);
    const until = now + (waitMs ?? backOffMs(failures, this.runtime.random()));
    if (before && before.until >= until && before.failures === failures) return null;
    return {
      ...before,
      scope,
      since: before?.since ?? now,
      renewedAt: now,
      until: Math.max(until, before?.until ?? 0),
      cause: failure,
      failures,
      credential: this.pauses.credential,
    };
  }
}

function ends(pause: Pause, { permit, verdict }: Outcome): boolean {
  const { scope } = pause;
  const { paid } = TRAFFIC[permit.traffic];
  if (isOrdered(scope)) return false;
  if (scope === "outage") return paid && !suggestsOutage(verdict);
  if (permit.issuedAt < pause.until) return false;
  // A replay proves nothing about the balance.
  if (isAboutFunds(pause)) {
    return paid && verdict?.kind === "accepted" && !isHit(verdict.reply.json);
  }
  if (!permit.probes.includes(scope)) return false;
  if (!verdict || verdict.kind === "accepted") return true;
  // A send is refused for the key only after Sume has taken the API key.
  if (scope === "account") return verdict.kind === "rejected";
  return verdict.failure.status !== 429 && verdict.pause !== scope;
}

/** A refusal, being told to wait, and one provider's trouble all show that Sume itself is up. */
function suggestsOutage(verdict: Verdict | null): boolean {
  if (verdict?.kind !== "retry" && verdict?.kind !== "look_up") return false;
  return !verdict.pause && !isProviderError(verdict.failure);
}
