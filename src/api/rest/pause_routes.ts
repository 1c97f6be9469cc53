import * as v from "valibot";
import { SCOPES } from "../../sume/traffic.ts";
import { Pauses } from "../answers.ts";
import { type Route, route } from "../route.ts";
import { about, fields } from "../schemas.ts";
import type { Services } from "../services.ts";
import { pauseView } from "../views.ts";

const Scope = about(v.picklist(SCOPES, `must be one of ${SCOPES.join(", ")}`), "What is paused.");

export function pauseRoutes({ runtime, limiter }: Services): Route[] {
  const pauses = (): Pauses => ({
    pauses: limiter.pauses.list().map((pause) => pauseView(pause, runtime.now())),
  });

  return [
    route({
      method: "GET",
      path: "/pauses",
      id: "listPauses",
      summary: "Show the pauses in force",
      needs: "read_workspace",
      answer: Pauses,
      handle: pauses,
    }),
    route({
      method: "PUT",
      path: "/pauses/manual",
      id: "pause",
      summary: "Hold every paid send",
      description: "It lasts, across restarts, until it is lifted. Replays still work.",
      needs: "manage",
      answer: Pauses,
      async handle() {
        await limiter.pause("manual");
        return pauses();
      },
    }),
    route({
      method: "DELETE",
      path: "/pauses/:scope",
      id: "liftPause",
      summary: "Lift a pause",
      needs: "manage",
      params: fields({ scope: Scope }),
      answer: Pauses,
      async handle({ params }) {
        await limiter.lift(params.scope);
        return pauses();
      },
    }),
  ];
}
