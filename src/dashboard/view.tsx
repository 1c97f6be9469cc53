import assert from "node:assert";
import type { Context } from "hono";
import { html } from "hono/html";
import { type Child, createContext, useContext } from "hono/jsx";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { may } from "../rules/permissions.ts";
import type { Guarded } from "../api/route.ts";
import type { Services } from "../api/services.ts";
import { type Notice, noticeFor } from "./notice.ts";

/** What any part of a page may need to know. */
export interface View {
  services: Services;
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
  services: Services,
  page: Child,
  status = 200,
): Response | Promise<Response> {
  const view = {
    services,
    now: services.runtime.now(),
    path: c.req.path,
    mayAct: may(c.env.caller, "manage"),
    notice: noticeFor(c),
  };
  const whole = <ViewContext.Provider value={view}>{page}</ViewContext.Provider>;
  return c.html(html`<!DOCTYPE html>${whole}`, status as ContentfulStatusCode);
}
