// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import type { CallerApp, StoredEvent, Undelivered } from "../../app.ts";
import { countdown, counted } from "../format.ts";
import { linkTo } from "../links.ts";
import type { Fields } from "../query.ts";
import { useView } from "../view.tsx";
import { Layout } from "./layout.tsx";
import { PAGE_SIZE } from "./list.tsx";
import { ActionLink, Ago, NextPage, Row, Rows, Said } from "./parts.tsx";

export async function eventsPage(
  { workspace }: CallerApp,
  { cursor }: Fields,
): Promise<JSX.Element> {
  const { events, nextCursor } = await workspace.events({ limit: PAGE_SIZE, cursor });
  return (
    <Layout title="Undelivered events" refresh="slow">
      <div>
        <div class="heading">
          <h1>Undelivered events</h1>
          <span class="quiet">{counted(workspace.count("events"), "event")}</span>
        </div>
        {!workspace.postsEvents && (
          <p class="quiet">
            This sidecar has no ONCE_EVENTS_URL, so it posts none.
          </p>
        )}
      </div>
      <Rows none="None.">{events.map((event) => <EventRow event={event} />)}</Rows>
      <NextPage href={nextCursor && linkTo("events", { cursor: nextCursor })} />
    </Layout>
  );
}

export function EventRow({ event: { id, at, value } }: { event: StoredEvent }): JSX.Element {
  const { now } = useView();
  const name = `${value.event} for ${value.about}`;
  return (
    <Row
      tone={value.failures > 0 ? "bad" : "busy"}
      label="Undelivered"
      end={
        <>
          <span class="links">
            <ActionLink
              action="retry_event"
              params={{ id }}
              label="Try now"
              name={`Try now: ${name}`}
              small
            />
            <ActionLink
              action="drop_event"
              params={{ id }}
              label="Drop"
              name={`Drop ${name}`}
              small
            />
          </span>
          <Ago at={value.createdAt} />
        </>
      }
    >
      <EventLine event={value} next={at > now ? ` Next try in ${countdown(at - now)}.` : ""} />
    </Row>
  );
}

export function EventLine({ event, next }: { event: Undelivered; next?: string }): JSX.Element {
  const { about, failures, lastStatus } = event;
  const href = event.event.startsWith("budget.")
    ? linkTo("budgets")
    : linkTo("search", { q: about });
  const answer = lastStatus ? `answered ${lastStatus}` : "did not answer";
  return (
    <>
      <a class="key" href={href}>
        <Said text={about} />
      </a>
      <p class="quiet">
        The app has not taken <code>{event.event}</code>
        {failures === 0 ? " yet." : ` after ${counted(failures, "call")}: it ${answer}.`}
        {next}
      </p>
    </>
  );
}
