import { PATHS } from "../links.ts";
import { EventLine } from "../pages/events.tsx";
import { required } from "../query.ts";
import { type Action, done } from "./action.ts";

const back = PATHS.events;

export const retryEvent = eventAction("retryEvent", {
  label: "Try the event now",
  effect: "Posts it to the app without waiting for its next try.",
  result: "The event is due now. It leaves this list once the app has taken it.",
});

export const dropEvent = eventAction("dropEvent", {
  label: "Drop the event",
  effect: "Gives it up for good, so the app will never get it. The submit and its charges stay.",
  result: "The event is dropped.",
});

function eventAction(
  method: "retryEvent" | "dropEvent",
  words: { label: string; effect: string; result: string },
): Action {
  return async ({ workspace, controls }, query) => {
    const id = required(query, "id");
    const event = await workspace.event(id);
    if (!event) return done(back, "That event has been delivered or dropped already.");
    return {
      label: words.label,
      details: (
        <>
          <div>
            <EventLine event={event.value} />
          </div>
          <p>{words.effect}</p>
        </>
      ),
      back,
      run: async () => (await controls[method](id), done(back, words.result)),
    };
  };
}
