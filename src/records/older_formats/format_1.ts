// What release 0.1.0 stored. Rows that have the same key and shape in format 2 are left out:
// payloads, pauses, undelivered events, the trash, and the webhooks that were heard.
import type { Failure } from "../../base/errors.ts";
import type { Payload } from "../../base/payload.ts";
import type { Held, ParkReason, Send, State } from "../../model/submit.ts";
import type { Key } from "../../store/change.ts";
import type { JobSighting } from "../../sume/answer.ts";
import type { Sending2 } from "./format_2.ts";

export const OLD_KEYS = {
  /** `[…, key]` holds an `OldSubmit`. */
  records: ["submit"] as Key,
  /** `[…, key]`: every state but `accepted`. */
  byState: (state: State): Key => ["state", state],
  /** `[…, settledAt, key]`. */
  bySettling: (state: State): Key => ["settled", state],
  /** Holds the last key of `bySettling` that retention has passed. */
  retentionMark: (state: State): Key => ["retention", "settled", state],
  /** `[…, dueAt, key]`: queued and handed over. */
  backlog: ["backlog"] as Key,
  /** `[…, key]`: queued with a deadline. */
  awaited: ["awaited"] as Key,
  /** `[…, jobId]` holds an `OldJobLink`. */
  jobLinks: ["job"] as Key,
  /** `[…, dueAt, name]` holds an `OldFollow`. The name is a job's id, and then a webhook's event. */
  follows: ["task", "job"] as Key,
  /** `[…, id]` holds an `OldWriter`. */
  writers: ["writer"] as Key,
} as const;

export interface OldJob extends JobSighting {
  statusPath?: string;
  result?: Payload | null;
}

export interface OldAttempt {
  attempt: number;
  state: State;
  fingerprint: string;
  job: JobSighting | null;
  code?: string;
  abandoned?: true;
  endedAt: number;
}

export interface OldDoubt {
  /** When the first doubtful send began. */
  firstAt: number;
  /** The same, unless an operator has ordered a resend since. */
  since: number;
  credential: string;
  streak: number;
}

interface OldCommon {
  key: string;
  attempt: number;
  request: {
    path: string;
    fingerprint: string;
    headers: Record<string, string>;
    body: Payload | null;
  };
  deadline: number | null;
  sends: Send[];
  earlier: OldAttempt[];
  notBefore?: number;
  keyOwner?: { jobId: string | null };
  abandoned?: true;
  createdAt: number;
  updatedAt: number;
}

interface OldUnsettled {
  dueAt: number;
  failures: number;
  failure?: Failure;
}

export type OldSubmit =
  & OldCommon
  & (
    | OldUnsettled & { state: "queued" }
    | OldUnsettled & {
      state: "in_doubt";
      sending: Sending2 | null;
      doubt: OldDoubt | null;
      stop?: "withdrawal" | "refusal";
    }
    | {
      state: "accepted";
      settledAt: number;
      job: OldJob | null;
      receipt: Payload | null;
      sync?: true;
      origin: "created" | "recovered" | "found";
      /** The hold on the receipt. */
      microUsd?: number;
    }
    | { state: "rejected"; settledAt: number; failure: Failure; job: OldJob | null }
    /** It has no `held` if a person withdrew it. */
    | { state: "withdrawn"; settledAt: number; held?: Held }
    | {
      state: "parked";
      doubt: OldDoubt;
      reason: ParkReason;
      lookUp: "not_found" | "unreadable";
      failure?: Failure;
    }
  );

export interface OldJobLink {
  key: string;
  attempt: number;
}

export interface OldFollow {
  since: number;
  webhook?: Payload;
}

export interface OldWriter {
  /** The number of submits in each state, and of undelivered `events`. */
  counts: Record<string, number>;
}
