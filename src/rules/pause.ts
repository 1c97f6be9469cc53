// What a pause is, and whom it keeps waiting. Everything here is pure.
import { type Failure, failure, retryableIn } from "../base/errors.ts";
import type { Hold, OrderedScope, Scope, Traffic } from "../sume/traffic.ts";
import { spendsKey } from "../sume/verdict.ts";

/** A pause lasts until a probe succeeds, the balance rises, or a person lifts it. */
export interface Pause {
  scope: Scope;
  /** When it began. */
  since: number;
  /** When it was begun or last renewed by a refusal. */
  renewedAt: number;
  /** No probe goes before this time. */
  until: number;
  cause: Failure;
  /** Failed probes so far, plus one. */
  failures: number;
  /** Marks the Sume key that was refused. */
  credential: string;
  /** For a pause about funds: the balance when it was last read, in millionths of a dollar. */
  balanceMicros?: number;
  /** For a pause about funds: the last try to read the balance failed. */
  balanceUnreadable?: boolean;
}

const MINUTE_MS = 60_000;
/** A try that fails spends a key, so where the balance cannot tell, callers try this rarely. */
const CALLER_TRY_MS = MINUTE_MS;
/** Other tries are rarer still: the wait doubles from the first of these to the second. */
const RARE_TRY_MS = { min: 15 * MINUTE_MS, max: 360 * MINUTE_MS };
/** Waiting callers sit out this many 401s, in case the trouble is passing. */
const PASSING_401S = 3;
/** When a caller should ask again, if a pause has no known end. */
const ASK_AGAIN_MS = 30_000;

export const ORDERED_CAUSES: Record<OrderedScope, Failure> = {
  manual: failure(
    "paused",
    "An operator has paused paid sends. They go on after DELETE /pauses/manual.",
  ),
  restored: failure(
    "paused",
    "The store was restored from a backup, so what is queued may have been withdrawn since, and " +
      "a token may have been revoked. Check both, then send DELETE /pauses/restored.",
  ),
  catch_up: failure(
    "paused",
    "The store may lack what happened after it was last written, so paid sends wait until Sume's " +
      "list of jobs has been read. Repeat the same call shortly.",
  ),
};

/** Whether only a person lifts a pause of this scope. */
export function isPersons(scope: Scope): boolean {
  return scope === "manual" || scope === "restored";
}

export function isOrdered(scope: Scope): scope is OrderedScope {
  return scope in ORDERED_CAUSES;
}

/** Whether this is the `account` pause of an empty balance or a spend limit, and not of a 401. */
export function isAboutFunds({ scope, cause }: Pause): boolean {
  return scope === "account" && spendsKey(cause);
}

/** Whether `until` says when sending is next tried. The other pauses wait for someone to act. */
export function isTimed(pause: Pause): boolean {
  return !isOrdered(pause.scope) && !isAboutFunds(pause);
}

/** Whether the pause lets this traffic by, with no wait and no limit to one call at a time. */
export function exempts(pause: Pause, traffic: Traffic): boolean {
  // A resend may only be fetching the receipt of a job that is paid for already.
  return isAboutFunds(pause) && traffic !== "first" && traffic !== "backlog";
}

/** The earliest time at which this traffic may probe the pause; Infinity if it may not. */
export function probeAt(pause: Pause, traffic: Traffic): number {
  if (isOrdered(pause.scope)) return Infinity;
  if (isAboutFunds(pause)) return nextTryForFunds(pause, traffic);
  // A new caller does not wait out a back-off for an outage that may be over.
  const isNewCaller = traffic === "first" || traffic === "attempt";
  return pause.scope === "outage" && isNewCaller ? 0 : pause.until;
}

/** What the pause means for this traffic now, or null if it names no wait for it. */
export function holdOf(pause: Pause, traffic: Traffic, now: number): Hold | null {
  const { scope } = pause;
  const cause = forOtherCallers(pause.cause);
  const until = exempts(pause, traffic) ? 0 : probeAt(pause, traffic);
  if (until === 0) return null;
  if (isPersons(scope)) return withoutEnd(cause);
  // Catching up usually takes a moment, so callers wait for it.
  if (scope === "catch_up") return { until: now, cause, reason: "pause" };
  if (scope !== "account") {
    return { until, cause, reason: scope === "queue_full" ? "capacity" : "pause" };
  }
  const mayPass = until <= now || (!isAboutFunds(pause) && pause.failures <= PASSING_401S);
  const refusal = accountPaused(cause);
  return mayPass ? { until, cause: refusal, reason: "pause" } : withoutEnd(refusal);
}

/** Whether reading the balance can show that the pause's cause has gone. A spend limit's cannot. */
export function balanceCanEnd(pause: Pause | undefined): pause is Pause {
  return pause?.cause.status === 401 || pause?.cause.status === 402;
}

/** The `account` pause as a reading of the balance leaves it, or null if the reading ends it. */
export function afterBalanceRead(pause: Pause, balanceMicros: number | null): Pause | null {
  // Any reading at all shows that Sume takes the API key again.
  if (!isAboutFunds(pause)) return balanceMicros === null ? pause : null;
  if (balanceMicros === null) {
    return pause.balanceUnreadable ? pause : { ...pause, balanceUnreadable: true };
  }
  const read = { ...pause, balanceMicros, balanceUnreadable: false };
  // The first reading cannot show a rise, so it earns one try in place of that.
  if (pause.balanceMicros === undefined) return { ...read, failures: 1 };
  if (balanceMicros > Math.max(0, pause.balanceMicros)) return null;
  return balanceMicros !== pause.balanceMicros || pause.balanceUnreadable ? read : pause;
}

function nextTryForFunds(pause: Pause, traffic: Traffic): number {
  const { since, renewedAt, failures, balanceMicros } = pause;
  const rareTryAt = renewedAt +
    Math.min(Math.max(renewedAt - since, RARE_TRY_MS.min), RARE_TRY_MS.max);
  if (balanceMicros === undefined || pause.balanceUnreadable) {
    return traffic === "first" ? renewedAt + CALLER_TRY_MS : rareTryAt;
  }
  if (balanceMicros <= 0) return Infinity;
  // The top-up may have come before the first reading, or a cheaper request may fit what is left.
  return failures === 1 ? renewedAt : rareTryAt;
}

/** The cause was Sume's answer to one submit. Its id and details are not for other tenants. */
function forOtherCallers({ status, source, error }: Failure): Failure {
  const { code, message, retryable, retry_after_seconds, details } = error;
  const scope = details?.scope;
  const shared = source === "once" ? details : typeof scope === "string" ? { scope } : undefined;
  return {
    status,
    source,
    error: { code, message, retryable, retry_after_seconds, details: shared },
  };
}

function accountPaused({ status, error }: Failure): Failure {
  const remedy = status === 401
    ? "Check SUME_API_KEY"
    : "Top up the balance or raise the key's spend limit";
  return failure(
    "account_paused",
    `Paid sends are paused, because Sume answered ${status} ${error.code}: ` +
      `${JSON.stringify(error.message)}. ${remedy}; sending then resumes by itself. ` +
      "Nothing was created, so repeat the same call later.",
    { sume_status: status, sume_code: error.code },
  );
}

function withoutEnd(cause: Failure): Hold {
  return { until: Infinity, cause: retryableIn(cause, ASK_AGAIN_MS), reason: "pause" };
}
