import type { Runtime } from "./runtime.ts";

/** Two clocks agree if they are this close. A `Date` header has whole seconds, and travels. */
export const CLOCK_SLACK_MS = 5000;

/**
 * The sidecar's time. It runs steadily from the start of the process, so a step in the machine's
 * clock changes no wait. It follows such a step only once Sume's clock has confirmed it.
 */
export class Clock {
  /** Whether Sume has answered this process. Until then nothing can show that the clock is wrong. */
  hasHeardSume = false;
  /** What must be added to the monotonic time to get this clock's time, and Sume's. */
  #offset: number;
  #sumeOffset: number | null = null;
  /** How far off the machine's clock was, when Sume's last agreed with this one. */
  #machineErrorMs = 0;
  #lastDate = "";

  constructor(private readonly machine: Runtime) {
    this.#offset = machine.now() - machine.monotonic();
  }

  readonly now = (): number => Math.floor(this.machine.monotonic() + this.#offset);

  /** What this clock shows for a moment of monotonic time. It moves when the clock is corrected. */
  timeAt(monotonic: number): number {
    return Math.round(monotonic + this.#offset);
  }

  monotonicAt(time: number): number {
    return time - this.#offset;
  }

  /** The time at Sume, or null until one of its answers has shown it. */
  sumeNow(): number | null {
    return this.#sumeOffset === null ? null : this.machine.monotonic() + this.#sumeOffset;
  }

  /** The earliest that the time can be, for deciding that something is old enough to drop. */
  earliest(): number {
    return Math.min(this.now(), this.machine.now(), this.sumeNow() ?? Infinity);
  }

  /**
   * The later of this clock and the machine's, for deciding that something is still recent. A
   * steady clock misses the time for which the machine was suspended.
   */
  latest(): number {
    const now = this.now();
    const machineTime = this.machine.now() - this.#machineErrorMs;
    // Sume's next answer must settle the disagreement, even if its date is the same as the last.
    if (!agree(now, machineTime)) this.#lastDate = "";
    return Math.max(now, machineTime);
  }

  /** Takes the `Date` header of an answer from Sume, `tookMs` after the call began. */
  hearSume(date: string | null | undefined, tookMs: number): void {
    this.hasHeardSume = true;
    // A late answer may have waited out a freeze of this process, and then its date is old.
    const isLate = tookMs > CLOCK_SLACK_MS;
    if (!date || date === this.#lastDate || (isLate && this.#sumeOffset !== null)) return;
    this.#lastDate = date;
    const sumeTime = Date.parse(date);
    if (Number.isNaN(sumeTime)) return;
    const [monotonic, machineTime] = [this.machine.monotonic(), this.machine.now()];
    this.#sumeOffset = sumeTime - monotonic;
    if (isLate) return;
    if (agree(machineTime, sumeTime) && !agree(machineTime, this.now())) {
      this.#offset = machineTime - monotonic;
    }
    if (agree(this.now(), sumeTime)) this.#machineErrorMs = machineTime - this.now();
  }
}

function agree(a: number, b: number): boolean {
  return Math.abs(a - b) <= CLOCK_SLACK_MS;
}
