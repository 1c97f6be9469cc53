import type { Scope } from "../scheduler/pauses.ts";

export interface TrafficRule {
  /** Lower goes first. */
  rank: number;
  budget: "read" | "write";
  paid: boolean;
  /** Nobody is waiting for it, so it is ramped and paced. */
  background: boolean;
  heldBy: readonly Scope[];
}

const PAID: Scope[] = ["write", "queue_full", "outage"];

/** The kinds of call that go to Sume. */
export const TRAFFIC = {
  /** A waiting caller's submit that has not failed yet. */
  first: { rank: 0, budget: "write", paid: true, background: false, heldBy: PAID },
  /** A waiting caller's resend. */
  resend: { rank: 0, budget: "write", paid: true, background: false, heldBy: PAID },
  /** A resend in doubt that nobody waits for. Its key window is running, so it beats the backlog. */
  doubt: { rank: 1, budget: "write", paid: true, background: true, heldBy: PAID },
  backlog: { rank: 2, budget: "write", paid: true, background: true, heldBy: [...PAID, "account"] },
  /** A relayed call that is not a read. */
  write: { rank: 0, budget: "write", paid: false, background: false, heldBy: ["write"] },
  read: { rank: 0, budget: "read", paid: false, background: false, heldBy: ["read"] },
  poll: { rank: 1, budget: "read", paid: false, background: true, heldBy: ["read"] },
} as const satisfies Record<string, TrafficRule>;

export type Traffic = keyof typeof TRAFFIC;

/** Leave to make one call. Hand it back to the limiter, with `report` or `release`. */
export interface Permit {
  traffic: Traffic;
  issuedAt: number;
  call: number;
  /** The pauses for which this call is the probe. */
  probes: Scope[];
  open: boolean;
}
