import { Hono } from "hono";
import type { JSX } from "hono/jsx/jsx-runtime";
import { secureHeaders } from "hono/secure-headers";
import type { CallerApp } from "../app.ts";
import { permit } from "../model/permissions.ts";
import type { Guarded } from "../api/route.ts";
import { failure, Refusal, refuse } from "../base/errors.ts";
import icon from "./assets/icon.svg" with { type: "text" };
import script from "./assets/refresh.js" with { type: "text" };
import style from "./assets/style.css" with { type: "text" };
import { Forms } from "./forms.tsx";
import { PATHS } from "./links.ts";
import { batchesPage, batchPage } from "./pages/batches.tsx";
import { budgetsPage } from "./pages/budgets.tsx";
import { ErrorPage } from "./pages/error.tsx";
import { eventsPage } from "./pages/events.tsx";
import { listPage } from "./pages/list.tsx";
import { overviewPage } from "./pages/overview.tsx";
import { searchPage } from "./pages/search.tsx";
import { spendPage } from "./pages/spend.tsx";
import { submitPage } from "./pages/submit.tsx";
import { type Fields, readFields } from "./query.ts";
import { show } from "./view.tsx";

const SELF = ["'self'"];
const NONE = ["'none'"];
const SECURE_HEADERS = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: SELF,
    connectSrc: SELF,
    formAction: SELF,
    baseUri: NONE,
    frameAncestors: NONE,
  },
  xFrameOptions: "DENY",
  // With "no-referrer" a form's Origin is "null", and over plain HTTP the guard has only Origin.
  referrerPolicy: "same-origin",
  // Whoever ends TLS in front of the sidecar decides that for their own domain.
  strictTransportSecurity: false,
});

const ASSETS = [
  [PATHS.style, style, "text/css"],
  [PATHS.script, script, "text/javascript"],
  [PATHS.icon, icon, "image/svg+xml"],
];

const PAGES: [path: string, (app: CallerApp, query: Fields) => Promise<JSX.Element>][] = [
  [PATHS.overview, overviewPage],
  [PATHS.search, searchPage],
  [PATHS.list, listPage],
  [PATHS.submit, submitPage],
  [PATHS.spend, spendPage],
  [PATHS.budgets, budgetsPage],
  [PATHS.batches, batchesPage],
  [PATHS.batch, batchPage],
  [PATHS.events, eventsPage],
];

/** The dashboard's pages and forms. A GET never acts. */
export function createSite(): Hono<Guarded> {
  const site = new Hono<Guarded>({ strict: false });
  const forms = new Forms();

  site.use(SECURE_HEADERS, (c, next) => {
    c.header("cache-control", "no-store");
    // The pages show the whole workspace. The assets show nothing, and a refusal's page needs them.
    if (c.req.method === "POST" || c.req.path === PATHS.act) permit(c.env.app.caller, "manage");
    else if (!ASSETS.some(([path]) => path === c.req.path)) {
      permit(c.env.app.caller, "read_workspace");
    }
    return next();
  });
  site.notFound(() => {
    throw refuse("not_found", "The dashboard has no such page.");
  });
  site.onError((error, c) => {
    if (!(error instanceof Refusal)) c.env.app.log.failure("dashboard", error);
    const cause = error instanceof Refusal
      ? error.failure
      : failure("internal_error", "The sidecar failed; see its log.");
    return show(c, <ErrorPage cause={cause} />, cause.status);
  });

  for (const [path, text, type] of ASSETS) {
    site.get(path, (c) => c.body(text, 200, { "content-type": `${type}; charset=utf-8` }));
  }
  for (const [path, page] of PAGES) {
    site.get(path, async (c) => {
      return show(c, await page(c.env.app, readFields(new URL(c.req.url).search)));
    });
  }
  site.get("/dashboard", (c) => c.redirect(PATHS.overview));
  site.get(PATHS.act, (c) => forms.ask(c));
  site.post(PATHS.act, (c) => forms.act(c));
  return site;
}
