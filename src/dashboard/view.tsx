import assert from "node:assert";
import type { Context } from "hono";
import { html } from "hono/html";
import { type Child, createContext, useContext } from "hono/jsx";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { CallerApp } from "../app.ts";
import { may } from "../model/permissions.ts";
import type { Guarded } from "../api/route.ts";
import { type Notice, noticeFor } from "./notice.ts";

/** What any part of a page may need to know. */
export interface View {
  app: CallerApp;
  now: number;
  path: string;
  /** Whether the person who is signed in may change anything. */
  mayAct: boolean;
  notice: Notice | undefined;
}

const ViewContext = createContext<View | null>(null);

export function useView(): View {
  const view = useContext(ViewContext);
  assert(view, "Every page is rendered by `show`");
  return view;
}

export function show(
  c: Context<Guarded>,
  page: Child,
  status = 200,
): Response | Promise<Response> {
  const { app } = c.env;
  const view = {
    app,
    now: app.runtime.now(),
    path: c.req.path,
    mayAct: may(app.caller, "manage"),
    notice: noticeFor(c),
  };
  const whole = <ViewContext.Provider value={view}>{page}</ViewContext.Provider>;
  return c.html(html`<!DOCTYPE html>${whole}`, status as ContentfulStatusCode);
}
