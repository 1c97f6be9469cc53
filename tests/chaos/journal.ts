import { type Clock, START } from "./clock.ts";

/**
 * One of the nine promises; "fairness" for a tenant that is starved; or "health" for a 500, an
 * internal error or a store at odds with itself.
 */
export type Rule = 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | "fairness" | "health";

export interface Violation {
  rule: Rule;
  message: string;
}

/** What happened in one run: its trace, its coverage counts and its first violation. */
export class Journal {
  readonly counts: Record<string, number> = {};
  violation: Violation | null = null;
  #notes: { at: number; text: string }[] = [];

  constructor(private readonly clock: Clock) {}

  get trace(): string[] {
    return this.#notes.map(({ at, text }) => `${this.time(at).padStart(10)} ${text}`);
  }

  note(text: string): void {
    this.#notes.push({ at: this.clock.now, text });
  }

  /** `name` is a group and a member, as in "state: parked". */
  count(name: string): void {
    this.counts[name] = (this.counts[name] ?? 0) + 1;
  }

  fault(name: string, where = ""): void {
    this.count(`fault: ${name}`);
    this.note(`! ${name} ${where}`);
  }

  /** Counts a use of an allowance, so that one which swallows every case shows. */
  allow(name: string): void {
    this.count(`allowed: ${name}`);
  }

  fail(rule: Rule, message: string): void {
    if (this.violation) return;
    this.violation = { rule, message };
    this.note(`VIOLATION ${message}`);
  }

  time(at: number): string {
    return ((at - START) / 1000).toFixed(3);
  }
}

export function nameOf(rule: Rule): string {
  return typeof rule === "string" ? rule : `promise ${rule}`;
}
