import { isPersons } from "../../rules/pause.ts";
import { Forecast, type QueueForecast } from "../../bulk/forecast.ts";
import { type Scope, SCOPES } from "../../sume/traffic.ts";
import { counted, dollars, number } from "../format.ts";
import { PATHS } from "../links.ts";
import { ErrorLine } from "../pages/parts.tsx";
import { oneOf } from "../query.ts";
import { PAUSE_TITLES } from "../words.ts";
import { type Action, done } from "./action.ts";

const back = PATHS.overview;
const PAUSED = "Paid requests are paused until someone resumes them.";

export const pause: Action = ({ limiter, records }) => {
  if (limiter.pauses.get("manual")) return done(back, PAUSED);
  return {
    label: "Pause everything",
    details: (
      <p>
        Holds every paid request, even through a restart, starting with the{" "}
        {counted(records.store.count("queued"), "queued submit")}. Callers who wait are told to come
        back later. Repeats are still answered, and jobs that Sume already has go on.
      </p>
    ),
    back,
    run: async () => (await limiter.pause("manual"), done(back, PAUSED)),
  };
};

export const lift: Action = async (services, query) => {
  const { limiter } = services;
  const scope = oneOf(query, "scope", SCOPES);
  const standing = limiter.pauses.get(scope);
  if (!standing) return done(back, "That pause is over.");
  const queue = scope === "read" ? undefined : await (await Forecast.open(services)).queue();
  return {
    label: liftLabel(scope),
    details: (
      <>
        <div>
          <p>{PAUSE_TITLES[scope]}.</p>
          {!isPersons(scope) && <ErrorLine cause={standing.cause} />}
        </div>
        <p>{adviceOn(scope)} {queue && queueNote(queue)}</p>
      </>
    ),
    costs: queue !== undefined,
    stake: queue,
    back,
    async run() {
      await limiter.lift(scope);
      return limiter.pauses.list().some((other) => other.scope !== "read")
        ? done(back, "That pause is over, but another still holds paid requests.", "warn")
        : done(back, "That pause is over.");
    },
  };
};

export function liftLabel(scope: Scope): string {
  return isPersons(scope) ? "Resume sending" : `Lift the ${scope} pause`;
}

function adviceOn(scope: Scope): string {
  if (isPersons(scope)) return "";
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
