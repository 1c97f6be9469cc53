import * as v from "valibot";
import { amount, checked, count, positiveCount } from "./checked.ts";
import { isLoopback } from "./is_loopback.ts";

export const endStatusSchema = v.picklist([
  "completed",
  "failed",
  "canceled",
  "cancelled",
  "expired",
]);
export type EndStatus = v.InferOutput<typeof endStatusSchema>;

/** A time in milliseconds, or the shortest and the longest of times that are drawn at random. */
const spanSchema = v.union([
  amount,
  v.pipe(v.strictTuple([amount, amount]), v.check(([a, b]) => a <= b, "must be in rising order")),
]);
export type Span = v.InferOutput<typeof spanSchema>;

/** The values of a request's field, each with the factor by which it multiplies the price. */
const factorsSchema = v.optional(v.record(v.string(), amount));

const modelSchema = v.strictObject({
  kind: v.optional(v.picklist(["video", "image"]), "video"),
  /** For each job, and for each second of its `duration`. The two are added. */
  usd: v.optional(amount, 0),
  usdPerSecond: v.optional(amount),
  qualities: factorsSchema,
  resolutions: factorsSchema,
  jobMs: v.optional(spanSchema),
});
export type Model = v.InferOutput<typeof modelSchema>;

const settingsSchema = v.strictObject({
  /** The API keys of the one workspace. An empty list takes any key. */
  apiKeys: v.optional(v.array(v.string()), []),
  /** With `bearer`, a key in `x-api-key` is a 401. */
  auth: v.optional(v.picklist(["either", "bearer"]), "either"),
  /** How far Sume's clock is ahead of the machine's. */
  clockOffsetMs: v.optional(v.pipe(v.number(), v.minValue(-1e12), v.maxValue(1e12)), 0),
  dateHeader: v.optional(v.boolean(), true),
  /** The default is above the sidecar's own limit, so that tests of that limit meet it first. */
  maxBodyBytes: v.optional(count, 64 * 1024 * 1024),
  /** Answers 413 as soon as a paid body passes the limit, and closes the connection. */
  closeOnTooLarge: v.optional(v.boolean(), false),

  /** The balance now; null never runs out. */
  balanceUsd: v.nullish(amount),
  /** The price of whatever `models` does not price. */
  priceUsd: v.optional(amount, 0.4),
  /** The catalog. With none, every name is a model. */
  models: v.nullish(v.record(v.string(), modelSchema)),
  /** A completed job's cost is final this much later, and is its price times the ratio. */
  captureMs: v.optional(amount, 0),
  captureRatio: v.optional(amount, 1),
  /** Whether a job that fails while it runs costs as much as one that completes. */
  chargesFailedJobs: v.optional(v.boolean(), false),
  /** For each API key. */
  spendLimitUsd: v.nullish(amount),
  /** The balance routes that answer; the others give a 403. */
  balanceRoutes: v.optional(v.picklist(["both", "main", "open", "none"]), "both"),

  runningPlaces: v.nullish(count),
  /** Five times `runningPlaces` unless set. */
  queuePlaces: v.nullish(count),
  maxUnfinishedJobs: v.nullish(count),
  generationLimits: v.optional(v.boolean(), true),
  queueFullCode: v.optional(v.picklist(["queue_full", "concurrency_limit_reached"]), "queue_full"),

  writeBudget: v.optional(count, 1_000_000),
  /** Forty times `writeBudget` unless set. */
  readBudget: v.nullish(count),
  windowMs: v.optional(positiveCount, 60_000),
  windowKind: v.optional(v.picklist(["fixed", "sliding"]), "fixed"),
  rateLimitHeaders: v.optional(v.boolean(), true),

  /** With null, a job runs until `finishJob`. */
  jobMs: v.optional(v.nullable(spanSchema), 1000),
  /** How long the answer to a submit that made a job takes. */
  submitMs: v.optional(spanSchema, 0),
  /** How long a completed job says `result_ready: false`. */
  resultDelayMs: v.optional(amount, 0),
  /** Whether `job.input` loses `model`, and has `image_urls` under another name. */
  renameInput: v.optional(v.boolean(), false),
  /** For a name that a request may give, the model that its job shows as having run. */
  modelAliases: v.optional(v.record(v.string(), v.string()), {}),
  /** Whether `job.input` has the prompt without the white space at its ends. */
  trimPrompt: v.optional(v.boolean(), false),
  /** Whether `job.input` has the URLs of Sume's own copies of the request's images. */
  rehostImages: v.optional(v.boolean(), false),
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
  debit: v.optional(v.picklist(["cents", "exact"]), "cents"),
  usageCents: v.optional(v.boolean(), true),
  listShowsCost: v.optional(v.boolean(), true),
  estimateIsWrite: v.optional(v.boolean(), true),
  concurrencyLimitRetryable: v.nullish(v.boolean()),
  cancelsRunningJobs: v.optional(v.boolean(), true),
  runShowsCost: v.optional(v.boolean(), true),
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
