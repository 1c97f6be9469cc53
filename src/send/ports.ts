// What the service needs of the parts that are built on top of the records.
import type { Bytes } from "../base/text.ts";
import type { InDoubt, Job, Queued, Submit } from "../model/submit.ts";

/** A first send that is announced in the same commit that stores its submit, which saves a commit. */
export interface HeadStart {
  begun: InDoubt;
  /** The commit is on disk, so the send may leave. */
  go(): void;
  /** The commit was not made. */
  giveUp(): void;
}

/** Gets submits sent. send/workers.ts is the one that there is. */
export interface Dispatcher {
  /** A head start, if the submit may be sent at this moment. */
  headStart(submit: Queued, body: Bytes): HeadStart | null;
  /** Makes sure that an open submit is being worked on. */
  workOn(id: string): void;
  /** Withdraws a queued submit if no caller waits for it any more, and returns the record. */
  withdrawIfUnwanted(id: string): Promise<Submit>;
}

/** Brings news of jobs into their records. observe/poller.ts is the one that there is. */
export interface JobPoller {
  /** The earliest time at which the job should be polled again. */
  nextAt(jobId: string): number;
  /** Polls the job for a caller who waits. It never rejects. */
  refresh(submit: Submit, job: Job): Promise<void>;
}
