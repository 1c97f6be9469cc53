import { invalid } from "../base/errors.ts";

/** Longest first, so that a refusal names the limit that takes longest to reset. */
export const PERIODS = ["month", "day", "hour"] as const;
export type Period = typeof PERIODS[number];

const NAME_LENGTH = { month: "2027-01".length, day: "2027-01-02".length, hour: undefined };

/** The name of the month, the day or the hour in which an hour lies. */
export function periodOf(hour: string, period: Period): string {
  return hour.slice(0, NAME_LENGTH[period]);
}

/** The text if it is a real date such as `2027-01-31`. Otherwise throws a 400 that names `field`. */
export function readDate(field: string, text: string): string {
  const time = /^\d{4}-\d\d-\d\d$/.test(text) ? Date.parse(text) : NaN;
  // `Date` takes 30 February for a day in March.
  if (!Number.isNaN(time) && new Date(time).toISOString().startsWith(text)) return text;
  throw invalid(field, "must be a date such as 2027-01-31.");
}

export function isTimeZone(name: string): boolean {
  try {
    // Temporal would also take a whole timestamp, and use its offset.
    const { timeZoneId } = Temporal.Instant.fromEpochMilliseconds(0).toZonedDateTimeISO(name);
    return timeZoneId.toLowerCase() === name.toLowerCase();
  } catch {
    return false;
  }
}

interface Hour {
  name: string;
  /** A time in the hour. */
  knownFrom: number;
  ends: Record<Period, number>;
}

/** The hours, days and months of the operator's time zone. */
export class Calendar {
  /** Nearly every call asks about the same hour as the one before. */
  #last: Hour | null = null;

  constructor(readonly timeZone: string) {}

  /**
   * The name of the hour in which `time` lies, such as `2027-11-07T01-05:00`. The offset tells
   * apart the two hours that share a number when the clocks go back. Part of the stored format.
   */
  hourOf(time: number): string {
    return this.#hourAt(time).name;
  }

  /** When the period in which `time` lies ends. */
  endOf(period: Period, time: number): number {
    return this.#hourAt(time).ends[period];
  }

  /** When a date begins. */
  startOf(date: string | Temporal.PlainDate): number {
    return Temporal.PlainDate.from(date).toZonedDateTime(this.timeZone).epochMilliseconds;
  }

  #hourAt(time: number): Hour {
    if (this.#last && time >= this.#last.knownFrom && time < this.#last.ends.hour) {
      return this.#last;
    }
    const local = Temporal.Instant.fromEpochMilliseconds(Math.floor(time))
      .toZonedDateTimeISO(this.timeZone);
    const today = local.toPlainDate();
    const start = today.toPlainDateTime({ hour: local.hour });
    return this.#last = {
      name: start.toString().slice(0, "2027-01-02T10".length) + local.offset,
      knownFrom: time,
      ends: {
        hour: Math.min(
          start.add({ hours: 1 }).toZonedDateTime(local.offset).epochMilliseconds,
          local.getTimeZoneTransition("next")?.epochMilliseconds ?? Infinity,
        ),
        day: this.startOf(today.add({ days: 1 })),
        month: this.startOf(today.with({ day: 1 }).add({ months: 1 })),
      },
    };
  }
}
