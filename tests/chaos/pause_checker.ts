// Promise 6: never sooner than Sume asked. An operator's own pause, of promise 9, is checked here too.
//
// What the promise allows:
// - A wait binds from when its answer reaches a sidecar. Sends that left before then are free.
// - It binds for an hour at most, and no longer once an operator has lifted its pause.
// - It binds other processes only if it was stored, or if the one that heard it ran untroubled for
//   a second and so should have stored it. A crash, a freeze or a failing store can get in between.
// - A running peer has a second to learn of it, counted while it is awake and can reach the store.
// - A wait that is not a 429 binds that one key, and only if its send had not been taken over.
// - Another process reads the end of a wait on its own clock, which may differ. On a shared store
//   it may then end the wait for all.
import { LEARN_MS, type Process, RECOVER_MS } from "./process.ts";
import type { Pause } from "./record.ts";
import type { World } from "./world.ts";

const HOUR_MS = 3_600_000;

interface Ban {
  /** "read", "write", "queue_full", "manual", or a key. */
  scope: string;
  until: number;
  heardBy: Process;
  heardAt: number;
  /** When it reached the store, or should have. */
  storedAt: number;
}

export interface Outgoing {
  process: Process;
  method: string;
  /** Null unless the request is paid. */
  key: string | null;
}

export class PauseChecker {
  #bans: Ban[] = [];
  /** For each scope, the end of the longest wait that was heard, and of the longest one lifted. */
  #longest: Record<string, number> = {};
  #lifted: Record<string, number> = {};
  #lifting: Record<string, number> = {};

  /** Counts the lifts of the manual pause, and is Infinity once one may yet be stored late. */
  #manualLifts = 0;

  constructor(private readonly world: World) {}

  get lastEnd(): number {
    return Math.max(0, ...Object.values(this.#longest));
  }

  /** An error that Sume gave at `givenAt` reaches the sidecar now. */
  heard(
    { process, method, key }: Outgoing,
    { status, headers }: Response,
    body: string,
    givenAt: number,
    ownsSend: boolean,
  ): void {
    const { clock, journal } = this.world;
    const error = body.startsWith('{"error"') ? JSON.parse(body).error : {};
    const header = headers.get("retry-after") ?? "";
    const askedMs = Math.min(
      HOUR_MS,
      Math.max(
        header.endsWith("GMT") ? Date.parse(header) - givenAt : Number(header) * 1000 || 0,
        (error.retry_after_seconds ?? 0) * 1000,
      ),
    );
    if (status !== 429 && (key === null || !ownsSend)) return;
    const scope = status !== 429
      ? key!
      : error.code === "queue_full"
      ? "queue_full"
      : error.details?.scope ?? (method === "GET" ? "read" : "write");
    // A sidecar counts from now, and backs off for up to 30 s where no wait is named.
    const keptUntil = clock.now + (askedMs > 0 ? askedMs : 30_000);
    this.#longest[scope] = Math.max(this.#longest[scope] ?? 0, keptUntil);
    if (this.#lifting[scope] > 0) this.#lift(scope);
    if (askedMs <= 0) return;
    if (givenAt + askedMs <= this.#lifted[scope]) {
      return journal.allow("wait within a lifted pause");
    }

    const heardAt = clock.now;
    const ban = { scope, until: givenAt + askedMs, heardBy: process, heardAt, storedAt: Infinity };
    this.#bans.push(ban);
    journal.count(`wait: ${status === 429 ? scope : "one key"}`);
    clock.after(LEARN_MS, () => {
      if (!process.alive || process.troubledUntil + RECOVER_MS >= heardAt) return;
      ban.storedAt = Math.min(ban.storedAt, clock.now);
    });
  }

  stored({ scope, until }: Pause): void {
    for (const ban of this.#bans) {
      if (ban.scope !== scope || ban.until > until) continue;
      ban.storedAt = Math.min(ban.storedAt, this.world.clock.now);
    }
  }

  /** An operator asks for a lift. Call the result when that call has ended. */
  lifting(scope: string): (isConfirmed: boolean) => void {
    if (scope === "manual") this.#manualLifts++;
    this.#lifting[scope] = (this.#lifting[scope] ?? 0) + 1;
    this.#lift(scope);
    return (isConfirmed) => {
      this.#lifting[scope]--;
      if (scope === "manual") this.#manualLifts += isConfirmed ? 1 : Infinity;
    };
  }

  /** An operator asks for the manual pause. Call the result if a sidecar confirms it. */
  pausing(): (process: Process) => void {
    const { clock, journal } = this.world;
    const lifts = this.#manualLifts;
    return (heardBy) => {
      if (lifts !== this.#manualLifts || lifts === Infinity || this.#lifting.manual > 0) return;
      const { now } = clock;
      this.#bans.push({ scope: "manual", until: Infinity, heardBy, heardAt: now, storedAt: now });
      journal.count("stop: manual pause");
    };
  }

  /** An old copy of the store has none of the waits that came after it. */
  restored(): void {
    this.#bans = [];
  }

  check({ process, method, key }: Outgoing): void {
    const { clock: { now }, journal, scenario, clockSpreadMs } = this.world;
    const scopes = method === "GET"
      ? ["read"]
      : key
      ? ["write", "queue_full", "manual", key]
      : ["write"];
    this.#bans = this.#bans.filter(({ until }) => until > now);
    for (const { scope, until, heardBy, heardAt, storedAt } of this.#bans) {
      if (!scopes.includes(scope)) continue;
      if ((process !== heardBy || scenario.shared) && now + clockSpreadMs >= until) {
        journal.allow("wait read on another clock");
        continue;
      }
      // A wait for one key lives in its record, so even the process that heard it must store it.
      const knows = (process === heardBy && (scope !== key || process.troubledUntil < heardAt)) ||
        process.startedAt > storedAt || now > process.learnsBy(storedAt);
      if (knows && scope === "manual") {
        journal.fail(9, `${process.name} sent ${key} under the manual pause`);
      } else if (knows) {
        journal.fail(
          6,
          `${process.name} sent a ${method} though Sume told ${heardBy.name} at ` +
            `${journal.time(heardAt)} to hold ${scope} until ${journal.time(until)}`,
        );
      } else journal.allow(storedAt > now ? "wait not stored yet" : "peer yet to learn of a wait");
    }
  }

  #lift(scope: string): void {
    this.#lifted[scope] = this.#longest[scope] ?? 0;
    this.#bans = this.#bans.filter((ban) => ban.scope !== scope);
  }
}
