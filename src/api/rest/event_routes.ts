import * as v from "valibot";
import { isoTime } from "../../base/text.ts";
import type { StoredEvent } from "../../app.ts";
import { type Route, route } from "../route.ts";
import { about, fields, PAGING, Text } from "../schemas.ts";
import { EventPage, EventView } from "./bulk_answers.ts";

const Id = fields({ id: v.pipe(about(Text, "The event's id."), v.examples(["evt_1"])) });

export function eventRoutes(): Route[] {
  const aboutOne = { needs: "manage", params: Id, answer: EventView } as const;
  return [
    route({
      method: "GET",
      path: "/events",
      id: "listEvents",
      summary: "List the undelivered events, in the order of their next tries",
      needs: "read_workspace",
      query: fields(PAGING),
      answer: EventPage,
      async handle({ app, query }) {
        const { events, nextCursor } = await app.workspace.events(query);
        return { events: events.map(eventView), next_cursor: nextCursor };
      },
    }),
    route({
      ...aboutOne,
      method: "DELETE",
      path: "/events/:id",
      id: "dropEvent",
      summary: "Give an undelivered event up",
      handle: async ({ app, params }) => eventView(await app.controls.dropEvent(params.id)),
    }),
    route({
      ...aboutOne,
      method: "POST",
      path: "/events/:id/retry",
      id: "retryEvent",
      summary: "Try to deliver an event now",
      handle: async ({ app, params }) => eventView(await app.controls.retryEvent(params.id)),
    }),
  ];
}

function eventView({ id, at, value }: StoredEvent): EventView {
  return {
    id,
    event: value.event,
    about: value.about,
    created_at: isoTime(value.createdAt),
    next_try_at: isoTime(at),
    failures: value.failures,
    last_status: value.lastStatus ?? null,
  };
}
