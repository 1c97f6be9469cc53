// The rows that describe a store as a whole.
import { StartError } from "../base/errors.ts";
import type { Key } from "./keys.ts";

/** Raise this, and add a migration, when a release changes what is stored. */
export const FORMAT_VERSION = 3;

/** Holds a `Meta`. */
export const META: Key = ["meta"];
/** Holds the time of a recent write. */
export const WRITTEN: Key = ["written"];
/** Holds a `Restored`, in a copy that `backup` made. */
export const RESTORED: Key = ["restored"];

export interface Meta {
  format: number;
  upstream: string;
  salt: string;
  /**
   * "running" while records of format 1 remain, and "locking" until the sidecars of format 2 have been
   * locked out. After either, a shared store is "watching" for old sidecars. See records/older_formats.
   */
  migration?: "running" | "locking" | "watching";
  /** Set while `move` is filling this store. */
  arriving?: true;
  /** Set once `move` has copied this store to another, which has taken its place. */
  moved?: { to: string; at: number };
}

export interface Restored {
  backedUpAt: number;
}

/** Throws unless a sidecar that calls `upstream` may use the store. */
export function assertUsable(meta: Meta, upstream: string): void {
  if (meta.format > FORMAT_VERSION) {
    throw new StartError(
      `ONCE_KV holds format ${meta.format}, written by a newer sume-once; this one reads format ` +
        `${FORMAT_VERSION}. Upgrade sume-once.`,
    );
  }
  if (meta.upstream !== upstream) {
    throw new StartError(
      `ONCE_KV holds submits made to ${meta.upstream}, and ONCE_UPSTREAM_URL is ${upstream}. ` +
        `Give each upstream its own ONCE_KV, so that one's receipts never answer for the other.`,
    );
  }
  if (meta.moved) {
    throw new StartError(
      `ONCE_KV was moved to ${meta.moved.to}, and knows nothing of what happened since. ` +
        `Set ONCE_KV to that store.`,
    );
  }
  if (meta.arriving) {
    throw new StartError(
      `ONCE_KV holds only part of a store, because a move to it has not finished. ` +
        `Run the same \`sume-once move\` again.`,
    );
  }
}
