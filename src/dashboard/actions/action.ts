// What an action is to the dashboard. The app decides and acts; an action asks and reports.
import type { Child } from "hono/jsx";
import type { CallerApp } from "../../app.ts";
import type { Notice } from "../notice.ts";
import type { Fields } from "../query.ts";

/** `form` is given once the person has confirmed. `Done` means that there is nothing left to ask. */
export type Action = (
  app: CallerApp,
  query: Fields,
  form: Fields | undefined,
) => Promise<Offer | Done> | Offer | Done;

export interface Offer {
  /** The question, and the button that answers it. */
  label: string;
  /** What will happen, and the fields to fill in. */
  details: Child;
  /** Whether it can lead to a charge. */
  costs?: boolean;
  stake?: Stake;
  /** Where the person came from. */
  back: string;
  run(): Promise<Done>;
}

export interface Done {
  notice: Notice;
  next: string;
}

/** What a confirmation has told the person. The form carries it back, to be compared. */
export interface Stake {
  count: number;
  micros: number;
  /** For an action that must be on exactly what was shown: anything that differs if that does. */
  mark?: string;
}

export function done(next: string, text: string, tone: Notice["tone"] = "good"): Done {
  return { next, notice: { tone, text } };
}

export function isDone(value: object): value is Done {
  return "notice" in value;
}

/** Whether more is at stake now than the form showed. A form that says nothing showed nothing. */
export function hasGrown({ count, micros, mark }: Stake, form: Fields): boolean {
  // A queue that never stops growing could otherwise never be resumed or withdrawn.
  if (mark === undefined && form.even_if_more) return false;
  const fits = count <= Number(form.seen_count) && micros <= Number(form.seen_micros);
  return !fits || mark !== form.seen_mark;
}
