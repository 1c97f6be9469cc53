// The shapes of what the sidecar answers and posts. The views, the command line and the OpenAPI
// document take their types from here. Nothing is validated against them at run time.
import * as v from "valibot";
import { CHARGE_STATES } from "../model/charge.ts";
import { CANCEL_OUTCOMES } from "../model/outcome.ts";
import { HISTORY_EVENTS, PARK_REASONS, STATES } from "../model/submit.ts";
import { JOB_STATUSES, SCOPES, WAIT_REASONS } from "../model/sume_terms.ts";
import { about, named } from "./schemas.ts";

export const Time = v.pipe(v.string(), v.isoTimestamp());
export const Integer = v.pipe(v.number(), v.integer());
const State = v.picklist(STATES);
const ParkReason = v.picklist(Object.keys(PARK_REASONS));
const job = {
  id: v.string(),
  status: v.picklist(JOB_STATUSES),
  unreadable_since: v.optional(about(Time, "Set while Sume keeps refusing to show the job.")),
};

/** Whose a submit is and what it has cost. Every view and every event has these. */
const facts = {
  tenant: v.nullable(v.string()),
  batch: v.nullable(v.string()),
  run: v.optional(
    v.object({ tenant: v.string(), order: v.string(), format: v.string(), version: v.string() }),
  ),
  message: v.optional(
    v.object({ id: v.string(), item: v.union([Integer, v.string()]), purpose: v.string() }),
  ),
  charges: about(
    v.array(v.object({
      attempt: Integer,
      job_id: v.nullable(v.string()),
      state: v.picklist(CHARGE_STATES),
      usd: about(v.nullable(v.string()), "Dollars as a decimal, or null if unknown."),
    })),
    "One entry for each job that exists or may exist, in any attempt.",
  ),
};

export type ErrorView = v.InferOutput<typeof ErrorView>;
export const ErrorView = v.looseObject({
  code: v.string(),
  message: v.string(),
  retryable: about(v.boolean(), "Whether to repeat the same call. That is always safe."),
  retry_after_seconds: v.nullable(v.number()),
  source: v.picklist(["once", "sume"]),
  details: v.looseObject({}),
});

const summary = {
  key: v.string(),
  attempt: Integer,
  idempotency_key: about(v.string(), "The key that Sume receives for this attempt."),
  state: State,
  job: v.nullable(v.object({
    ...job,
    artifacts: v.optional(about(v.array(v.unknown()), "Once the job has completed.")),
    result: v.optional(
      about(v.looseObject({}), "Sume's whole result, if it has more than artifacts."),
    ),
    error: v.optional(about(v.unknown(), "Once the job has failed or been canceled.")),
  })),
  ...facts,
  next_attempt: v.optional(about(Integer, "The attempt to ask for, since this one is spent.")),
  url: v.string(),
  created_at: Time,
  updated_at: Time,
};

const Sends = v.array(v.object({
  at: Time,
  outcome: v.picklist(["accepted", "nothing_created", "doubt", "rejected"]),
  status: v.nullable(Integer),
  code: v.nullable(v.string()),
  api_request_id: v.nullable(v.string()),
}));

const detail = {
  ...summary,
  path: v.string(),
  deadline: about(v.nullable(Time), "Null once the submit has been handed over."),
  waiting_for: about(
    v.nullable(v.picklist(WAIT_REASONS)),
    "Why a queued submit has not been sent yet.",
  ),
  reason: v.optional(about(ParkReason, "Why it is parked.")),
  error: v.optional(ErrorView),
  sends: Sends,
  attempts: v.array(v.object({
    attempt: Integer,
    idempotency_key: v.string(),
    state: State,
    job: v.nullable(v.object(job)),
    code: v.nullable(v.string()),
    sends: about(Sends, "Its first send and its last."),
    updated_at: Time,
  })),
};

const receipt = about(
  v.unknown(),
  "Sume's success body. Null before acceptance, for a job found by look-up, and after retention.",
);

export type SubmitView = v.InferOutput<typeof SubmitView>;
const SubmitView = v.object(summary);

export type DetailView = v.InferOutput<typeof DetailView>;
const DetailView = v.object(detail);

export type SubmitAnswer = v.InferOutput<typeof SubmitAnswer>;
export const SubmitAnswer = named(
  "Submit",
  v.object({
    ...summary,
    replayed: about(v.boolean(), "False only for the call that caused the job."),
    waiting_for: v.optional(detail.waiting_for),
    receipt,
  }),
);

export type DryRunView = v.InferOutput<typeof DryRunView>;
export const DryRunView = named(
  "DryRun",
  v.object({
    dry_run: v.literal(true),
    key: v.nullable(v.string()),
    would: v.picklist(["send", "replay", "refuse"]),
    price_usd: about(v.nullable(v.string()), "Null if no price can be found."),
    error: v.nullable(ErrorView),
  }),
);

export type HistoryView = v.InferOutput<typeof HistoryView>;
const HistoryView = v.array(
  v.object({
    at: Time,
    attempt: Integer,
    event: v.picklist(HISTORY_EVENTS),
    reason: v.nullable(v.string()),
  }),
);

export type SubmitDetail = v.InferOutput<typeof SubmitDetail>;
export const SubmitDetail = named(
  "SubmitDetail",
  v.object({ ...detail, history: HistoryView, receipt }),
);

export type CancelAnswer = v.InferOutput<typeof CancelAnswer>;
export const CancelAnswer = named(
  "Cancellation",
  v.object({
    outcome: about(
      v.picklist(CANCEL_OUTCOMES),
      "`in_doubt` means that sending has stopped, and a job may exist.",
    ),
    submit: DetailView,
  }),
);

export const NextCursor = about(
  v.nullable(v.string()),
  "A page can be short: go on until this is null.",
);

export type SubmitPage = v.InferOutput<typeof SubmitPage>;
export const SubmitPage = named(
  "SubmitPage",
  v.object({ submits: v.array(DetailView), next_cursor: NextCursor }),
);

export type PauseView = v.InferOutput<typeof PauseView>;
const PauseView = v.object({
  scope: v.picklist(SCOPES),
  until: v.nullable(Time),
  retry_after_seconds: v.nullable(Integer),
  error: ErrorView,
});

export type Pauses = v.InferOutput<typeof Pauses>;
export const Pauses = named("Pauses", v.object({ pauses: v.array(PauseView) }));

export const Status = named("Status", v.object({ status: v.string() }));

export const Failure = named(
  "Failure",
  v.object({ error: ErrorView, submit: v.optional(SubmitView) }),
);

export const AnyFailure = named("AnyFailure", v.looseObject({ error: v.looseObject({}) }));

export const Event = named(
  "Event",
  v.looseObject({
    event: v.picklist([
      "job.completed",
      "job.failed",
      "job.canceled",
      "submit.rejected",
      "submit.parked",
      "submit.withdrawn",
    ]),
    status: v.picklist(["OK", "ERROR"]),
    job_id: v.optional(v.string()),
    request_id: v.optional(about(v.string(), "The job's id, as in Sume's own webhooks.")),
    payload: v.optional(v.looseObject({ artifacts: v.array(v.unknown()) })),
    error: v.optional(v.unknown()),
    reason: v.optional(ParkReason),
    submit: v.optional(v.object({ key: v.string(), attempt: Integer, ...facts })),
  }),
);
