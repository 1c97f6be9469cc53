// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import { objectOf } from "../../base/json.ts";
import { isoTime } from "../../base/text.ts";
import type { JobResult } from "../../submits/job_result.ts";
import {
  type EarlierAttempt,
  isSettled,
  type Job,
  jobOf,
  type Send,
  type Submit,
} from "../../submits/submit.ts";
import { isDead, isTerminal } from "../../sume/answer.ts";
import { countdown, utc } from "../format.ts";
import { ErrorLine, STATE_NAMES, STATE_TONES, type Tone, Why } from "./parts.tsx";

const SEND_OUTCOMES: Record<Send["outcome"], [Tone, string]> = {
  accepted: ["good", "Sent, and Sume accepted"],
  nothing_created: ["plain", "Tried, and nothing was created"],
  doubt: ["warn", "Sent, with no clear answer"],
  rejected: ["bad", "Sent, and Sume refused"],
};

/** A submit from its first call to its job's result. */
export function Timeline({ submit, result, now }: {
  submit: Submit;
  result: JobResult | undefined;
  now: number;
}): JSX.Element {
  const { state, createdAt, updatedAt, earlier, sends } = submit;
  const job = jobOf(submit);
  return (
    <ol class="card timeline">
      <Step tone="plain" title="First call stored" at={createdAt} />
      {earlier.map((old) => <EarlierStep old={old} />)}
      {sends.map((send) => <SendStep send={send} />)}
      <Step
        tone={STATE_TONES[state]}
        title={STATE_NAMES[state]}
        at={isSettled(submit) ? submit.settledAt : updatedAt}
      >
        <Why submit={submit} />
        {submit.state === "parked" && <ErrorLine cause={submit.failure} />}
        <p class="quiet">{noteOn(submit, now)}</p>
      </Step>
      {job && <JobStep job={job} result={result} />}
    </ol>
  );
}

function noteOn(submit: Submit, now: number): string {
  switch (submit.state) {
    case "accepted":
      return {
        created: "",
        recovered: "The job of a send that was in doubt has been found.",
        found: "Sume had a job under this key already.",
      }[submit.origin];
    case "rejected":
      return "";
    case "withdrawn":
      return submit.held ? "It could not be sent before its caller's wait ended." : "On request.";
    case "parked":
      return submit.lookUp === "not_found"
        ? "Sume's list of jobs showed none with this key."
        : "Sume's list of jobs could not be read.";
    default:
      if (submit.state === "in_doubt" && submit.sending) return "A send is under way.";
      if (submit.state === "in_doubt" && (submit.stopped || submit.halt)) {
        return "Looking for its job at Sume.";
      }
      return submit.dueAt > now
        ? `The next send is due in ${countdown(submit.dueAt - now)}.`
        : "Waiting for its turn, or for a pause to end.";
  }
}

function Step({ tone, title, at, children }: {
  tone: Tone;
  title: string;
  at?: number;
  children?: Child;
}): JSX.Element {
  return (
    <li>
      <div>
        <strong class={`dot ${tone}`}>{title}</strong>
        {children}
      </div>
      {at !== undefined && <time datetime={isoTime(at)}>{utc(at)}</time>}
    </li>
  );
}

function EarlierStep({ old }: { old: EarlierAttempt }): JSX.Element {
  const { attempt, state, job, code, endedAt } = old;
  return (
    <Step tone="plain" title={`Attempt ${attempt} was ${state}`} at={endedAt}>
      <p class="quiet">
        {code && <code>{code}</code>} {job && <code>{job.id}</code>} {job?.status}
      </p>
    </Step>
  );
}

function SendStep({ send }: { send: Send }): JSX.Element {
  const { at, outcome, status, code, apiRequestId } = send;
  const [tone, title] = SEND_OUTCOMES[outcome];
  return (
    <Step tone={tone} title={title} at={at}>
      <p class="quiet">
        {status ? `HTTP ${status}` : "No answer"} {code && <code>{code}</code>}
        {apiRequestId && " · Sume's request id "}
        {apiRequestId && <code>{apiRequestId}</code>}
      </p>
    </Step>
  );
}

function JobStep({ job, result }: { job: Job; result: JobResult | undefined }): JSX.Element {
  const { id, status } = job;
  return (
    <Step
      tone={isDead(status) ? "bad" : isTerminal(status) ? "good" : "busy"}
      title={`Job ${status}`}
    >
      <p class="quiet">
        <code>{id}</code>
      </p>
      {!!result?.error && <p class="quiet">{textOf(result.error, "message")}</p>}
      {result?.artifacts?.map((artifact) => {
        const url = textOf(artifact, "url");
        return <p>{/^https?:\/\//.test(url) ? <a href={url} rel="noreferrer">{url}</a> : url}</p>;
      })}
    </Step>
  );
}

/** The usual member of something that Sume wrote, or all of it if it has another shape. */
function textOf(value: unknown, member: string): string {
  const usual = objectOf(value)[member] ?? value;
  return typeof usual === "string" ? usual : JSON.stringify(value);
}
