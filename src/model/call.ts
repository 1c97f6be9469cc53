import { type Failure, Refusal } from "../base/errors.ts";
import type { Reply } from "../sume/answer.ts";
import type { Draft, PartialDraft } from "./draft.ts";
import type { GivenIds } from "./keys.ts";
import type { Submit } from "./submit.ts";

/** One caller's request for a submit, through any door. identity.ts builds the part that names it. */
export interface Call {
  /** Null only for a call that is matched by content, which gets a key if it is new. */
  key: string | null;
  attempt?: number;
  ids?: GivenIds;
  tenant?: string;
  batch?: string;
  request: Draft | PartialDraft;
  maxSpendMicros?: number;
  /** Allows a new attempt whatever became of the last one's job. */
  force?: boolean;
  /** Sends again what a person withdrew or abandoned. */
  reopen?: boolean;
  /** Takes the same tenant, path and body as a recent submit's for a repeat of it, whatever the key. */
  byContent?: boolean;
  /** Tells a deliberate second job for the same content from a repeat. The default is 1. */
  take?: number;
  /** For a call that is part of a long action: the rules' version at its start. Later stops cover it. */
  rulesVersion?: number;
  /** Set for a caller that may see nothing but the submits of `tenant`. */
  onlyTenant?: boolean;
}

/** How long a caller stays for the result. */
export interface Wait {
  until: number;
  /** Whether the sidecar is to finish the submit even if nobody waits any more. */
  handsOver?: boolean;
  /** Aborts when the caller hangs up. */
  signal?: AbortSignal;
}

/** A record, with Sume's own answer if that has only just come. */
export interface Snapshot {
  submit: Submit;
  reply?: Reply;
}

/** The record as it stood when a call's wait ended. */
export interface SubmitResult extends Snapshot {
  /** False only for the call that caused the job. */
  replayed: boolean;
}

/** What a call would do. */
export interface DryRun {
  key: string | null;
  would: "send" | "replay" | "refuse";
  /** Null for a refusal that needs no price, and where no price can be found. */
  priceMicros: number | null;
  failure?: Failure;
}

/** A refusal that concerns a stored record. */
export class SubmitRefusal extends Refusal {
  constructor({ failure }: Refusal, readonly submit: Submit) {
    super(failure);
  }
}
