import type { SettingsInput } from "../../src/simulator/settings.ts";
import { CROWD, MODELS } from "./order.ts";
import type { Random } from "./random.ts";

export const SUME_URL = "http://127.0.0.1:1";
export const APP_URL = "http://127.0.0.1:2/events";
export const WEBHOOK_URL = "http://127.0.0.1:3/webhooks/sume";
export const SIDECAR_URL = "http://127.0.0.1:4";
export const WEBHOOK_SECRET = "webhook-secret";

/** The longest that a request spends between a sidecar and the moment when Sume acts on it. */
export const MAX_TRANSIT_MS = 8000;
/** The longest between the decision to send and the send. */
export const MAX_DECISION_AGE_MS = 5000;

const HOUR_MS = 3_600_000;
export const CLOCK_ERRORS_MS = [
  ...[3000, 40_000, 2 * HOUR_MS, 30 * HOUR_MS].flatMap((ms) => [ms, -ms]),
  31 * 24 * HOUR_MS,
];

export const WIRE_FAULTS = [
  "refused connection",
  "lost request",
  "lost answer",
  "stalled request",
  "stalled answer",
  "slow request",
  "slow answer",
  "cut answer",
  "half answer",
  "gateway page",
  "gateway refusal",
  "error in a 200",
  "redirect",
  "large receipt",
  "rate limit",
  "passing error",
  "failed submission",
  "refusal",
  "one order always in doubt",
  "one order always turned away",
] as const;
export type WireFault = typeof WIRE_FAULTS[number];

/** A few kinds, met again and again, make long chains that an even mix hardly ever does. */
const CHAINS: WireFault[][] = [
  // A failed job frees its key, and the next job under that key goes unseen.
  ["failed submission", "lost answer"],
  ["failed submission", "slow request"],
  // Answers that come after a withdrawal, a take-over or an operator's word.
  ["slow answer", "slow request"],
  ["refusal", "lost answer", "slow request"],
  ["rate limit", "passing error"],
  ["lost request"],
  // One order's sends all end in doubt, or at a gateway, while the others' go through.
  ["one order always in doubt"],
  ["one order always turned away"],
];

const HIDING: WireFault[][] = [["lost answer"], ["lost answer", "lost answer", "refusal"]];

export const MISHAPS = [
  "crash",
  "stop",
  "freeze",
  "downtime",
  "store away",
  "Sume down",
  "app down",
  "new Sume key",
  "cancelled job",
  "gateway in the way",
] as const;
export type Mishap = typeof MISHAPS[number] | "forgotten keys" | "clock step" | "restore";

export type Scenario = ReturnType<typeof pickScenario>;

/** Whether Sume's list shows the job, and with it the job's key. */
export function isListed({ sume }: Scenario, jobId: string): boolean {
  return jobId.startsWith("job_") || sume.runReadRoute === "jobs";
}

