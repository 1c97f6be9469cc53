// What sending would cost, for a person who is about to allow it. Nothing here is a charge.
import { LIMITS } from "../base/limits.ts";
import { within } from "../base/runtime.ts";
import { toBytes } from "../base/text.ts";
import { chargesOf } from "../model/charges.ts";
import type { Draft } from "../model/draft.ts";
import { latest, type Submit } from "../model/submit.ts";
import { listSubmits } from "../records/listing.ts";
import type { SubmitRepository } from "../records/repository.ts";
import type { Spend } from "../spend/spend.ts";
import { asBooked } from "./report.ts";

/** `micros` is for all `count` submits, at the average price of the `priced` ones. */
export interface QueueForecast {
  count: number;
  priced: number;
  micros: number;
}

/** Each distinct request costs a call to Sume's estimate, so only this many of a queue are priced. */
const SAMPLE = 20;
const RECENT_JOBS = 100;
/** A person is waiting for the answer. */
const ESTIMATE_MS = 2000;

/** Prices by Sume's estimate where there is one, and otherwise by what such a request last cost. */
export class Forecast {
  private constructor(
    private readonly records: SubmitRepository,
    private readonly spend: Spend,
    private readonly recent: Submit[],
  ) {}

  static async open(deps: { records: SubmitRepository; spend: Spend }): Promise<Forecast> {
    const { submits } = await listSubmits(deps.records, { state: "accepted", limit: RECENT_JOBS });
    return new Forecast(deps.records, deps.spend, submits);
  }

  /** The price of the submit's stored request, or of `edited` in its place. Null if nothing tells. */
  async priceOf(submit: Submit, edited?: Draft): Promise<number | null> {
    return await this.#estimate(submit, edited) ?? this.lastPrice(submit);
  }

  /** What its own last job cost, or else the newest job of the same path and model. */
  lastPrice(submit: Submit): number | null {
    const { path, model } = latest(submit).request;
    const alike = this.recent.filter((other) => {
      const { request } = latest(other);
      return request.path === path && request.model === model;
    });
    const charges = [submit, ...alike].flatMap((each) => chargesOf(each).toReversed());
    return charges.find(({ micros }) => micros)?.micros ?? null;
  }

  async queue(): Promise<QueueForecast> {
    const { submits } = await listSubmits(this.records, { state: "queued", limit: SAMPLE });
    const prices = (await Promise.all(submits.map((submit) => this.priceOf(submit))))
      .filter((price) => price !== null);
    const count = this.records.store.count("queued");
    const sum = prices.reduce((total, price) => total + price, 0);
    const micros = prices.length === 0 ? 0 : Math.round(sum * count / prices.length);
    return { count, priced: prices.length, micros };
  }

  async #estimate(submit: Submit, edited?: Draft): Promise<number | null> {
    const { request } = latest(submit);
    const { payloads, store } = this.records;
    // A large body is not worth reading for this.
    const stored = request.body && request.body.size <= LIMITS.smallBodyBytes ? request.body : null;
    const body = edited?.body ? toBytes(edited.body) : stored && await payloads.read(stored);
    const { path, fingerprint } = edited ?? request;
    if (!body || fingerprint === null) return null;
    const price = this.spend.priceOf({ path, fingerprint, body });
    return asBooked(await within(store.context.runtime, ESTIMATE_MS, price, () => null));
  }
}
