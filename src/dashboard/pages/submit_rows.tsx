// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
// How a submit is shown in a list, and the lines of that which its own page has too.
import type { JSX } from "hono/jsx/jsx-runtime";
import type { Job } from "../../model/charge.ts";
import { jobOf } from "../../model/charges.ts";
import { failureOf, outcomeOf } from "../../model/outcome.ts";
import { readableKey } from "../../model/readable_key.ts";
import { latest, PARK_REASONS, type Submit } from "../../model/submit.ts";
import { isTerminal } from "../../model/sume_terms.ts";
import { chargeOf } from "../charge.ts";
import { useView } from "../view.tsx";
import { OUTCOME_WORDS, STATE_WORDS, type Tone, WAITS_FOR } from "../words.ts";
import { Ago, Code, ErrorLine, KeyLink, Row, Rows, Said } from "./parts.tsx";

/** Its state, or for an accepted one whose job came to nothing, that. */
export function badgeOf(submit: Submit): [name: string, Tone] {
  const outcome = outcomeOf(submit);
  return outcome === "failed" || outcome === "canceled"
    ? OUTCOME_WORDS[outcome]
    : STATE_WORDS[latest(submit).state];
}

export function SubmitRows({ submits, none }: { submits: Submit[]; none: string }): JSX.Element {
  return <Rows none={none}>{submits.map((submit) => <SubmitRow submit={submit} />)}</Rows>;
}

export function SubmitRow({ submit }: { submit: Submit }): JSX.Element {
  const [{ key }, { number: attempt, updatedAt }] = [submit, latest(submit)];
  const { answer, headline } = chargeOf(submit);
  const [label, tone] = badgeOf(submit);
  const job = jobOf(submit);
  return (
    <Row
      tone={tone}
      label={label}
      end={
        <>
          <strong class={answer}>{headline}</strong>
          <Ago at={updatedAt} />
        </>
      }
    >
      <KeyLink of={key} />
      <GivenIds submit={submit} />
      {job && (
        <p class="quiet">
          {attempt > 1 && `Attempt ${attempt}: `}
          <Code text={job.id} /> <JobStatus submit={submit} job={job} />
        </p>
      )}
      <Why submit={submit} />
    </Row>
  );
}

/** The ids as people wrote them. A record from release 0.1.0 has only its key. */
export function GivenIds({ submit }: { submit: Submit }): JSX.Element {
  const { key, tenant, batch, ids } = submit;
  const named = Object.entries({
    "Tenant": tenant,
    "Order": ids?.run?.order,
    "Message": ids?.message?.id,
    "Batch": batch,
    "Key": ids || readableKey(key) === key ? undefined : readableKey(key),
  }).flatMap(([name, id]) =>
    id === undefined ? [] : (
      <span>
        {name} <Said text={id} />
      </span>
    )
  );
  return <>{named.length > 0 && <p class="quiet ids">{named}</p>}</>;
}

/** A job's status, and unless that is final, how old it is and whether Sume can be read. */
export function JobStatus({ submit, job }: { submit: Submit; job: Job }): JSX.Element {
  const { status, errorCode, seenAt, unreadable } = job;
  if (isTerminal(status)) {
    return (
      <>
        {errorCode ? `${status} with ` : status}
        {errorCode && <Code text={errorCode} />}
      </>
    );
  }
  const read = useView().app.submits.lastRead(job);
  const attempt = latest(submit);
  const acceptedAt = attempt.state === "accepted" && job.id === attempt.jobId
    ? attempt.settledAt
    : submit.createdAt;
  return (
    <>
      last seen {status} <Ago at={Math.max(read.at ?? 0, seenAt ?? acceptedAt)} />
      {(unreadable || read.isFailing) && (
        <strong class="maybe">
          . {unreadable
            ? `Sume will not show this job (HTTP ${unreadable.status})`
            : "Sume cannot be read now"}, so this may be out of date.
        </strong>
      )}
    </>
  );
}

/** Why a submit is held up, or why it ended with no job. */
export function Why({ submit }: { submit: Submit }): JSX.Element {
  const attempt = latest(submit);
  if (attempt.state === "parked") {
    return <p class="quiet">Sending stopped: {PARK_REASONS[attempt.reason]}.</p>;
  }
  const reason = useView().app.submits.waitingFor(submit);
  return (
    <>
      {reason && <p class="quiet">It waits for {WAITS_FOR[reason]}.</p>}
      <ErrorLine cause={failureOf(submit)} />
    </>
  );
}
