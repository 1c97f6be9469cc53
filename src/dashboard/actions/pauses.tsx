import type { PauseState, QueueForecast } from "../../app.ts";
import { SCOPES } from "../../model/sume_terms.ts";
import { counted, dollars, number } from "../format.ts";
import { PATHS } from "../links.ts";
import { ErrorLine } from "../pages/parts.tsx";
import { oneOf } from "../query.ts";
import { PAUSE_TITLES } from "../words.ts";
import { type Action, done } from "./action.ts";

const back = PATHS.overview;
const PAUSED = "Paid requests are paused until someone resumes them.";

export const pause: Action = ({ workspace, controls }) => {
  if (workspace.pause("manual")) return done(back, PAUSED);
  return {
    label: "Pause everything",
    details: (
      <p>
        Holds every paid request, even through a restart, starting with the{" "}
        {counted(workspace.count("queued"), "queued submit")}. Callers who wait are told to come
        back later. Repeats are still answered, and jobs that Sume already has go on.
      </p>
    ),
    back,
    run: async () => (await controls.pause(), done(back, PAUSED)),
  };
};

export const lift: Action = async ({ workspace, controls }, query) => {
  const scope = oneOf(query, "scope", SCOPES);
  const standing = workspace.pause(scope);
  if (!standing) return done(back, "That pause is over.");
  const queue = scope === "read" ? undefined : await controls.forecastQueue();
  return {
    label: liftLabel(standing),
    details: (
      <>
        <div>
          <p>{PAUSE_TITLES[scope]}.</p>
          {standing.endsBy !== "person" && <ErrorLine cause={standing.cause} />}
        </div>
        <p>{adviceOn(standing)} {queue && queueNote(queue)}</p>
      </>
    ),
    costs: queue !== undefined,
    stake: queue,
    back,
    async run() {
      await controls.lift(scope);
      return workspace.pauses().some((other) => other.scope !== "read")
        ? done(back, "That pause is over, but another still holds paid requests.", "warn")
        : done(back, "That pause is over.");
    },
  };
};

export function liftLabel({ scope, endsBy }: PauseState): string {
  return endsBy === "person" ? "Resume sending" : `Lift the ${scope} pause`;
}

function adviceOn({ scope, endsBy }: PauseState): string {
  if (endsBy === "person") return "";
  if (scope === "catch_up") {
    return "Until it has, a job that it does not know can be paid for again.";
  }
  return scope === "account"
    ? "Put the account right first, or Sume will reject the next submits too."
    : "This pause ends by itself. Lifting it sends before Sume may be ready.";
}

function queueNote({ count, priced, micros }: QueueForecast): string {
  const sent = `${counted(count, "queued submit")} can then be sent and charged`;
  if (count === 0) return "Nothing is queued.";
  if (priced === 0) return `${sent}, at a price that is not known.`;
  return priced >= count
    ? `${sent}: about ${dollars(micros)}.`
    : `${sent}: about ${dollars(micros)}, going by the prices of ${number(priced)} of them.`;
}
