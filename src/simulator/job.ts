import type { Charge } from "./ledger.ts";
import type { EndStatus } from "./settings.ts";

export type JobKind = "job" | "run" | "queue";
export type JobStatus = "queued" | "processing" | EndStatus;

export interface Ending {
  status: EndStatus;
  error: { code: string; message: string } | null;
}

export interface Job {
  readonly id: string;
  readonly kind: JobKind;
  readonly type: string;
  readonly model: string | null;
  /** The route that reads it, under `/v1/`. */
  readonly route: "jobs" | "format-runs";
  readonly origin: string;
  readonly key: string | null;
  /** The body as written, or null where it is not JSON. */
  readonly inputText: string | null;
  readonly webhookUrl: string | null;
  /** A webhook or a caller waits for its end. */
  readonly watched: boolean;
  readonly charge: Charge;
  /** What it will cost if it completes. */
  readonly costUsd: number;
  readonly apiKey: string;
  /** By Sume's own clock. */
  readonly createdAt: number;
  readonly durationMs: number;
  /** How it will end if nothing ends it sooner. */
  readonly plan: Ending;
  /** When it shows as `processing`. */
  processingAt: number;
  /** When its result can be read. */
  resultAt: number;
  ending: Ending | null;
}

export const ENDINGS: Record<EndStatus, Ending> = {
  completed: { status: "completed", error: null },
  failed: {
    status: "failed",
    error: { code: "generation_failed", message: "The generation failed." },
  },
  canceled: { status: "canceled", error: null },
  cancelled: { status: "cancelled", error: null },
  expired: { status: "expired", error: null },
};

export function statusOf(job: Job, now: number): JobStatus {
  return job.ending?.status ?? (now < job.processingAt ? "queued" : "processing");
}

export function hasResult(job: Job, now: number): boolean {
  return now >= job.resultAt;
}
