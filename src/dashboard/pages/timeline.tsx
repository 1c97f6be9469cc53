import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import { isoTime } from "../../base/text.ts";
import { endOf } from "../../base/wait.ts";
import { jobsOf } from "../../model/charges.ts";
import {
  type Attempt,
  type HistoryEntry,
  latest,
  PARK_REASONS,
  type Send,
  type Submit,
} from "../../model/submit.ts";
import { isDead, isTerminal } from "../../model/sume_terms.ts";
import { capitalised, countdown, utc } from "../format.ts";
import { useView } from "../view.tsx";
import { STATE_WORDS, type Tone } from "../words.ts";
import { Code, ErrorLine } from "./parts.tsx";
import { Why } from "./submit_rows.tsx";

interface Step {
  at?: number;
  tone: Tone;
  title: string;
  note?: Child;
}

const SEND_WORDS: Record<Send["outcome"], [Tone, string]> = {
  accepted: ["good", "Sent, and Sume accepted"],
  nothing_created: ["plain", "Tried, and nothing was created"],
  doubt: ["warn", "Sent, with no clear answer"],
  rejected: ["bad", "Sent, and Sume refused"],
};

const HISTORY_WORDS: Record<HistoryEntry["event"], [Tone, string]> = {
  attempt_started: ["busy", "started"],
  resubmitted: ["busy", "submitted again"],
  reopened: ["busy", "reopened"],
  rejected: ["bad", "rejected"],
  withdrawal_asked: ["plain", "told to stop"],
  withdrawn: ["plain", "withdrawn"],
  parked: ["warn", "parked"],
  resent: ["busy", "to be sent again"],
  abandoned: ["warn", "abandoned"],
  adopted: ["good", "matched with its job"],
  erased: ["plain", "erased"],
};

/** Any other reason is an error's code. */
const REASONS = new Map<string, string>(Object.entries({
  ...PARK_REASONS,
  on_request: "a person asked for it",
  called_again: "the app called again",
  look_up: "found in Sume's list of jobs",
  webhook: "named by a webhook from Sume",
  operator: "named by an operator",
  reconcile: "found by reconciling with Sume",
  restore: "found after the store was restored",
}));

/** A submit from its first call to now, through all of its attempts. */
export function Timeline({ submit }: { submit: Submit }): JSX.Element {
  const { createdAt, history, attempts } = submit;
  const { state } = latest(submit);
  const past = [
    ...history.map(historyStep),
    ...attempts.flatMap(({ sends }) => sends.map(sendStep)),
    ...foundJob(latest(submit)),
    ...jobEnds(submit),
  ]
    .sort((a, b) => a.at - b.at);
  const [name, tone] = STATE_WORDS[state];
  const steps: Step[] = [
    { at: createdAt, tone: "plain", title: "First call stored" },
    ...past,
  ];
  if (state !== "accepted") {
    steps.push({ tone, title: `Now ${name.toLowerCase()}`, note: <Now submit={submit} /> });
  }
  return (
    <ol class="card timeline">
      {steps.map(({ at, tone, title, note }) => (
        <li>
          <div>
            <strong class={`dot ${tone}`}>{title}</strong>
            <div class="quiet">{note}</div>
          </div>
          {at !== undefined && <time datetime={isoTime(at)}>{utc(at)}</time>}
        </li>
      ))}
    </ol>
  );
}

function historyStep({ at, attempt, event, reason }: HistoryEntry): Required<Step> {
  const [tone, what] = HISTORY_WORDS[event];
  const words = reason && REASONS.get(reason);
  const note = words ? `${capitalised(words)}.` : reason ? <Code text={reason} /> : null;
  return { at, tone, title: `Attempt ${attempt} ${what}`, note };
}

function sendStep({ at, outcome, status, code, apiRequestId }: Send): Required<Step> {
  const [tone, title] = SEND_WORDS[outcome];
  const note = (
    <>
      {status ? `HTTP ${status}` : "No answer"} {code && <Code text={code} />}
      {apiRequestId && " · Sume's request id "}
      {apiRequestId && <Code text={apiRequestId} />}
    </>
  );
  return { at, tone, title, note };
}

function foundJob(attempt: Attempt): Required<Step>[] {
  if (attempt.state !== "accepted" || attempt.origin === "created") return [];
  const note = attempt.origin === "recovered"
    ? "The job of a send that was in doubt has been found."
    : "Sume had a job under this key already.";
  return [{ at: attempt.settledAt, tone: "good", title: "Accepted", note }];
}

function jobEnds(submit: Submit): Required<Step>[] {
  return jobsOf(submit).flatMap(({ id, status, seenAt }) => {
    if (!isTerminal(status) || seenAt === undefined) return [];
    const tone = isDead(status) ? "bad" : "good";
    return { at: seenAt, tone, title: `Job ${status}`, note: <Code text={id} /> };
  });
}

function Now({ submit }: { submit: Submit }): JSX.Element {
  const attempt = latest(submit);
  return (
    <>
      <Why submit={submit} />
      {attempt.state === "parked" && <ErrorLine cause={attempt.failure} />}
      <p>{noteOn(attempt, useView().now)}</p>
    </>
  );
}

function noteOn(attempt: Attempt, now: number): string {
  switch (attempt.state) {
    case "withdrawn":
      return attempt.held ? "It could not be sent before its caller's wait ended." : "";
    case "accepted":
    case "rejected":
    case "parked":
      return "";
    default:
      if (attempt.state === "in_doubt" && attempt.sending) return "A send is under way.";
      if (attempt.state === "in_doubt" && (attempt.stopped || attempt.halt)) {
        return "Looking for its job at Sume.";
      }
  }
  const leftMs = endOf(attempt.due, now) - now;
  return leftMs > 0 ? `The next send is due in ${countdown(leftMs)}.` : "";
}
