import type { JobKind } from "./job.ts";

export const UPLOAD_PATH = "/v1/files/upload";
/** These two stand for Sume's storage, which takes no API key. */
export const ARTIFACTS_PATH = "/files/download";
export const STORAGE_UPLOAD_PATH = "/files/upload";

/** Assumed: Sume says only that runs are under `/v1/formats/` and end in `/runs`. */
export function jobKindAt(pathname: string): JobKind {
  if (/^\/v1\/formats\/.+\/runs$/.test(pathname)) return "run";
  return /^\/v1\/formats\/.+\/bulk-runs$/.test(pathname) ? "queue" : "job";
}

/** The model that a path names, as `/v1/video-1.0/generate` does. A router names none. */
export function modelAt(pathname: string): string | null {
  const [, direct, published] =
    /^\/v1\/(?:([^/]+)(?<!-router)\/generate|models\/(.+)\/v[\d.]+\/runs)$/.exec(pathname) ?? [];
  return direct ?? published ?? null;
}
