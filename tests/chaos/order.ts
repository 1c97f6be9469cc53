import { createHash } from "node:crypto";
import type { Random } from "./random.ts";

/** One logical request, as an app thinks of it. */
export interface Order {
  name: string;
  /** How the submit API is told of it. */
  identity: Record<string, unknown>;
  /** Its key, worked out here and not by the sidecar. */
  key: string;
  path: string;
  /** The body's members other than the prompt. */
  extra: Record<string, unknown>;
}

export function pickOrder(random: Random, index: number): Order {
  const name = `order-${index}`;
  const digest = createHash("sha256").update(`${name}|0`).digest("hex");
  const [identity, key] = random.pick([
    [{ key: name }, name],
    [{ run: { tenant: "t", order: name, format: "f", version: 1 } }, `t:${name}:f:1`],
    [{ message: { id: name } }, `gen-${digest.slice(0, 16)}`],
  ]);
  const [path, extra] = random.pick([
    ["/v1/video-1.0/generate", {}],
    ["/v1/video-1.0/generate", {}],
    ["/v1/images", { mode: "sync" }],
    ["/v1/formats/promo/runs", {}],
    ["/v1/formats/promo/bulk-runs", { items: [1] }],
  ]);
  // Larger bodies are stored in several chunks, and the largest in several commits.
  const size = random.chance(0.01) ? random.pick([70_000, 300_000]) : random.pick([0, 0, 0, 2000]);
  return { name, identity, key, path, extra: { ...extra, input: "x".repeat(size) } };
}

/** The body of one edit of an order, in one of two spellings of the same JSON value. */
export function bodyOf({ name, extra }: Order, edit: number, respelled = false): string {
  const prompt = `${name} edit ${edit}`;
  return respelled
    ? JSON.stringify({ ...extra, prompt }, null, 1)
    : JSON.stringify({ prompt, ...extra });
}

/** Which order a body belongs to, whatever key it travels under. */
export function readBody(body: string): { name: string; edit: number } {
  const [, name, edit] = /"(order-\d+) edit (\d+)"/.exec(body) ?? [];
  return { name, edit: Number(edit) };
}

export function keyOfAttempt({ key }: Order, attempt: number): string {
  return attempt === 1 ? key : `${key}:attempt-${attempt}`;
}

export function attemptOfKey(key: string): number {
  return Number(/:attempt-(\d+)$/.exec(key)?.[1] ?? 1);
}
