import type { Call } from "./call.ts";
import { canonicalJson } from "./exact_json.ts";
import type { Job } from "./job.ts";
import type { Reply } from "./reply.ts";
import type { Settings } from "./settings.ts";

export interface JobKey {
  job: Job;
  path: string;
  bodySha256: string;
  /** Set while the request that created the job is under way. */
  underWay: Promise<void> | null;
}

/** A key belongs to a job, or was spent on a refusal that it now repeats. */
export type KeyUse = JobKey | { refusal: Reply };

/** Sume's memory of idempotency keys. */
export class Keys {
  readonly #settings: Settings;
  readonly #uses = new Map<string, { at: number; use: KeyUse }>();

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  find(call: Call, now: number): KeyUse | undefined {
    const entry = this.#uses.get(this.#nameOf(call));
    return entry && now - entry.at < (this.#settings.keyTtlMs ?? Infinity) ? entry.use : undefined;
  }

  /** The first use stands. */
  remember(call: Call, use: KeyUse, now: number): void {
    if (!call.send.key || this.find(call, now)) return;
    this.#uses.set(this.#nameOf(call), { at: now, use });
  }

  /** Spends the key if the settings say that this kind of refusal does. */
  refuse(call: Call, refusal: Reply, now: number): Reply {
    const { code } = refusal;
    const spends = code === "insufficient_funds" || code === "api_key_spend_limit_exceeded"
      ? this.#settings.fundsRefusalSpendsKey
      : refusal.status === 400 && this.#settings.badRequestSpendsKey;
    if (spends) this.remember(call, { refusal }, now);
    return refusal;
  }

  free(call: Call): void {
    this.#uses.delete(this.#nameOf(call));
  }

  forgetAll(): void {
    this.#uses.clear();
  }

  isSameRequest({ send, jsonText }: Call, { job, path, bodySha256 }: JobKey): boolean {
    if (send.path !== path) return false;
    if (send.bodySha256 === bodySha256) return true;
    return this.#settings.comparison === "json" && jsonText !== null && job.inputText !== null &&
      canonicalJson(jsonText) === canonicalJson(job.inputText);
  }

  #nameOf({ apiKey, send }: Call): string {
    return `${this.#settings.keyScope === "api_key" ? apiKey : ""}\n${send.key ?? ""}`;
  }
}
