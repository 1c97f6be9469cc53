// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import type { ChargeState } from "../../model/charge.ts";
import { type ChargeEntry, jobsOf, type Submit } from "../../model/submit.ts";
import { chargeOf } from "../charge.ts";
import { dollars } from "../format.ts";
import type { Tone } from "../words.ts";
import { Code, Row } from "./parts.tsx";
import { JobStatus } from "./submit_rows.tsx";

const CHARGE_WORDS: Record<ChargeState, [name: string, Tone]> = {
  possible: ["Possible", "warn"],
  held: ["Held", "busy"],
  charged: ["Charged", "good"],
  refunded: ["Refunded", "plain"],
};

/** The answer to "was it charged?", with a row for each job that exists or may exist. */
export function ChargeCard({ submit }: { submit: Submit }): JSX.Element {
  const { answer, headline } = chargeOf(submit);
  return (
    <div class="card charge">
      <strong class={answer}>{headline}</strong>
      <ul class="rows">{submit.charges.map((entry) => <Entry submit={submit} entry={entry} />)}</ul>
    </div>
  );
}

function Entry({ submit, entry }: { submit: Submit; entry: ChargeEntry }): JSX.Element {
  const { attempt, jobId, state, micros } = entry;
  const [label, tone] = CHARGE_WORDS[state];
  const job = jobsOf(submit).find(({ id }) => id === jobId);
  const amount = <strong>{micros === null ? "Amount unknown" : dollars(micros)}</strong>;
  return (
    <Row tone={tone} label={label} end={amount}>
      <p>
        Attempt {attempt}: {jobId === null ? unnamed(entry) : <Code text={jobId} />}
      </p>
      <p class="quiet">{job ? <JobStatus submit={submit} job={job} /> : noteOn(submit, entry)}</p>
    </Row>
  );
}

function unnamed({ state }: ChargeEntry): string {
  return state === "possible" ? "Sume may have a job" : "a job that Sume did not name";
}

/** Only a parked submit knows how its last look-up went, so no other is said to have had one. */
function noteOn(submit: Submit, entry: ChargeEntry): string {
  if (entry.jobId !== null) {
    return entry.state === "refunded" ? "" : "Sume has this job under the attempt's key.";
  }
  if (entry.state !== "possible") return "";
  const isLive = entry === submit.charges.at(-1);
  if (isLive && submit.state === "in_doubt") {
    return "A send is under way or its answer was lost. The sidecar is finding out.";
  }
  if (isLive && submit.state === "parked") {
    return submit.lookUp === "not_found"
      ? "A send got no clear answer. Sume's list of jobs showed none with this key."
      : "A send got no clear answer, and Sume's list of jobs could not be read.";
  }
  return "Nothing has shown whether it does. Look for this attempt's key among Sume's jobs.";
}
