import type { JSX } from "hono/jsx/jsx-runtime";
import type { Charge, ChargeState } from "../../model/charge.ts";
import { jobsOf } from "../../model/charges.ts";
import type { Attempt, Submit } from "../../model/submit.ts";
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
      <ul class="rows">
        {submit.attempts.flatMap((attempt) =>
          attempt.charges.map((charge) => (
            <Entry submit={submit} attempt={attempt} charge={charge} />
          ))
        )}
      </ul>
    </div>
  );
}

function Entry(
  { submit, attempt, charge }: { submit: Submit; attempt: Attempt; charge: Charge },
): JSX.Element {
  const { job, state, micros } = charge;
  const [label, tone] = CHARGE_WORDS[state];
  const isResult = job !== null && jobsOf(submit).includes(job);
  const amount = <strong>{micros === null ? "Amount unknown" : dollars(micros)}</strong>;
  return (
    <Row tone={tone} label={label} end={amount}>
      <p>
        Attempt {attempt.number}: {job ? <Code text={job.id} /> : unnamed(charge)}
      </p>
      <p class="quiet">
        {isResult ? <JobStatus submit={submit} job={job} /> : noteOn(attempt, charge)}
      </p>
    </Row>
  );
}

function unnamed({ state }: Charge): string {
  return state === "possible" ? "Sume may have a job" : "a job that Sume did not name";
}

/** Only a parked submit knows how its last look-up went, so no other is said to have had one. */
function noteOn(attempt: Attempt, charge: Charge): string {
  if (charge.job !== null) {
    return charge.state === "refunded" ? "" : "Sume has this job under the attempt's key.";
  }
  if (charge.state !== "possible") return "";
  const isDoubt = charge.role === "doubt";
  if (isDoubt && attempt.state === "in_doubt") {
    return "A send is under way or its answer was lost. The sidecar is finding out.";
  }
  if (isDoubt && attempt.state === "parked") {
    return attempt.lookUp === "not_found"
      ? "A send got no clear answer. Sume's list of jobs showed none with this key."
      : "A send got no clear answer, and Sume's list of jobs could not be read.";
  }
  return "Nothing has shown whether it does. Look for this attempt's key among Sume's jobs.";
}
