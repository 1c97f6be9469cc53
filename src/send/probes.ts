import { type Permit, type Scope, TRAFFIC, type Traffic } from "../sume/traffic.ts";
import { exempts, isAboutFunds, type Pause, probeAt } from "../rules/pause.ts";
import type { Pauses } from "../rules/pauses.ts";

/** A probe that has not answered in this time no longer keeps a new caller waiting. */
const STALLED_PROBE_MS = 1000;

/** Lets calls through the pauses one at a time, as probes, once their waits are over. */
export class Probes {
  /** The kind of call that last probed an outage. */
  lastOfOutage: Traffic | null = null;
  #underWay = new Set<Permit>();

  constructor(private readonly pauses: Pauses) {}

  /** The pauses in force that a call of this kind would have to probe. */
  pausesFor(traffic: Traffic): Pause[] {
    if (this.pauses.size === 0) return [];
    return TRAFFIC[traffic].pausedBy
      .map((scope) => this.pauses.get(scope))
      .filter((pause): pause is Pause => pause !== undefined && !exempts(pause, traffic));
  }

  /** How long the pauses keep a call of this kind waiting; Infinity if that takes an answer. */
  waitMs(traffic: Traffic, now: number): number {
    let readyAt = now;
    for (const pause of this.pausesFor(traffic)) {
      readyAt = Math.max(readyAt, probeAt(pause, traffic), this.#turnAt(pause, traffic, now));
    }
    return readyAt - now;
  }

  begin(permit: Permit): void {
    if (permit.probes.length > 0) this.#underWay.add(permit);
    if (permit.probes.includes("outage")) this.lastOfOutage = permit.traffic;
  }

  end(permit: Permit): void {
    this.#underWay.delete(permit);
  }

  /** When the probes that are under way let another go. */
  #turnAt(pause: Pause, traffic: Traffic, now: number): number {
    const last = this.#lastProbe(pause.scope);
    if (!last) return now;
    // A second try at an empty balance would spend a second key.
    if (TRAFFIC[traffic].background || traffic === "resend" || isAboutFunds(pause)) return Infinity;
    return Math.min(last.issuedAt, now) + STALLED_PROBE_MS;
  }

  #lastProbe(scope: Scope): Permit | undefined {
    return [...this.#underWay].findLast(({ probes }) => probes.includes(scope));
  }
}
