// What release 0.2.0 stored, where format 3 differs: its latest attempt was spread over the record.
import type { Failure } from "../../base/errors.ts";
import type { Charge, Job } from "../../model/charge.ts";
import type {
  Accepted,
  Common as AttemptCommon,
  Parked,
  Queued,
  State,
  StoredRequest,
  Submit,
  Withdrawn,
} from "../../model/submit.ts";

type Kept =
  | "deadline"
  | "maxSpendMicros"
  | "sends"
  | "keyIsSpent"
  | "stopped"
  | "abandoned"
  | "dismissed"
  | "updatedAt";

export interface Common2
  extends Omit<Submit, "attempts" | "replacedBy">, Pick<AttemptCommon, Kept> {
  attempt: number;
  /** The fingerprint is empty for a job that was found at Sume. */
  request: StoredRequest & { fingerprint: string };
  earlier: Earlier2[];
  /** While the submit is in doubt or parked, the last one stands for that doubt. */
  charges: Charge2[];
  notBefore?: number;
  keyOwner?: { jobId: string | null };
  /** The ids of the bulk withdrawals that were in force before it was opened. */
  exemptFrom?: string[];
}

export interface Charge2 extends Pick<Charge, "state" | "micros" | "hour" | "since"> {
  attempt: number;
  jobId: string | null;
}

export interface Earlier2 {
  attempt: number;
  state: State;
  fingerprint: string;
  job: Job | null;
  code?: string;
  abandoned?: true;
  endedAt: number;
}

export interface Sending2 {
  owner: string;
  serial: number;
  at: number;
  sumeAt?: number;
  /** Format 1 never noted Sume's time, so its `at` is believed. */
  fromFormat1?: true;
  credential: string;
}

export interface Doubt2 {
  since: number;
  sumeSince?: number;
  /** Either of these is set if `since` cannot be trusted. */
  datedBy?: string;
  ageUnknown?: true;
  credential: string;
  streak: number;
  /** An operator's resend that may make a second job. It is "reserved" while it is being sent. */
  resend?: "ordered" | "reserved";
}

type Unsettled2 = Pick<Queued, "failures" | "failure" | "waiters" | "foreignRefusals"> & {
  dueAt: number;
};
type Ended2 = Pick<Accepted, "settledAt" | "lateResultAt" | "erased">;

export type Submit2 =
  & Common2
  & (
    | Unsettled2 & { state: "queued" }
    | Unsettled2 & {
      state: "in_doubt";
      sending: Sending2 | null;
      doubt: Doubt2 | null;
      halt?: "refused" | "caller_left";
    }
    | Ended2 & Pick<Accepted, "state" | "receipt" | "sync" | "origin"> & { job: Job | null }
    | Ended2 & { state: "rejected"; failure: Failure; job: Job | null }
    | Ended2 & Pick<Withdrawn, "state" | "held">
    | Pick<Parked, "state" | "reason" | "lookUp" | "failure"> & { doubt: Doubt2 }
  );
