import { Refusal } from "../base/errors.ts";
import { objectOf } from "../base/json.ts";
import { dataOf } from "./answer.ts";
import type { Relay } from "./relay.ts";

/** Sume's two stacks have a route each, and some keys may read neither. */
const BALANCE_PATHS = ["/v1/balance", "/v1/open/balance"];

/** The workspace's balance in millionths of a dollar, or null if it cannot be read by `until`. */
export async function readBalance(relay: Relay, until: number): Promise<number | null> {
  for (const path of BALANCE_PATHS) {
    try {
      const micros = balanceIn(await relay.read(path, "poll", until));
      if (micros !== null) return micros;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    }
  }
  return null;
}

function balanceIn(json: unknown): number | null {
  const { balance, balance_usd_micros } = dataOf(json);
  const { available_usd, state } = objectOf(balance);
  if (state === "empty") return 0;
  const readings = [numberIn(balance_usd_micros), numberIn(available_usd ?? balance) * 1e6];
  const micros = readings.find(Number.isFinite);
  return micros === undefined ? null : Math.round(micros);
}

function numberIn(value: unknown): number {
  return typeof value === "number" || (typeof value === "string" && value !== "")
    ? Number(value)
    : NaN;
}
