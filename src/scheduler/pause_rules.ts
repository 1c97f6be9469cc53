import type { Runtime } from "../base/runtime.ts";
import { isHit } from "../sume/answer.ts";
import type { Pause, Pauses, Scope } from "./pauses.ts";
import { type Permit, TRAFFIC } from "../sume/traffic.ts";
import type { Setback, Verdict } from "../sume/verdict.ts";
import { backOffMs } from "../sume/waits.ts";

const FAILURES_FOR_OUTAGE = 3;

/** Which answers begin a pause, and which end one. Each method returns its writes to the store. */
export class PauseRules {
  /** Keys whose sends have failed since Sume last answered properly. */
  #failing = new Set<string>();

  constructor(private readonly runtime: Runtime, private readonly pauses: Pauses) {}

  learn(permit: Permit, answered: boolean, verdict: Verdict | null, key: string): Promise<void>[] {
    const { budget, paid } = TRAFFIC[permit.traffic];
    if (paid && !isFailure(verdict) && this.#failing.size > 0) this.#failing.clear();
    if (!verdict || verdict.kind === "accepted") return [];

    const { pause } = verdict;
    if (pause === "account") return paid ? [this.#hold("account", permit, verdict, 0)] : [];
    if (pause) {
      return [this.#hold(pause === "own" ? budget : pause, permit, verdict, verdict.waitMs)];
    }
    if (!paid || !isFailure(verdict)) return [];

    if (this.#failing.size < FAILURES_FOR_OUTAGE) this.#failing.add(key);
    const unsent = !answered && !verdict.doubt;
    // Calls that left before an outage began do not lengthen it.
    const down = this.pauses.get("outage")
      ? permit.probes.includes("outage")
      : unsent || this.#failing.size >= FAILURES_FOR_OUTAGE;
    return down ? [this.#hold("outage", permit, verdict, null)] : [];
  }

  lift(permit: Permit, answered: boolean, verdict: Verdict | null): Promise<void>[] {
    return this.pauses.list()
      .filter((pause) => answered && ends(pause, permit, verdict))
      .map(({ scope }) => this.pauses.lift(scope));
  }

  #hold(scope: Scope, permit: Permit, { failure }: Setback, waitMs: number | null): Promise<void> {
    const { runtime, pauses } = this;
    const failures = (pauses.get(scope)?.failures ?? 1) + (permit.probes.includes(scope) ? 1 : 0);
    const until = runtime.now() + (waitMs ?? backOffMs(failures, runtime.random()));
    return pauses.hold({ scope, until, failures, credential: pauses.credential, cause: failure });
  }
}

function ends({ scope, until }: Pause, permit: Permit, verdict: Verdict | null): boolean {
  const { paid } = TRAFFIC[permit.traffic];
  if (scope === "outage") return paid && !isFailure(verdict);
  if (permit.issuedAt < until) return false;
  // A replay proves nothing about the balance.
  if (scope === "account") {
    return paid && verdict?.kind === "accepted" && !isHit(verdict.reply.json);
  }
  const limited = verdict !== null && verdict.kind !== "accepted" && verdict.failure.status === 429;
  return permit.probes.includes(scope) && !limited;
}

/** Neither a refusal nor being told to wait is a failure: both show that Sume is up. */
function isFailure(verdict: Verdict | null): boolean {
  return (verdict?.kind === "retry" || verdict?.kind === "look_up") && !verdict.pause;
}
