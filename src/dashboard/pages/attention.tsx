// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import type { CallerApp, PauseState, ProblemGroup, Suspect } from "../../app.ts";
import { failureOf, JOB_UNREADABLE } from "../../model/outcome.ts";
import { causeOf } from "../../model/problem.ts";
import { liftLabel } from "../actions/pauses.tsx";
import { countdown, counted, number } from "../format.ts";
import { listLink, PATHS } from "../links.ts";
import { useView } from "../view.tsx";
import { OUTCOME_WORDS, PAUSE_TITLES, problemName } from "../words.ts";
import { EventRow } from "./events.tsx";
import { ActionLink, Ago, Code, ErrorLine, KeyLink, Row, Rows, Said, Section } from "./parts.tsx";
import { SubmitRow } from "./submit_rows.tsx";

const SHOWN = 5;
const CAUSES_SHOWN = 12;
/** Events that have not been tried yet stand in line before those that failed. */
const EVENTS_READ = 100;
/** One request under several keys is no longer news after this long. */
const NEWS_MS = 24 * 3_600_000;

export async function needsAPerson(app: CallerApp): Promise<JSX.Element> {
  const { runtime, submits, workspace } = app;
  const [parked, { groups, causes }, { events }, overBudget] = await Promise.all([
    submits.list({ state: "parked", limit: SHOWN }),
    workspace.problems(CAUSES_SHOWN),
    workspace.events({ limit: EVENTS_READ }),
    workspace.countWaiting("budget"),
  ]);
  const failing = events.filter(({ value }) => value.failures > 0).slice(0, SHOWN);
  const suspects = workspace.activity().suspects.filter(({ at }) => at > runtime.now() - NEWS_MS)
    .slice(0, SHOWN);
  const unreadable = workspace.count(JOB_UNREADABLE);
  const rows = [
    ...workspace.pauses().map((pause) => <PauseRow pause={pause} />),
    overBudget > 0 && (
      <Row tone="warn" label="Budget" end={<a href={PATHS.budgets}>See the budgets</a>}>
        <p>Waiting for room in a budget: {counted(overBudget, "submit")}</p>
      </Row>
    ),
    ...parked.submits.map((submit) => <SubmitRow submit={submit} />),
    parked.nextCursor !== null && (
      <li class="more">
        <a href={listLink({ state: "parked" })}>
          All {number(workspace.count("parked"))} parked submits
        </a>
      </li>
    ),
    ...groups.map((group) => <ProblemRow group={group} />),
    causes > CAUSES_SHOWN && (
      <li class="more">
        {counted(causes - CAUSES_SHOWN, "rarer cause")} will show as these are cleared.
      </li>
    ),
    unreadable > 0 && (
      <Row tone="warn" label="Unreadable">
        <a href={listLink({ code: JOB_UNREADABLE })}>
          Sume will not show the job of {counted(unreadable, "submit")}
        </a>
        <p class="quiet">
          Their status and cost may be out of date. Check what the Sume key may read.
        </p>
      </Row>
    ),
    ...failing.map((event) => <EventRow event={event} />),
    failing.length > 0 && workspace.count("events") > failing.length && (
      <li class="more">
        <a href={PATHS.events}>All {number(workspace.count("events"))} undelivered events</a>
      </li>
    ),
    ...suspects.map((suspect) => <SuspectRow suspect={suspect} />),
  ];
  const pause = !workspace.pause("manual") && (
    <ActionLink action="pause" label="Pause everything" small />
  );
  return (
    <Section title="Needs a person" aside={pause}>
      <Rows none="Nothing. No pause, parked submit, failed job, rejection or failing event.">
        {rows.filter((row) => row !== false)}
      </Rows>
    </Section>
  );
}

function PauseRow({ pause }: { pause: PauseState }): JSX.Element {
  const { scope, cause, endsBy } = pause;
  const label = endsBy === "person" ? "Resume" : "Lift";
  return (
    <Row
      tone="warn"
      label="Paused"
      end={
        <>
          <strong>{endOf(pause, useView().now)}</strong>
          <ActionLink
            action="lift"
            params={{ scope }}
            label={label}
            name={liftLabel(pause)}
            small
          />
        </>
      }
    >
      <p>{PAUSE_TITLES[scope]}</p>
      {(endsBy === "funds" || endsBy === "probe") && <ErrorLine cause={cause} />}
    </Row>
  );
}

function endOf({ endsBy, until }: PauseState, now: number): string {
  if (endsBy === "person") return "Until someone resumes";
  if (endsBy === "catch_up") return "It ends by itself";
  if (endsBy === "funds") return "Until a top-up, or an accepted request";
  return until > now ? `Next try in ${countdown(until - now)}` : "The next send is a probe";
}

function ProblemRow({ group: { problem, count, newest } }: { group: ProblemGroup }): JSX.Element {
  const { outcome } = causeOf(problem);
  const [label, tone] = OUTCOME_WORDS[outcome];
  const what = `${counted(count, outcome === "failed" ? "job" : "submit")} ${problemName(problem)}`;
  const params = { problem };
  return (
    <Row
      tone={tone}
      label={label}
      end={
        <span class="links">
          <ActionLink
            action="retry_list"
            params={params}
            label="Retry"
            name={`Retry ${what}`}
            small
          />
          <ActionLink
            action="dismiss_list"
            params={params}
            label="Dismiss"
            name={`Dismiss ${what}`}
            small
          />
        </span>
      }
    >
      <a href={listLink(params)}>
        <Said text={what} />
      </a>
      <p class="quiet">
        Newest: <KeyLink of={newest.key} />
      </p>
      <ErrorLine cause={failureOf(newest)} />
    </Row>
  );
}

function SuspectRow({ suspect }: { suspect: Suspect }): JSX.Element {
  const { path, keys: [first, last], count, at } = suspect;
  return (
    <Row tone="warn" label="Fresh keys" end={<Ago at={at} />}>
      <p>One request came under {number(count)} keys. Is the key made inside a retry loop?</p>
      <p class="quiet">
        <Code text={path} /> from <KeyLink of={first} /> to <KeyLink of={last} />
      </p>
    </Row>
  );
}
