import * as v from "valibot";
import { amount, checked, count, positiveCount } from "./checked.ts";
import { isLoopback } from "./is_loopback.ts";

export const endStatusSchema = v.picklist(["completed", "failed", "canceled"]);
export type EndStatus = v.InferOutput<typeof endStatusSchema>;

const settingsSchema = v.strictObject({
  /** The API keys of the one workspace. An empty list takes any key. */
  apiKeys: v.optional(v.array(v.string()), []),
  /** The balance now; null never runs out. */
  balanceUsd: v.nullish(amount),
  priceUsd: v.optional(amount, 0.4),
  /** For each API key. */
  spendLimitUsd: v.nullish(amount),
  maxUnfinishedJobs: v.nullish(count),

  writeBudget: v.optional(count, 1_000_000),
  /** Forty times `writeBudget` unless set. */
  readBudget: v.nullish(count),
  windowMs: v.optional(positiveCount, 60_000),
  windowKind: v.optional(v.picklist(["fixed", "sliding"]), "fixed"),
  rateLimitHeaders: v.optional(v.boolean(), true),

  /** With null, a job runs until `finishJob`. */
  jobMs: v.optional(v.nullable(amount), 1000),
  jobOutcome: v.optional(endStatusSchema, "completed"),
  /** A run whose `generation_spend_cap_usd` is lower fails. */
  runNeedsUsd: v.optional(amount, 10),
  pollSeconds: v.optional(amount, 1),
  syncWaitMs: v.optional(amount, 30_000),
  gzip: v.optional(v.boolean(), false),
  /** Without it, the ledger keeps no headers and no body text. */
  detailedLedger: v.optional(v.boolean(), true),

  /** More than one is a rotation: each adds a signature. */
  webhookSecrets: v.optional(v.pipe(v.array(v.string()), v.nonEmpty()), ["simulator-secret"]),
  /** Takes the place of every job's `webhook_url`, given or not. */
  webhookUrl: v.nullish(v.pipe(v.string(), v.check(isLoopback, "must be a loopback HTTP URL"))),
  webhookTiming: v.optional(v.picklist(["on_time", "early", "late", "never"]), "on_time"),
  webhookCopies: v.optional(positiveCount, 1),
  webhookLateMs: v.optional(amount, 5000),
  webhookRetryMs: v.optional(amount, 1000),

  // What Sume does not document. Each value is one reading of it.
  keyTtlMs: v.optional(v.nullable(amount), 86_400_000),
  keyScope: v.optional(v.picklist(["workspace", "api_key"]), "workspace"),
  comparison: v.optional(v.picklist(["json", "bytes"]), "json"),
  replayStatus: v.optional(v.picklist([200, 202]), 200),
  concurrentDuplicate: v.optional(v.picklist(["replay", "wait", "unmarked", "busy"]), "replay"),
  badRequestSpendsKey: v.optional(v.boolean(), false),
  fundsRefusalSpendsKey: v.optional(v.boolean(), true),
  runIdAt: v.optional(v.picklist(["data.job.id", "data.id", "data.request_id"]), "data.job.id"),
  runFlagAt: v.optional(v.picklist(["data", "top"]), "data"),
  runReadRoute: v.optional(v.picklist(["jobs", "format-runs"]), "jobs"),
  runEventPrefix: v.optional(v.string(), "job"),
});

export type Settings = v.InferOutput<typeof settingsSchema>;
export type SettingsInput = v.InferInput<typeof settingsSchema>;

export function parseSettings(input: unknown): Settings {
  return checked(settingsSchema, input);
}
