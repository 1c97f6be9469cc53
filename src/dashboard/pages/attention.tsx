// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import type { Services } from "../../api/services.ts";
import type { Undelivered } from "../../jobs/outbox.ts";
import type { Suspect } from "../../submits/stats.ts";
import type { Submit } from "../../submits/submit.ts";
import { isPersons, isTimed } from "../../scheduler/pause.ts";
import type { Pause, Scope } from "../../scheduler/pauses.ts";
import { countdown, counted, number } from "../format.ts";
import { linkTo } from "../links.ts";
import { latest } from "../search.ts";
import { Ago, ErrorLine, KeyLink, Row, Section, SubmitRow } from "./parts.tsx";

/** What needs a person. */
export interface Attention {
  pauses: Pause[];
  parked: Submit[];
  rejected: Submit[];
  events: Undelivered[];
  suspects: Suspect[];
  /** Every parked submit, rejected submit and undelivered event, shown or not. */
  totals: { parked: number; rejected: number; events: number };
}

export const PAUSE_TITLES: Record<Scope, string> = {
  write: "Writes wait for Sume's rate limit",
  read: "Reads wait for Sume's rate limit",
  queue_full: "Paid requests wait for room in Sume's queue",
  account: "Paid requests wait for the Sume account",
  catch_up: "Paid requests wait until the store has caught up with Sume",
  manual: "An operator has paused paid requests",
  restored: "The store was restored, and the backlog waits for a person",
  outage: "Sume is not answering",
};

const SHOWN = 5;
/** Events that have not been tried yet stand in line before those that failed. */
const EVENTS_READ = 100;
/** A rejection is final and stays for good, so after this long it is no longer news. */
const NEWS_MS = 24 * 3_600_000;

export async function readAttention(services: Services): Promise<Attention> {
  const { runtime, records, limiter, outbox, stats } = services;
  const { store } = records;
  const since = runtime.now() - NEWS_MS;
  const [parked, rejected, events = []] = await Promise.all([
    latest(records, "parked", SHOWN),
    latest(records, "rejected", SHOWN),
    outbox.list(EVENTS_READ),
  ]);
  return {
    pauses: limiter.pauses.list(),
    parked,
    rejected: rejected.filter(({ updatedAt }) => updatedAt > since),
    events: events.map(({ value }) => value).filter(({ failures }) => failures > 0).slice(0, SHOWN),
    suspects: stats.suspects.filter(({ at }) => at > since).slice(0, SHOWN),
    totals: {
      parked: store.count("parked"),
      rejected: store.count("rejected"),
      events: store.count("events"),
    },
  };
}

export function NeedsAPerson(
  { attention, now }: { attention: Attention; now: number },
): JSX.Element {
  const { pauses, parked, rejected, events, suspects, totals } = attention;
  const submitRows = (state: "parked" | "rejected", submits: Submit[]): JSX.Element[] => {
    const rows = submits.map((submit) => <SubmitRow submit={submit} now={now} />);
    if (submits.length < SHOWN || totals[state] <= SHOWN) return rows;
    return [
      ...rows,
      <li class="more">
        <a href={linkTo("list", { state })}>All {number(totals[state])} {state} submits</a>
      </li>,
    ];
  };
  const rows = [
    ...pauses.map((pause) => <PauseRow pause={pause} now={now} />),
    ...submitRows("parked", parked),
    ...submitRows("rejected", rejected),
    ...events.map((event) => <EventRow event={event} now={now} />),
    ...events.length > 0 && totals.events > events.length
      ? [<li class="more">{counted(totals.events, "undelivered event")} in all</li>]
      : [],
    ...suspects.map((suspect) => <SuspectRow suspect={suspect} now={now} />),
  ];
  return (
    <Section title="Needs a person">
      {rows.length > 0 ? <ul class="card rows">{rows}</ul> : (
        <p class="card empty">
          Nothing. No pause, parked submit or failing event, and no rejection in the last day.
        </p>
      )}
    </Section>
  );
}

function PauseRow({ pause, now }: { pause: Pause; now: number }): JSX.Element {
  const { scope, until, cause } = pause;
  const ends = !isTimed(pause)
    ? isPersons(scope) ? "Until it is lifted" : "Until a top-up, or an accepted request"
    : until > now
    ? `Next try in ${countdown(until - now)}`
    : "The next send is a probe";
  return (
    <Row
      tone="warn"
      label="Paused"
      end={
        <>
          <strong>{ends}</strong>
          <a href={linkTo("lift", { scope })} aria-label={`Lift the ${scope} pause`}>Lift…</a>
        </>
      }
    >
      <p>{PAUSE_TITLES[scope]}</p>
      <ErrorLine cause={cause} />
    </Row>
  );
}

function EventRow({ event, now }: { event: Undelivered; now: number }): JSX.Element {
  const { about, failures, lastStatus, createdAt } = event;
  return (
    <Row tone="bad" label="Undelivered" end={<Ago at={createdAt} now={now} />}>
      <a class="key" href={linkTo("search", { q: about })}>{about}</a>
      <p class="quiet">
        The app has not taken <code>{event.event}</code> after {counted(failures, "call")}: it{" "}
        {lastStatus ? `answered ${lastStatus}` : "did not answer"}. The sidecar keeps trying.
      </p>
    </Row>
  );
}

function SuspectRow({ suspect, now }: { suspect: Suspect; now: number }): JSX.Element {
  const { path, keys: [first, last], count, at } = suspect;
  return (
    <Row tone="warn" label="Fresh keys" end={<Ago at={at} now={now} />}>
      <p>
        One request came under {number(count)} keys. Is the key made inside a retry loop?
      </p>
      <p class="quiet">
        <code>{path}</code> from <KeyLink of={first} /> to <KeyLink of={last} />
      </p>
    </Row>
  );
}
