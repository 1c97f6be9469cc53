// The terms on which a call may go to Sume. send/rate_limiter.ts enforces them.
import type { Failure } from "../base/errors.ts";
import type { ReplyHeaders } from "../base/http.ts";
import type { Wakeup } from "../base/wakeup.ts";
import type { Verdict } from "./verdict.ts";

/** The pauses that no answer from Sume begins or ends. Each is ordered, and later lifted. */
export const ORDERED_SCOPES = ["manual", "restored", "catch_up"] as const;
export type OrderedScope = typeof ORDERED_SCOPES[number];

/** The kinds of pause. docs/promises.md says what begins and ends each. */
export const SCOPES = [
  "write",
  "read",
  "queue_full",
  "account",
  "outage",
  ...ORDERED_SCOPES,
] as const;
export type Scope = typeof SCOPES[number];

/** Sume's two rate limits. */
export type RateLimit = "read" | "write";

export interface TrafficRule {
  /** Lower goes first. */
  rank: number;
  rateLimit: RateLimit;
  paid: boolean;
  /** Nobody is waiting for it, so it is ramped and paced. */
  background: boolean;
  /** The pauses that can keep it waiting. */
  pausedBy: readonly Scope[];
}

export type Traffic =
  | "first"
  | "attempt"
  | "resend"
  | "doubt"
  | "backlog"
  | "write"
  | "read"
  | "poll";

const AWAITED: TrafficRule = {
  rank: 0,
  rateLimit: "write",
  paid: true,
  background: false,
  pausedBy: ["manual", "catch_up", "account", "write", "queue_full", "outage"],
};

const UNATTENDED: TrafficRule = {
  ...AWAITED,
  background: true,
  pausedBy: [...AWAITED.pausedBy, "restored"],
};

/** The kinds of call that go to Sume. */
export const TRAFFIC: Record<Traffic, TrafficRule> = {
  /** A waiting caller's submit that has not failed yet. */
  first: AWAITED,
  /** The same, when the caller asked for a new attempt. An empty balance does not stop it. */
  attempt: AWAITED,
  /** A waiting caller's resend. */
  resend: AWAITED,
  /** A resend in doubt that nobody waits for. Its key window is running, so it beats the backlog. */
  doubt: { ...UNATTENDED, rank: 1 },
  /** A queued submit that was handed over. */
  backlog: { ...UNATTENDED, rank: 2 },
  /** A relayed call that is not a read. */
  write: { rank: 0, rateLimit: "write", paid: false, background: false, pausedBy: ["write"] },
  read: { rank: 0, rateLimit: "read", paid: false, background: false, pausedBy: ["read"] },
  poll: { rank: 1, rateLimit: "read", paid: false, background: true, pausedBy: ["read"] },
};

/** Leave to make one call. Hand it back to the limiter, with `report` or `release`. */
export interface Permit {
  traffic: Traffic;
  issuedAt: number;
  /** Identifies the call to the pacing of its rate limit. */
  call: number;
  /** The pauses for which this call is the probe. */
  probes: Scope[];
  open: boolean;
}

export const WAIT_REASONS = ["turn", "capacity", "pause", "budget"] as const;
/** Why a submit has not been sent yet. */
export type WaitReason = typeof WAIT_REASONS[number];

/** A known reason why nothing can go before `until`. */
export interface Hold {
  /** Infinity if no end is known. `cause` then says when to ask again. */
  until: number;
  cause: Failure;
  reason: WaitReason;
}

/** The terms of a wait for a permit. */
export interface Wait {
  until: number;
  /** Whether to give up as soon as a hold is known to outlast `until`. */
  impatient?: boolean;
  /** Place in the queue among calls of the same rank; by default, now. */
  since?: number;
  /** Ends the wait when it is woken. */
  wakeup?: Wakeup;
}

/** Whoever decides when a call may go. */
export interface Limiter {
  /** A permit, or null if the wait or the process ended first. */
  acquire(traffic: Traffic, wait: Wait): Promise<Permit | null>;
  whyNot(traffic: Traffic): Hold | null;
  /** Hands back a permit that was not used. Harmless after `report`. */
  release(permit: Permit): void;
  /** Hands back a permit with what came of it. A null verdict is a success passed on unread. */
  report(permit: Permit, headers: ReplyHeaders | null, verdict: Verdict | null): Promise<unknown>;
}
