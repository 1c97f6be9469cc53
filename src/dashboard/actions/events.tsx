import { Refusal } from "../../base/errors.ts";
import { PATHS } from "../links.ts";
import { EventLine } from "../pages/events.tsx";
import { required } from "../query.ts";
import { type Action, done } from "./action.ts";

const back = PATHS.events;

export const retryEvent = eventAction("retry", {
  label: "Try the event now",
  effect: "Posts it to the app without waiting for its next try.",
  result: "The event is due now. It leaves this list once the app has taken it.",
});

export const dropEvent = eventAction("drop", {
  label: "Drop the event",
  effect: "Gives it up for good, so the app will never get it. The submit and its charges stay.",
  result: "The event is dropped.",
});

function eventAction(
  method: "retry" | "drop",
  words: { label: string; effect: string; result: string },
): Action {
  return async ({ outbox }, query) => {
    const id = required(query, "id");
    const event = await outbox.find(id).catch((error) =>
      error instanceof Refusal && error.failure.status === 404 ? null : Promise.reject(error)
    );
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
      run: async () => (await outbox[method](id), done(back, words.result)),
    };
  };
}
