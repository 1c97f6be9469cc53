import type { JobKind } from "./jobs.ts";

export const UPLOAD_PATH = "/v1/files/upload";

/** Assumed: Sume says only that runs are under `/v1/formats/` and end in `/runs`. */
export function jobKindAt(pathname: string): JobKind {
  if (/^\/v1\/formats\/.+\/runs$/.test(pathname)) return "run";
  return /^\/v1\/formats\/.+\/bulk-runs$/.test(pathname) ? "queue" : "job";
}
