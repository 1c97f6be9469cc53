// The totals of all charges. Each account has a row for each month, which also holds the sums of
// each of its days, and a row for each recent hour. Keys and fields are part of the stored format.
import { normaliseId } from "../base/ids.ts";
import { isoTime } from "../base/text.ts";
import { noSums, SUM_NAMES, type Sums } from "../model/sums.ts";
import { Change, type Key, type Limits } from "../store/change.ts";
import type { OverLimit } from "../store/errors.ts";
import type { Store } from "../store/store.ts";
import { type Account, accountOf, TENANT_PREFIX, WORKSPACE } from "../model/account.ts";
import { type Period, periodOf } from "../model/calendar.ts";
import type { Charge } from "../model/charge.ts";

/** The part of the sums that a budget looks at. */
export type Use = Pick<Sums, "used" | "unpriced">;
export type UseByPeriod = Record<Period, Use>;

/** The most that `used` may reach in each period, given its `unpriced`. Null is never passed. */
export type Ceilings = Partial<Record<Period, ((unpriced: number) => number) | null>>;

type Row = Record<string, number>;

const MONTHS: Key = ["spend", "month"];
const HOURS: Key = ["spend", "hour"];
/** A long tenant's account holds only a hash, so its name is kept here. */
const NAMES: Key = ["spend", "name"];
/** The zone of the latest start. It is absent while that has always been UTC. */
const TIME_ZONE: Key = ["spend", "time_zone"];
const DAY_MS = 86_400_000;
/** An hour's row is kept about this long, for a job whose cost is settled late. */
const KEEP_HOURS_MS = 3 * DAY_MS;

/** What changes in the sums of each hour when the entries `before` become `after`. */
export function differences(before: Charge[], after: Charge[]): Map<string, Sums> {
  const byHour = new Map<string, Sums>();
  const add = ({ hour, state, micros }: Charge, sign: number): void => {
    let sums = byHour.get(hour);
    if (!sums) byHour.set(hour, sums = noSums());
    sums.jobs += sign;
    if (micros === null) sums[state === "refunded" ? "unpricedRefunds" : "unpriced"] += sign;
    else if (state === "refunded") sums.refunded += sign * micros;
    else {
      sums.used += sign * micros;
      if (state !== "charged") sums.held += sign * micros;
    }
  };
  for (const charge of before) add(charge, -1);
  for (const charge of after) add(charge, 1);
  for (const [hour, sums] of byHour) {
    if (SUM_NAMES.every((name) => sums[name] === 0)) byHour.delete(hour);
  }
  return byHour;
}

/** Whose limit was met, for which period, and how much of it was used. */
export function whereLimited(
  { key, field, total }: OverLimit,
): { account: Account; period: Period; periodName: string; use: Use } {
  const name = hourOrMonthOfRow(key);
  const prefix = field.slice(0, -"used".length);
  const where = { account: accountOfRow(key), use: useIn(total, prefix) };
  if (prefix !== "") return { ...where, period: "day", periodName: `${name}-${field.slice(0, 2)}` };
  return { ...where, period: key[1] === HOURS[1] ? "hour" : "month", periodName: name };
}

export class Ledger {
  constructor(private readonly store: Store) {}

  /**
   * Adds `sums` to an account. The rows that `ceilings` concern are rewritten in the commit itself,
   * which fails if it would pass one. The other rows are added to later, which nobody waits for.
   */
  add(change: Change, account: Account, hour: string, sums: Sums, ceilings: Ceilings = {}): void {
    const day = dayOfMonth(hour);
    const { used, unpriced } = sums;
    const amounts: Row = { used, unpriced };
    for (const name of SUM_NAMES) if (sums[name] !== 0) amounts[`${day}.${name}`] = sums[name];
    const limits = limitsOf(["", ceilings.month], [`${day}.`, ceilings.day]);
    change.addTo(monthKey(hour, account), amounts, limits);
    // In UTC, which is near enough for deciding how long to keep a row.
    const dayEndsAt = Date.parse(periodOf(hour, "day")) + DAY_MS;
    if ((used !== 0 || unpriced !== 0) && dayEndsAt > this.#hoursKeptSince()) {
      change.addTo(
        [...HOURS, hour, account],
        { used, unpriced },
        limitsOf(["", ceilings.hour]),
      );
    }
  }

  /** Lets `tenantOf` find the tenant again. */
  remember(change: Change, account: Account, tenant: string): void {
    if (isHashed(account)) change.set([...NAMES, account], normaliseId(tenant));
  }

  /** The tenant whose account it is. It is null for the workspace, and for submits with none. */
  async tenantOf(account: Account): Promise<string | null> {
    if (account === WORKSPACE || account === accountOf(null)) return null;
    const name = isHashed(account) ? await this.store.get<string>([...NAMES, account]) : null;
    return name?.value ?? account.slice(TENANT_PREFIX.length);
  }

  /**
   * An account's use in an hour, and in that hour's day and month, as a commit's check sees it.
   * That leaves out what is still journalled, so it is exact only where a budget binds.
   */
  async use(account: Account, hour: string): Promise<UseByPeriod> {
    await this.store.totals.foldIfRequired();
    const [monthRow, hourRow] = await Promise.all([
      this.store.get<Row>(monthKey(hour, account)),
      this.store.get<Row>([...HOURS, hour, account]),
    ]);
    return useByPeriod(hour, monthRow?.value, hourRow?.value);
  }

