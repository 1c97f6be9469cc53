import { type Context, Hono } from "hono";
import { html } from "hono/html";
import type { Child } from "hono/jsx";
import { secureHeaders } from "hono/secure-headers";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import * as v from "valibot";
import { failure, Refusal, refuse } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { toText } from "../base/text.ts";
import { withBody } from "../api/body.ts";
import { check, ListQuery, readQuery } from "../api/schemas.ts";
import type { Services } from "../api/services.ts";
import { readResult } from "../submits/job_result.ts";
import { jobOf } from "../submits/submit.ts";
import { SubmitRefusal } from "../submits/call.ts";
import { listSubmits } from "../submits/listing.ts";
import { SCOPES } from "../scheduler/pauses.ts";
import { ACTION_NAMES, ACTIONS } from "./actions.ts";
import icon from "./assets/icon.svg" with { type: "text" };
import script from "./assets/refresh.js" with { type: "text" };
import style from "./assets/style.css" with { type: "text" };
import { linkTo, PATHS } from "./links.ts";
import { readAttention } from "./pages/attention.tsx";
import { ConfirmAction, ConfirmLift } from "./pages/confirm.tsx";
import { ListPage, SearchPage } from "./pages/lists.tsx";
import { Overview } from "./pages/overview.tsx";
import { ProblemPage } from "./pages/problem.tsx";
import { SubmitPage } from "./pages/submit.tsx";
import { latest, search } from "./search.ts";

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

const Text = v.string("must be text");
const KeyQuery = v.object({ key: Text }, "is required");
const SearchQuery = v.object({
  q: v.pipe(
    v.optional(Text, ""),
    v.trim(),
    v.maxLength(LIMITS.idChars, `must be at most ${LIMITS.idChars} characters`),
  ),
});
const ActionQuery = v.object({
  key: Text,
  action: v.picklist(ACTION_NAMES, `must be one of ${ACTION_NAMES.join(", ")}`),
}, "is required");
const ActionForm = v.object({
  /** The live attempt when the person was asked. */
  seen_attempt: v.pipe(Text, v.digits("must be a number"), v.transform(Number)),
  job_id: v.pipe(v.optional(Text, ""), v.trim()),
}, "is required");
const LiftQuery = v.object({
  scope: v.picklist(SCOPES, `must be one of ${SCOPES.join(", ")}`),
}, "is required");

const RECENT_SHOWN = 5;

/** The dashboard's pages and forms. A GET never acts, and every POST ends in a redirect. */
export function createSite(services: Services): Hono {
  const { runtime, log, records, submits, limiter } = services;
  const site = new Hono({ strict: false });

  site.use(SECURE_HEADERS, (c, next) => {
    c.header("cache-control", "no-store");
    return next();
  });
  site.notFound(() => {
    throw refuse("not_found", "The dashboard has no such page.");
  });
  site.onError((error, c) => {
    if (!(error instanceof Refusal)) log.failure("dashboard", error);
    const cause = error instanceof Refusal
      ? error.failure
      : failure("internal_error", "The sidecar failed; see its log.");
    const submit = error instanceof SubmitRefusal ? error.submit : undefined;
    return show(c, <ProblemPage cause={cause} submit={submit} />, cause.status);
  });

  for (const [path, text, type] of ASSETS) {
    site.get(path, (c) => c.body(text, 200, { "content-type": `${type}; charset=utf-8` }));
  }

  site.get("/dashboard", (c) => c.redirect("/"));

  site.get("/", async (c) => {
    const [attention, recent] = await Promise.all([
      readAttention(services),
      latest(records, "accepted", RECENT_SHOWN),
    ]);
    return show(c, <Overview services={services} attention={attention} recent={recent} />);
  });

  site.get(PATHS.search, async (c) => {
    const { q: text } = check(SearchQuery, c.req.query());
    if (text === "") return c.redirect(PATHS.list);
    const found = await search(records, text);
    return show(c, <SearchPage text={text} found={found} now={runtime.now()} />);
  });

  site.get(PATHS.list, async (c) => {
    const { job_id: jobId, ...rest } = readQuery(ListQuery, c.req.url);
    const query = { ...rest, jobId };
    const page = await listSubmits(records, query);
    return show(c, <ListPage query={query} page={page} now={runtime.now()} />);
  });

  site.get(PATHS.submit, async (c) => {
    const stored = await submits.find(check(KeyQuery, c.req.query()).key);
    // A wait of no time, which asks Sume how the job is doing if a poll is due.
    const submit = await submits.waitFor(stored, "settled", { until: 0 });
    const result = await readResult(jobOf(submit), records.payloads);
    return show(c, <SubmitPage services={services} submit={submit} result={result} />);
  });

  site.get(PATHS.act, async (c) => {
    const { key, action } = check(ActionQuery, c.req.query());
    const submit = await submits.find(key);
    return ACTIONS[action].isOffered(submit)
      ? show(c, <ConfirmAction services={services} submit={submit} name={action} />)
      : c.redirect(linkTo("submit", { key }));
  });

  site.post(PATHS.act, async (c) => {
    const { key, action } = check(ActionQuery, c.req.query());
    const form = await withBody(services, c.req.raw, LIMITS.smallBodyBytes, (bytes) => {
      return check(ActionForm, Object.fromEntries(new URLSearchParams(toText(bytes) ?? "")));
    });
    const submit = await submits.find(key);
    // A form answers for the attempt that it showed: a second click or an old tab finds another.
    if (submit.attempt === form.seen_attempt) {
      await ACTIONS[action].run(submit, services, form.job_id);
    } else if (action !== "attempt") {
      const message = `The form was for attempt ${form.seen_attempt}, and the live attempt is ` +
        `${submit.attempt}. Nothing was done.`;
      throw new SubmitRefusal(refuse("attempt_not_allowed", message), submit);
    }
    return c.redirect(linkTo("submit", { key }), 303);
  });

  site.get(PATHS.lift, (c) => {
    const pause = limiter.pauses.get(check(LiftQuery, c.req.query()).scope);
    return pause ? show(c, <ConfirmLift services={services} pause={pause} />) : c.redirect("/");
  });

  site.post(PATHS.lift, async (c) => {
    await limiter.lift(check(LiftQuery, c.req.query()).scope);
    return c.redirect("/", 303);
  });

  return site;
}

function show(c: Context, page: Child, status = 200): Response | Promise<Response> {
  return c.html(html`<!DOCTYPE html>${page}`, status as ContentfulStatusCode);
}
