import { createHash } from "node:crypto";
import type { Random } from "./random.ts";

export const TENANTS = ["a", "b", "c"];
export const CROWD = 22;
export const BATCHES = ["spring", "autumn"];
export const MODELS = { cheap: { usd: 0.004 }, usual: { usd: 0.25 }, dear: { usd: 0.9 } };

/** One logical request, as an app thinks of it. */
export interface Order {
  name: string;
  /** How the submit API is told of it. */
  identity: Record<string, unknown>;
  /** Its key, worked out here and not by the sidecar. It is empty if it is yet to be made up. */
  key: string;
  /** Set only if its callers cannot keep a key, so that it is matched by content. */
  take?: number;
  path: string;
  tenant: string | undefined;
  /** Given by the calls that can give it, which are those to the submit API. */
  batch: string | undefined;
  maxSpendUsd: number | undefined;
  /** White space at the end of the prompt, which Sume may trim. */
  padding: string;
  /** The body's members other than the prompt. */
  extra: Record<string, unknown>;
}

export function pickOrder(random: Random, index: number, crowded: boolean): Order {
  const name = `order-${index}`;
  const digest = createHash("sha256").update(`${name}|0`).digest("hex");
  // In a crowd, one tenant's many orders come before the other tenants' few.
  const tenant = crowded && index < CROWD ? "a" : random.pick([...TENANTS, undefined]);
  const [identity, key] = random.pick([
    [{ key: name }, name],
    tenant
      ? [{ run: { tenant, order: name, format: "f", version: 1 } }, `${tenant}:${name}:f:1`]
      : [{ key: name }, name],
    [{ message: { id: name } }, `gen-${digest.slice(0, 16)}`],
  ]);
  const [path, extra] = random.pick([
    ["/v1/video-1.0/generate", {}],
    ["/v1/video-router/generate", { model: random.pick(Object.keys(MODELS)) }],
    ["/v1/video-router/generate", { model: "usual", image_urls: ["a.png"] }],
    ["/v1/images", { mode: "sync" }],
    ["/v1/formats/promo/runs", random.pick([{}, { generation_spend_cap_usd: 0.5 }])],
    ["/v1/formats/promo/bulk-runs", { items: [1] }],
  ]);
  // Larger bodies are stored in several chunks, and the largest in several commits.
  const size = random.chance(0.01) ? random.pick([70_000, 300_000]) : random.pick([0, 0, 0, 2000]);
  const batch = random.pick([...BATCHES, undefined]);
  const maxSpendUsd = random.chance(0.1) ? random.pick([0.3, 1]) : undefined;
  return {
    name,
    identity,
    key,
    path,
    tenant,
    batch,
    maxSpendUsd,
    padding: random.pick(["", " "]),
    extra: { ...extra, input: "x".repeat(size) },
  };
}

/** The same order, from callers that cannot keep a key. */
export function withoutKey(order: Order): Order {
  return { ...order, identity: {}, key: "", take: 1, batch: undefined };
}

/** How the proxy and MCP are told whose the order is, and what it may cost. */
export function headersOf({ tenant, maxSpendUsd }: Order): Record<string, string> {
  return {
    ...tenant && { "once-tenant": tenant },
    ...maxSpendUsd && { "once-max-spend-usd": String(maxSpendUsd) },
  };
}

/** The body of one edit of an order, in one of two spellings of the same JSON value. */
export function bodyOf({ name, padding, extra }: Order, edit: number, respelled = false): string {
  const prompt = `${name} edit ${edit}${padding}`;
  return respelled
    ? JSON.stringify({ ...extra, prompt }, null, 1)
    : JSON.stringify({ prompt, ...extra });
}

/** Which order a body belongs to, whatever key it travels under. */
export function readBody(body: string): { name: string; edit: number } {
  const [, name, edit] = /"(order-\d+) edit (\d+) ?"/.exec(body) ?? [];
  return { name, edit: Number(edit) };
}

export function keyOfAttempt({ key }: Order, attempt: number): string {
  return attempt === 1 ? key : `${key}:attempt-${attempt}`;
}

export function keyOfSubmit(sentKey: string): string {
  return sentKey.replace(/:attempt-\d+$/, "");
}

export function attemptOfKey(key: string): number {
  return Number(/:attempt-(\d+)$/.exec(key)?.[1] ?? 1);
}
