import { Refusal } from "../base/errors.ts";
import type { Reply } from "../sume/answer.ts";
import type { Admission } from "./admit.ts";
import type { Draft, PartialDraft } from "./draft.ts";
import type { Identity } from "./keys.ts";
import type { Submit } from "./submit.ts";

/** One caller's request for a submit, through either door. */
export interface Call extends Identity {
  /** Whether the caller made the key up, rather than having it derived from ids. */
  keyIsGiven: boolean;
  force: boolean;
  request: Draft | PartialDraft;
}

/** A record, with Sume's own answer if that has only just come. */
export interface Standing {
  submit: Submit;
  reply?: Reply;
}

/** The record as a call left it, and what the call did to it. */
export interface Taken extends Standing {
  kind: Admission["kind"];
}

/** The record as it stood when the call's wait ended. */
export interface Outcome extends Standing {
  /** False only for the call that caused the job. */
  replayed: boolean;
}

/** A refusal that concerns a stored record. */
export class SubmitRefusal extends Refusal {
  constructor({ failure }: Refusal, readonly submit: Submit) {
    super(failure);
  }
}
