import * as v from "valibot";
import type { CallerApp } from "../../app.ts";
import { SCOPES } from "../../model/sume_terms.ts";
import { Pauses } from "../answers.ts";
import { type Route, route } from "../route.ts";
import { about, fields } from "../schemas.ts";
import { pauseView } from "../views.ts";

const Scope = about(v.picklist(SCOPES, `must be one of ${SCOPES.join(", ")}`), "What is paused.");

function pauses({ runtime, workspace }: CallerApp): Pauses {
  return { pauses: workspace.pauses().map((pause) => pauseView(pause, runtime.now())) };
}

export function pauseRoutes(): Route[] {
  return [
    route({
      method: "GET",
      path: "/pauses",
      id: "listPauses",
      summary: "Show the pauses in force",
      needs: "read_workspace",
      answer: Pauses,
      handle: ({ app }) => pauses(app),
    }),
    route({
      method: "PUT",
      path: "/pauses/manual",
      id: "pause",
      summary: "Hold every paid send",
      description: "It lasts, across restarts, until it is lifted. Replays still work.",
      needs: "manage",
      answer: Pauses,
      async handle({ app }) {
        await app.controls.pause();
        return pauses(app);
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
      async handle({ app, params }) {
        await app.controls.lift(params.scope);
        return pauses(app);
      },
    }),
  ];
}
