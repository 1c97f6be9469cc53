import { type Failure, failure, Refusal } from "../base/errors.ts";
import { spans, tryParse } from "../base/json.ts";
import { type Bytes, toBytes, toText } from "../base/text.ts";
import { readUsd } from "../base/money.ts";
import { dataOf } from "./answer.ts";
import type { Relay } from "./relay.ts";

const ESTIMATE_PATH = "/v1/open/estimate";
/** Refusals that say something about the request, and not about the sidecar or the moment. */
const CANNOT_PRICE = [400, 403, 413, 415, 422];

/** Learns what a paid request will cost, without sending it. */
export class PriceReader {
  constructor(private readonly relay: Relay) {}

  /**
   * Millionths of a dollar: a single run's own cap, or else Sume's free estimate. It is null if
   * Sume cannot price the request. Throws a `Refusal` if the estimate cannot be had by `until`.
   */
  async price(path: string, body: Bytes, until: number): Promise<number | null> {
    const route = path.split("?")[0];
    const text = toText(body)?.trim() ?? "";
    // A bulk queue starts any number of runs, so neither one cap nor one estimate covers it.
    if (/[/_-]bulk([/_-]|$)/.test(route) || !text.startsWith("{")) return null;
    const members = new Map(
      [...spans(text)].map(([name, { start, end }]) => [name, text.slice(start, end)]),
    );
    const cap = readUsd(tryParse(members.get("generation_spend_cap_usd") ?? null));
    if (cap && route.endsWith("/runs")) return cap;

    const model = members.get("model");
    // A Format makes as many generations as it likes, whatever model its body names.
    if (!model?.startsWith('"') || route.startsWith("/v1/formats/")) return null;
    members.delete("model");
    const input = [...members].map(([name, value]) => `${JSON.stringify(name)}:${value}`);
    return await this.#estimate(`{"model":${model},"input":{${input.join(",")}}}`, until);
  }

  async #estimate(question: string, until: number): Promise<number | null> {
    try {
      const json = await this.relay.post(ESTIMATE_PATH, toBytes(question), until);
      return json === null ? null : amountIn(json);
    } catch (error) {
      if (error instanceof Refusal && isAboutRequest(error.failure)) return null;
      throw error;
    }
  }
}

/** An answer that is not in Sume's envelope has a code made from its status. */
function isAboutRequest({ source, status, error }: Failure): boolean {
  return source === "sume" && CANNOT_PRICE.includes(status) && error.code !== `http_${status}`;
}

function amountIn(json: unknown): number {
  const { usd, usd_micros: micros } = dataOf(json);
  const amount = typeof micros === "number" && micros >= 0 ? Math.ceil(micros) : readUsd(usd);
  if (amount !== null && Number.isSafeInteger(amount)) return amount;
  throw new Refusal(failure("sume_unreachable", "Sume's estimate held no amount."));
}
