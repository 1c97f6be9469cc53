import { LRUCache } from "lru-cache";
import type { Context } from "../base/context.ts";
import type { SubmitResult } from "../model/call.ts";
import { jobOf } from "../model/charges.ts";
import { failureOf } from "../model/outcome.ts";
import { isOpen, latest, type StoredRequest } from "../model/submit.ts";
import type { Verdict } from "../sume/verdict.ts";
import type { SubmitRepository } from "./repository.ts";

const CALL_OUTCOMES = [
  "accepted",
  "replayed",
  "handed_over",
  "rejected",
  "withdrawn",
  "parked",
  "outcome_unknown",
  "conflict",
  "refused",
] as const;
export type CallOutcome = typeof CALL_OUTCOMES[number];

const SEND_VERDICTS = [
  "accepted",
  "nothing_created",
  "rate_limited",
  "doubt",
  "rejected",
] as const;
export type SendVerdict = typeof SEND_VERDICTS[number];

export interface Minute {
  /** Its start, in milliseconds. */
  at: number;
  submits: number;
  replays: number;
  rateLimited: number;
}

/** One request that came under several keys within minutes. */
export interface Suspect {
  path: string;
  /** The first key and the latest. */
  keys: [string, string];
  count: number;
  at: number;
}

const MINUTE_MS = 60_000;
const MINUTES_KEPT = 60;
const SUSPECT_MS = 5 * MINUTE_MS;
const REQUESTS_REMEMBERED = 4096;
const SUSPECTS_KEPT = 20;

/** What this process has seen since it started: for the log, the metrics and the dashboard. */
export class Stats {
  readonly startedAt: number;
  readonly calls = zeros(CALL_OUTCOMES);
  readonly sends = zeros(SEND_VERDICTS);
  /** Requests that repeated a recent one under another key. */
  suspectKeys = 0;
  onCall: (tookMs: number) => void = () => {};
  onSend: (tookMs: number) => void = () => {};
  #minutes: Minute[] = [];
  #recent = new LRUCache<string, { key: string; at: number }>({ max: REQUESTS_REMEMBERED });
  #suspects = new LRUCache<string, Suspect>({ max: SUSPECTS_KEPT });

  constructor(private readonly context: Context, records: SubmitRepository) {
    this.startedAt = context.runtime.now();
    records.onChange((before, after) => {
      const attempt = latest(after);
      if (isOpen(attempt) || (before && latest(before).state === attempt.state)) return;
      context.log.write(attempt.state === "parked" ? "warn" : "info", attempt.state, {
        key: after.key,
        attempt: attempt.number,
        job_id: jobOf(after)?.id,
        code: failureOf(after)?.error.code,
        reason: attempt.state === "parked" ? attempt.reason : undefined,
      });
    });
  }

  /** The last hour's minutes in which anything happened, oldest first. */
  get minutes(): Minute[] {
    const since = this.context.runtime.now() - MINUTES_KEPT * MINUTE_MS;
    return this.#minutes.filter(({ at }) => at > since);
  }

  /** Latest first. */
  get suspects(): Suspect[] {
    return [...this.#suspects.values()];
  }

  called(outcome: CallOutcome, tookMs: number): void {
    this.calls[outcome]++;
    if (outcome === "replayed") this.#minute().replays++;
    this.onCall(tookMs);
  }

  answered(
    { submit, replayed }: SubmitResult,
    handsOver: boolean,
    tookMs: number,
  ): void {
    const attempt = latest(submit);
    const taken = attempt.state === "accepted" || (handsOver && isOpen(attempt));
    if (taken && replayed) return this.called("replayed", tookMs);
    this.called(
      isOpen(attempt) ? handsOver ? "handed_over" : "outcome_unknown" : attempt.state,
      tookMs,
    );
    if (replayed) return;
    this.#minute().submits++;
    this.#watchForFreshKeys(submit.key, attempt.request);
  }

  sent(verdict: Verdict, tookMs: number): void {
    const name = verdictName(verdict);
    this.sends[name]++;
    if (name === "rate_limited") this.#minute().rateLimited++;
    this.onSend(tookMs);
  }

  /** A key made inside a retry loop looks like this. So can an order for two variants, so nothing is blocked. */
  #watchForFreshKeys(
    key: string,
    { fingerprint, path }: StoredRequest,
  ): void {
    if (fingerprint === null) return;
    const at = this.context.runtime.now();
    const last = this.#recent.get(fingerprint);
    this.#recent.set(fingerprint, { key, at });
    if (!last || last.key === key || at - last.at > SUSPECT_MS) return;
    this.suspectKeys++;
    const known = this.#suspects.get(fingerprint);
    this.#suspects.set(fingerprint, {
      path,
      keys: [known?.keys[0] ?? last.key, key],
      count: (known?.count ?? 1) + 1,
      at,
    });
    if (known && at - known.at <= SUSPECT_MS) return;
    this.context.log.write(
      "warn",
      "same request under another key; is the key made inside a retry loop?",
      { key, earlier_key: last.key },
    );
  }

  #minute(): Minute {
    const now = this.context.runtime.now();
    const at = now - now % MINUTE_MS;
    if (this.#minutes.at(-1)?.at !== at) {
      this.#minutes = [...this.minutes, { at, submits: 0, replays: 0, rateLimited: 0 }];
    }
    return this.#minutes.at(-1)!;
  }
}

function verdictName(verdict: Verdict): SendVerdict {
  if (verdict.kind === "accepted") return "accepted";
  if (verdict.failure.status === 429) return "rate_limited";
  if (verdict.doubt) return "doubt";
  return verdict.kind === "rejected" ? "rejected" : "nothing_created";
}

function zeros<Name extends string>(names: readonly Name[]): Record<Name, number> {
  return Object.fromEntries(names.map((name) => [name, 0])) as Record<Name, number>;
}
