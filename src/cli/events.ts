import type { EventPage, EventView } from "../api/rest/bulk_answers.ts";
import { confirm } from "./confirm.ts";
import { shortTime } from "./describe.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { type ListFlags, printList } from "./list.ts";
import { report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

export function listEvents(flags: ListFlags): Promise<ExitCode> {
  const events = new Remote(flags).pages("/events", (page: EventPage) => page.events);
  return printList(events, flags, {
    heading: ["ID", "EVENT", "FAILURES", "LAST STATUS", "NEXT TRY", "ABOUT"],
    widths: [36, 16, 8, 11, 20],
    cells: ({ id, event, failures, last_status, next_try_at, about }) => [
      id,
      event,
      failures,
      last_status ?? "-",
      shortTime(next_try_at),
      about,
    ],
    none: "No event is waiting to be delivered.",
  });
}

export async function retryEvent(id: string, flags: RemoteFlags): Promise<ExitCode> {
  const event = await new Remote(flags).call<EventView>(`${pathOf(id)}/retry`, { method: "POST" });
  report(flags.json, event, `${event.event} about ${event.about} is being delivered again.`);
  return EXIT.done;
}

export async function dropEvent(
  id: string,
  flags: RemoteFlags & { yes?: boolean },
): Promise<ExitCode> {
  await confirm(flags.yes, `The app will never get the event ${id}.`);
  const event = await new Remote(flags).call<EventView>(pathOf(id), { method: "DELETE" });
  report(flags.json, event, `${event.event} about ${event.about} is dropped.`);
  return EXIT.done;
}

function pathOf(id: string): string {
  return `/events/${encodeURIComponent(id)}`;
}