  /** The exact use of each of these accounts. */
  async useOfEach(accounts: Account[], hour: string): Promise<Map<Account, UseByPeriod>> {
    await this.store.totals.fold();
    const each = accounts.map(async (account) => [account, await this.use(account, hour)] as const);
    return new Map(await Promise.all(each));
  }

  /** The exact use of each account that has spent in the month of `hour`. */
  async useOfAll(hour: string): Promise<Map<Account, UseByPeriod>> {
    const [monthRows, hourRows] = await Promise.all([
      Array.fromAsync(this.#rows({ prefix: [...MONTHS, periodOf(hour, "month")] })),
      Array.fromAsync(this.#rows({ prefix: [...HOURS, hour] })),
    ]);
    const hours = new Map(hourRows.map(({ key, value }) => [accountOfRow(key), value]));
    return new Map(monthRows.map(({ key, value }) => {
      const account = accountOfRow(key);
      return [account, useByPeriod(hour, value, hours.get(account))];
    }));
  }

  /** The sums of each day with spend, for the months `from` to `to`, of one account or of all. */
  async *days(
    from: string,
    to: string,
    only?: Account,
  ): AsyncGenerator<{ account: Account; month: string; days: Map<string, Sums> }> {
    const range = { prefix: MONTHS, start: [...MONTHS, from], end: [...MONTHS, `${to}~`] };
    for await (const { key, value } of only ? this.#rowsOf(only, range) : this.#rows(range)) {
      yield { account: accountOfRow(key), month: hourOrMonthOfRow(key), days: daysIn(value) };
    }
  }

  async dropOldHours(): Promise<void> {
    const day = periodOf(isoTime(this.#hoursKeptSince()), "day");
    await this.store.totals.drop({ prefix: HOURS, end: [...HOURS, day] });
  }

  /** Warns, once, if the store was last started in another time zone. */
  async noteTimeZone(timeZone: string): Promise<void> {
    const last = (await this.store.get<string>(TIME_ZONE))?.value ?? null;
    if (timeZone === (last ?? "UTC")) return;
    if (last !== null || this.store.lastWrittenAt !== null) {
      this.store.context.log.write(
        "warn",
        "ONCE_TIME_ZONE has changed. Earlier charges keep their days, so the present hour's and " +
          "day's budgets may begin afresh. Sidecars that share a store must all have one zone",
        { from: last ?? "UTC", to: timeZone },
      );
    }
    await this.store.commit(new Change().set(TIME_ZONE, timeZone));
  }

  #hoursKeptSince(): number {
    return this.store.context.clock.earliest() - KEEP_HOURS_MS;
  }

  async *#rows(range: Span): AsyncGenerator<{ key: Key; value: Row }> {
    await this.store.totals.fold();
    yield* this.store.scan<Row>(range);
  }

  /** One account's month rows. It leaps from month to month, past the other accounts' rows. */
  async *#rowsOf(account: Account, range: Span): AsyncGenerator<{ key: Key; value: Row }> {
    for (let { start } = range;;) {
      const [first] = await this.store.totals.list({ ...range, start, limit: 1 });
      if (!first) return;
      const month = hourOrMonthOfRow(first.key);
      const key = monthKey(month, account);
      yield { key, value: await this.store.totals.get(key) };
      start = [...MONTHS, `${month}~`];
    }
  }
}

interface Span {
  prefix: Key;
  start?: Key;
  end?: Key;
}

function accountOfRow(key: Key): Account {
  return key[3] as Account;
}

function hourOrMonthOfRow(key: Key): string {
  return key[2] as string;
}

function monthKey(hour: string, account: Account): Key {
  return [...MONTHS, periodOf(hour, "month"), account];
}

function dayOfMonth(hour: string): string {
  return periodOf(hour, "day").slice(-2);
}

function isHashed(account: Account): boolean {
  return account.startsWith(`${TENANT_PREFIX}#`);
}

/** The limits for one row, from the ceilings of its fields. It is undefined if none is given. */
function limitsOf(...given: [prefix: string, ceiling: Ceilings[Period]][]): Limits | undefined {
  let limits: Limits | undefined;
  for (const [prefix, ceiling] of given) {
    if (ceiling === undefined) continue;
    limits ??= {};
    if (ceiling) limits[`${prefix}used`] = (row) => ceiling(useIn(row, prefix).unpriced);
  }
  return limits;
}

function useByPeriod(hour: string, monthRow: Row = {}, hourRow: Row = {}): UseByPeriod {
  const day = useIn(monthRow, `${dayOfMonth(hour)}.`);
  return { month: useIn(monthRow), day, hour: useIn(hourRow) };
}

function useIn(row: Row, prefix = ""): Use {
  return { used: row[`${prefix}used`] ?? 0, unpriced: row[`${prefix}unpriced`] ?? 0 };
}

/** The sums in a month's row, by the day of the month in two digits. */
function daysIn(monthRow: Row): Map<string, Sums> {
  const days = new Map<string, Sums>();
  for (const field in monthRow) {
    if (field[2] !== "." || monthRow[field] === 0) continue;
    const day = field.slice(0, 2);
    let sums = days.get(day);
    if (!sums) days.set(day, sums = noSums());
    sums[field.slice(3) as keyof Sums] = monthRow[field];
  }
  return days;
}