/** Everything about a run that is fixed before it starts. */
export function pickScenario(random: Random) {
  const sidecars = random.pick([1, 1, 1, 1, 2, 3]);
  const shared = sidecars > 1 || random.chance(0.05);
  const crowded = random.chance(0.06);
  const hidesJobs = !crowded && random.chance(0.1);
  const keyWindowMs = hidesJobs ? 5000 : random.pick([5000, 20_000, 600_000, 12 * 3_600_000]);
  const webhooks = !hidesJobs && random.chance(0.5);
  const wrongClocks = random.chance(0.2);
  const usageCents = random.chance(0.9);
  const runShowsCost = random.chance(0.7);
  const sume: SettingsInput = {
    models: MODELS,
    runNeedsUsd: 0.5,
    captureMs: random.pick([0, 700]),
    // Without amounts in its answers, Sume's cost can be known only if it is the hold.
    captureRatio: usageCents ? random.pick([1, 1, 0.5, 1.5]) : 1,
    usageCents,
    listShowsCost: random.chance(0.5),
    runShowsCost,
    // Only an amount can show that a failed job was not refunded.
    chargesFailedJobs: usageCents && runShowsCost && random.chance(0.1),
    estimateIsWrite: random.chance(0.5),
    balanceRoutes: random.pick(["both", "main", "open", "none"]),
    runningPlaces: random.pick(crowded ? [1, 2] : [null, null, 2]),
    generationLimits: random.chance(0.7),
    queueFullCode: random.pick(["queue_full", "queue_full", "concurrency_limit_reached"]),
    concurrencyLimitRetryable: random.pick([null, true, false]),
    cancelsRunningJobs: random.chance(0.7),
    submitMs: random.pick([0, 0, 0, [0, 2500]]),
    resultDelayMs: random.pick([0, 0, 2000]),
    renameInput: random.chance(0.5),
    modelAliases: random.chance(0.2) ? { usual: "usual-2027-01" } : {},
    trimPrompt: random.chance(0.3),
    rehostImages: random.chance(0.3),
    auth: random.pick(["either", "bearer"]),
    // Only Sume's clock can show that a machine's is wrong.
    dateHeader: wrongClocks || random.chance(0.8),
    balanceUsd: random.pick([null, null, null, 1]),
    spendLimitUsd: random.pick([null, null, null, null, null, 1.5]),
    maxUnfinishedJobs: random.pick([null, null, null, null, 2]),
    writeBudget: random.pick([1_000_000, 1_000_000, 3, 10]),
    readBudget: random.pick([1_000_000, 1_000_000, 30]),
    windowMs: random.pick([2000, 10_000]),
    windowKind: random.pick(["fixed", "sliding"]),
    rateLimitHeaders: random.chance(0.5),
    jobMs: random.pick([50, 1000, 6000]),
    pollSeconds: random.pick([1, 3]),
    syncWaitMs: 3000,
    webhookUrl: webhooks ? WEBHOOK_URL : null,
    webhookSecrets: [WEBHOOK_SECRET],
    webhookTiming: random.pick(["on_time", "on_time", "early", "late", "never"]),
    webhookCopies: random.pick([1, 1, 3]),
    // The shortest memory that the promises allow for: the window, and a last send's way there.
    keyTtlMs: random.chance(0.25) ? null : keyWindowMs + MAX_DECISION_AGE_MS + MAX_TRANSIT_MS,
    keyScope: random.pick(["workspace", "api_key"]),
    comparison: random.pick(["json", "bytes"]),
    replayStatus: random.pick([200, 202]),
    concurrentDuplicate: random.pick(["replay", "wait", "unmarked", "busy"]),
    badRequestSpendsKey: random.chance(0.5),
    fundsRefusalSpendsKey: random.chance(0.5),
    runIdAt: random.pick(["data.job.id", "data.id", "data.request_id"]),
    runFlagAt: random.pick(["data", "top"]),
    runReadRoute: random.pick(["jobs", "jobs", "format-runs"]),
    runEventPrefix: random.pick(["job", "job", "format_run"]),
  };
  const mishaps: Mishap[] = hidesJobs ? [random.pick(MISHAPS)] : random.some(MISHAPS);
  if (random.chance(0.1)) mishaps.push("forgotten keys");
  if (wrongClocks) mishaps.push("clock step", "clock step", "downtime", "downtime");
  if (random.chance(0.2)) mishaps.push("restore", "restore");
  const budgets = random.chance(0.35);
  const byContent = !crowded && !hidesJobs && random.chance(0.15);
  return {
    sidecars,
    clockOffsetsMs: Array.from(
      { length: sidecars },
      () => wrongClocks && random.chance(0.5) ? random.pick(CLOCK_ERRORS_MS) : 0,
    ),
    crowded,
    budgets,
    /**
     * Whether answers are lost and Sume's list is blind until a person has given an attempt up, so
     * that its job is found while a later attempt is under way.
     */
    hidesJobs,
    /** Whether some orders come from callers that cannot keep a key. */
    byContent,
    /** Each call to MCP builds a server, which takes real time, so few runs have them. */
    mcp: byContent && random.chance(0.35),
    repeatWindowMs: random.pick([20_000, HOUR_MS, HOUR_MS]),
    /** Never below what Sume charges for a request that it cannot price. */
    unpricedUsd: random.pick([0.4, 0.4, 1, undefined]),
    /** The chance that a sidecar starts with other settings than the usual ones. */
    oddSettingsRate: random.pick([0, 0, 0.4]),
    hangUpRate: random.pick([0.1, 0.1, 0.6]),
    shared,
    sume,
    webhooks,
    events: random.chance(0.6),
    keyWindowMs,
    waitMs: random.pick([2000, 10_000, 45_000]),
    sendTimeoutMs: random.pick([1500, 5000, 20_000]),
    retentionMs: random.pick([3000, 60_000, 30 * 86_400_000]),
    orders: crowded ? CROWD + 4 : random.pick(hidesJobs ? [2, 3, 5] : [1, 2, 3, 5, 8, 24]),
    moves: random.between(15, 60),
    longestGapMs: hidesJobs
      ? 8000
      : shared
      ? random.pick([300, 4000])
      : random.pick([300, 5000, 60_000]),
    storeLatencyMs: random.pick([1, 5, 30]),
    wireLatencyMs: random.pick([5, 100, 800]),
    deadJobRate: random.pick([byContent ? 0.7 : 0, 0.3, 0.7]),
    /** The share of moves in which an operator retries all that failed. */
    bulkRetryRate: random.pick([0, byContent ? 0.1 : 0, 0.1]),
    wireFaults: random.pick<WireFault[]>(
      hidesJobs ? HIDING : [
        random.some(WIRE_FAULTS),
        Array.from({ length: 3 }, () => random.pick(WIRE_FAULTS)),
        random.pick(CHAINS),
      ],
    ),
    /** The chance that Sume's list of jobs cannot be read. */
    blindRate: random.pick([0, 0, 0.9]),
    /** The chance that a commit of a record brings another caller for it at once. */
    raceRate: random.pick([0, 0.05, 0.2]),
    wireFaultRate: hidesJobs ? 0.95 : random.pick([0.1, 0.4, 0.7, 0.95]),
    storeFaultRate: random.pick([0, 0, 0.03, 0.12]),
    /** The chance of a crash or a freeze at each commit and each send. */
    haltRate: random.pick([0, 0, 0.02, 0.08]),
    mishaps,
  };
}
