import ms from "ms";
import { isoTime } from "../base/text.ts";

const DOLLARS = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 4,
});

export function number(count: number): string {
  return count.toLocaleString("en");
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function dollars(microUsd: number): string {
  return DOLLARS.format(microUsd / 1e6);
}

export function utc(at: number): string {
  return `${isoTime(at).slice(0, 19).replace("T", " ")} UTC`;
}

export function ago(at: number, now: number): string {
  return now - at < 60_000 ? "just now" : `${ms(now - at, { long: true })} ago`;
}

/** Minutes and seconds, rounded up so that it never shows 0:00 while time is left. */
export function countdown(leftMs: number): string {
  const seconds = Math.ceil(leftMs / 1000);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

/** A key with the percent-encoding of its run parts undone. A given key need not be encoded at all. */
export function readableKey(key: string): string {
  try {
    return decodeURIComponent(key);
  } catch {
    return key;
  }
}
