const START = 4;
/** Enough for Sume's highest rate limit when each answer takes 30 s. */
const MAX = 1024;
/** Past this many at once, background calls leave one by one, `SPACING_MS` apart. */
const BURST = 64;
const SPACING_MS = 25;
/** Each success allows this many more, and one more again for each `SLOW_ANSWER_MS` that it took. */
const STEP = 0.5;
const SLOW_ANSWER_MS = 1000;
/** For this long after a pause, waiting callers are ramped too. */
const RAMP_CALLERS_MS = 2000;

/**
 * Limits how many calls are under way at once: a few at first, and more after each success, so
 * that a refusal is heard before much has been sent. All times are monotonic.
 */
export class Ramp {
  #allowed = START;
  #underWay = 0;
  #background = 0;
  #lastBackgroundAt = -Infinity;
  #rampsCallersUntil = -Infinity;

  /** How long another call must wait; Infinity if that takes an answer. */
  waitMs(background: boolean, now: number): number {
    if (background && this.#background + 1 > this.#allowed) return Infinity;
    const spacedAt = background && this.#background >= BURST
      ? this.#lastBackgroundAt + SPACING_MS
      : now;
    const rampedAt = this.#underWay + 1 > this.#allowed ? this.#rampsCallersUntil : now;
    return Math.max(now, spacedAt, rampedAt) - now;
  }

  begin(background: boolean, now: number): void {
    this.#underWay++;
    if (!background) return;
    this.#background++;
    this.#lastBackgroundAt = now;
  }

  end(background: boolean): void {
    this.#underWay--;
    if (background) this.#background--;
  }

  succeeded(tookMs: number): void {
    const step = STEP + Math.max(0, Math.floor(tookMs / SLOW_ANSWER_MS));
    this.#allowed = Math.min(this.#allowed + step, MAX);
  }

  /** A pause has ended. */
  restart(now: number): void {
    this.#allowed = START;
    this.#rampsCallersUntil = now + RAMP_CALLERS_MS;
  }
}
