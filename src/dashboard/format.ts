import ms from "ms";
import { isoTime } from "../base/text.ts";
import { toUsd } from "../base/money.ts";
import type { Count } from "../app.ts";

export function number(count: number): string {
  return count.toLocaleString("en");
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function submitsIn({ count, isExact }: Count): string {
  return `${isExact ? "" : "more than "}${counted(count, "submit")}`;
}

/** Every digit of the amount, as the API gives it. */
export function dollars(micros: number): string {
  const [whole, fraction] = toUsd(micros).split(".");
  return `$${number(Number(whole))}.${fraction}`;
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

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
