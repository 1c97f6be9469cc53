// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
// The pieces that several pages share.
import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import type { Failure } from "../../base/errors.ts";
import { isoTime } from "../../base/text.ts";
import { failureOf, jobOf, PARK_REASONS, type State, type Submit } from "../../submits/submit.ts";
import { chargeOf } from "../charge.ts";
import { ago, readableKey, utc } from "../format.ts";
import { linkTo } from "../links.ts";

export const STATE_NAMES: Record<State, string> = {
  queued: "Queued",
  in_doubt: "In doubt",
  accepted: "Accepted",
  rejected: "Rejected",
  withdrawn: "Withdrawn",
  parked: "Parked",
};

export type Tone = "good" | "warn" | "bad" | "busy" | "plain";

export const STATE_TONES: Record<State, Tone> = {
  queued: "busy",
  in_doubt: "busy",
  accepted: "good",
  rejected: "bad",
  withdrawn: "plain",
  parked: "warn",
};

export function Section({ title, aside, children }: {
  title: string;
  aside?: Child;
  children: Child;
}): JSX.Element {
  return (
    <section>
      <div class="heading">
        <h2>{title}</h2>
        <span class="quiet">{aside}</span>
      </div>
      {children}
    </section>
  );
}

export function Row({ tone, label, end, children }: {
  tone: Tone;
  label: string;
  end?: Child;
  children: Child;
}): JSX.Element {
  return (
    <li>
      <span class={`badge ${tone}`}>{label}</span>
      <div class="what">{children}</div>
      <div class="end">{end}</div>
    </li>
  );
}

export function Ago({ at, now }: { at: number; now: number }): JSX.Element {
  return <time datetime={isoTime(at)} title={utc(at)}>{ago(at, now)}</time>;
}

export function KeyLink({ of }: { of: string }): JSX.Element {
  return <a class="key" href={linkTo("submit", { key: of })}>{of}</a>;
}

/** A block of its own, so that a direction override in an id cannot reorder the words around it. */
export function KeyAsTyped({ of }: { of: string }): JSX.Element {
  const readable = readableKey(of);
  return <>{readable !== of && <p class="quiet">{readable}</p>}</>;
}

export function ErrorLine({ cause }: { cause: Failure | undefined }): JSX.Element {
  return (
    <>
      {cause && (
        <p class="quiet message">
          <code>{cause.error.code}</code> {cause.error.message}
        </p>
      )}
    </>
  );
}

/** Why a submit is held up, or why it ended with no job. */
export function Why({ submit }: { submit: Submit }): JSX.Element {
  return submit.state === "parked"
    ? <p class="quiet">Sending stopped: {PARK_REASONS[submit.reason]}.</p>
    : <ErrorLine cause={failureOf(submit)} />;
}

export function SubmitRow({ submit, now }: { submit: Submit; now: number }): JSX.Element {
  const { key, state, attempt, updatedAt } = submit;
  const { answer, headline } = chargeOf(submit);
  const job = jobOf(submit);
  return (
    <Row
      tone={STATE_TONES[state]}
      label={STATE_NAMES[state]}
      end={
        <>
          <strong class={answer}>{headline}</strong>
          <Ago at={updatedAt} now={now} />
        </>
      }
    >
      <KeyLink of={key} />
      <KeyAsTyped of={key} />
      {job && (
        <p class="quiet">
          <code>{job.id}</code> last seen {job.status}
          {attempt > 1 && `, attempt ${attempt}`}
        </p>
      )}
      <Why submit={submit} />
    </Row>
  );
}

export function SubmitRows({ submits, now, none }: {
  submits: Submit[];
  now: number;
  none: string;
}): JSX.Element {
  if (submits.length === 0) return <p class="card empty">{none}</p>;
  return (
    <ul class="card rows">{submits.map((submit) => <SubmitRow submit={submit} now={now} />)}</ul>
  );
}

/** The answer to "was it charged?". */
export function ChargeCard({ submit }: { submit: Submit }): JSX.Element {
  const { answer, headline, detail } = chargeOf(submit);
  return (
    <div class="card charge">
      <strong class={answer}>{headline}</strong>
      <p>{detail}</p>
    </div>
  );
}
