// The load. The seed and a request's number decide everything, so each contender meets the same.
import { createHash } from "node:crypto";
import type { FaultInput } from "../../src/simulator/fault_script.ts";
import { type Door, DOORS } from "../support/mod.ts";

export interface Load {
  requests: number;
  kills: number;
  seed: number;
}

export interface Order {
  key: string;
  tenant: string;
  model: keyof typeof MODELS;
  way: Door | "hand-over";
  /** Whether the second copy goes beside the first, or once the first has been answered. */
  copiesOverlap: boolean;
  /** Whether a third copy comes after Sume has forgotten the key. */
  comesBackLate: boolean;
  /** What its first sends meet, in order. */
  faults: FaultInput[];
}

/** Sume forgets its keys after each round, as if a day had passed. */
export const ROUNDS = 4;
export const CALLERS = 64;
/** Sume answers this long after it charges, so that a kill finds sends under way. */
export const ANSWER_MS = 10;
export const SEND_TIMEOUT_MS = 3000;

export const MODELS = { still: { usd: 0.04 }, clip: { usd: 0.25 }, film: { usd: 0.9 } };
/** A loop gone wrong: it adds one request to every 20, and its budget pays for half of them. */
export const RUNAWAY = "runaway";
const RUNAWAY_EVERY = 20;
const TENANTS = 10;

const WAYS = [...DOORS, "hand-over"] as const;

/** Each fault, and how many sends in 10,000 meet it. */
const FAULTS: [FaultInput, number][] = [
  [{ kind: "reset", when: "before" }, 100],
  [{ kind: "error", code: "provider_capacity_exceeded", retryAfter: null }, 100],
  [{ kind: "error", code: "rate_limited", retryAfter: 1 }, 2],
  [{ kind: "reset", when: "after" }, 100],
  [{ kind: "error", code: "internal_error", when: "after" }, 60],
  [{ kind: "gateway", when: "after" }, 60],
  [{ kind: "half_body", ending: "cut" }, 68],
  [{ kind: "stall", when: "after" }, 10],
];
const FAULT_DRAW = FAULTS.flatMap(([fault, share]) => Array<FaultInput>(share).fill(fault));

/** The requests in the order in which they are made, with the runaway loop's among them. */
export function planOrders(load: Load): Order[] {
  return Array.from({ length: load.requests }, (_, index) => {
    const order = planOrder(load, "order", index);
    if (index % RUNAWAY_EVERY > 0) return [order];
    // One that was handed over would wait for the next month.
    return [order, {
      ...planOrder(load, RUNAWAY, index),
      tenant: RUNAWAY,
      way: DOORS[index % 3 % 2],
    }];
  }).flat();
}

/** Each tenant's budget in cents. It is exactly enough, so that a leaked reservation loses a request. */
export function planBudgets(orders: Order[]): Map<string, number> {
  return new Map([...Map.groupBy(orders, ({ tenant }) => tenant)].map(([tenant, own]) => {
    const cents = own.reduce((sum, { model }) => sum + Math.round(MODELS[model].usd * 100), 0);
    return [tenant, tenant === RUNAWAY ? Math.ceil(cents / 2) : cents];
  }));
}

function planOrder({ seed }: Load, name: string, index: number): Order {
  const dice = roll(seed, name, index);
  const faults = [];
  for (let fault; faults.length < 3 && (fault = FAULT_DRAW[dice[3 + faults.length] % 10_000]);) {
    faults.push(fault);
  }
  return {
    key: `${name}-${index}`,
    tenant: `tenant-${dice[6] % TENANTS}`,
    model: (["still", "clip", "film"] as const)[dice[7] % 3],
    way: WAYS[dice[0] % WAYS.length],
    copiesOverlap: dice[1] % 2 === 0,
    comesBackLate: dice[2] % 100 === 0,
    faults,
  };
}

/** The requests at whose start the contender is killed: one in each equal stretch of the load. */
export function planKills({ requests, kills, seed }: Load): Set<number> {
  const edge = (kill: number): number => Math.floor(kill * requests / kills);
  return new Set(Array.from(
    { length: kills },
    (_, kill) => edge(kill) + roll(seed, "kill", kill)[0] % (edge(kill + 1) - edge(kill)),
  ));
}

function roll(...names: unknown[]): number[] {
  const digest = createHash("sha256").update(names.join(" ")).digest();
  return Array.from({ length: 8 }, (_, index) => digest.readUInt32BE(index * 4));
}
