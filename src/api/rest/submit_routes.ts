import * as v from "valibot";
import type { CallerApp, Resolution, Until } from "../../app.ts";
import { invalid, refuse } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { latest, type Submit } from "../../model/submit.ts";
import { idOf } from "../../model/sume_terms.ts";
import { CancelAnswer, DryRunView, SubmitAnswer, SubmitDetail, SubmitPage } from "../answers.ts";
import { STORED } from "../headers.ts";
import { answerPaidCall, type Door } from "../paid_call.ts";
import { PREFER_WAIT, readPrefer } from "../prefer.ts";
import { readEnvelope } from "../read_call.ts";
import { JSON_HEADERS } from "../refusals.ts";
import { type Route, route } from "../route.ts";
import {
  check,
  Envelope,
  fields,
  filterOf,
  KeyParam,
  KeysQuery,
  ListQuery,
  ReadQuery,
  readQuery,
  Resolve,
} from "../schemas.ts";
import { detailView, historyView, submitView, withReceipt } from "../views.ts";

const DOOR: Door = {
  maxBytes: LIMITS.envelopeBytes,
  storedHeaders: STORED,
  allowsHandOver: true,
  render: ({ submit, receipt, result, replayed }) => (
    { status: 200, body: withReceipt(submitView(submit, result, replayed), receipt) }
  ),
};

export function submitRoutes(): Route[] {
  const aboutOne = { params: KeyParam, headers: { Prefer: PREFER_WAIT }, answer: SubmitDetail };

  return [
    route({
      method: "POST",
      path: "/submits",
      id: "submit",
      summary: "Make a paid request once, or replay it",
      description: "Repeat the same call if no answer came or `error.retryable` is true.",
      needs: "submit",
      headers: {
        "Prefer": `${PREFER_WAIT} \`respond-async\` hands the submit over.`,
        "Idempotency-Key": "The key, unless the body gives an identity.",
      },
      body: Envelope,
      example: {
        path: "/v1/video-1.0/generate",
        key: "order-77",
        body: { prompt: "A kite over a beach" },
      },
      raw: ["body"],
      answer: v.union([SubmitAnswer, DryRunView]),
      statuses: {
        200: "Sume has the job, or this was a dry run.",
        202: "Stored and handed over. See `Location`.",
      },
      refusals: [409, 422, 429],
      asksSume: true,
      handle: (input) => answerPaidCall(DOOR, input, readEnvelope),
    }),
    route({
      method: "GET",
      path: "/submits",
      id: "listSubmits",
      summary: "List submits, or wait for several",
      needs: "read",
      headers: { Prefer: PREFER_WAIT },
      query: fields({ ...ListQuery.entries, ...KeysQuery.entries }),
      answer: SubmitPage,
      refusals: [404],
      async handle({ request, app, query: { key: keys, until, ...filters } }) {
        if (keys === undefined) {
          if (until) throw invalid("until", "applies only to the submits that key names.");
          const page = await app.submits.list(filterOf(filters));
          return await showAll(app, page.submits, page.nextCursor);
        }
        // With keys, a filter is refused like any other unknown parameter.
        readQuery(KeysQuery, request.url);
        const wait = waiter(app, request, until);
        const found = await Promise.all(keys.map((key) => app.submits.find(key)));
        return await showAll(app, await Promise.all(found.map(wait)), null);
      },
    }),
    route({
      ...aboutOne,
      method: "GET",
      path: "/submits/:key",
      id: "showSubmit",
      summary: "Show a submit, or wait for it",
      description: "A wait that runs out is still a 200. A read never sends.",
      needs: "read",
      query: ReadQuery,
      async handle({ request, app, params, query }) {
        const wait = waiter(app, request, query.until);
        return await show(app, await wait(await app.submits.find(params.key)));
      },
    }),
    route({
      ...aboutOne,
      method: "POST",
      path: "/submits/:key/withdraw",
      id: "withdrawSubmit",
      summary: "Stop sending a submit",
      description: "Only the states `withdrawn` and `rejected` mean that no job is coming.",
      needs: "submit",
      async handle({ request, app, params }) {
        const wait = waiter(app, request);
        return await show(app, await wait(await app.submits.withdraw(params.key)));
      },
    }),
    route({
      method: "GET",
      path: "/submits/:key/request",
      id: "showRequest",
      summary: "Show the body that is stored for a submit's live attempt",
      needs: "read",
      params: KeyParam,
      mediaTypes: ["*/*"],
      async handle({ app, params }) {
        const submit = await app.submits.find(params.key);
        const body = await app.submits.requestBody(submit);
        if (!body) throw refuse("not_found", "This submit's body is not stored any more.");
        // The caller chose the stored type, so only JSON is named as what it is.
        const isJson = /^application\/json\b/i.test(
          latest(submit).request.headers["content-type"] ?? "",
        );
        const type = isJson ? "application/json" : "application/octet-stream";
        return new Response(body, {
          headers: { "content-type": type, "x-content-type-options": "nosniff" },
        });
      },
    }),
    route({
      method: "POST",
      path: "/submits/:key/cancel",
      id: "cancelSubmit",
      summary: "Withdraw a submit, or ask Sume to cancel its job",
      needs: "submit",
      params: KeyParam,
      answer: CancelAnswer,
      asksSume: true,
      async handle({ app, params }) {
        const { outcome, submit } = await app.submits.cancel(params.key);
        return { outcome, submit: await detailView(submit, app.submits) };
      },
    }),
    route({
      ...aboutOne,
      method: "POST",
      path: "/submits/:key/resolve",
      id: "resolveSubmit",
      summary: "Settle a parked submit",
      description: "Give exactly one field. `job_id` adopts a job that carries the submit's key.",
      needs: "manage",
      body: Resolve,
      example: { job_id: "job_1" },
      refusals: [409],
      asksSume: true,
      async handle({ request, app, params, body }) {
        const wait = waiter(app, request);
        return await show(
          app,
          await wait(await app.controls.resolve(params.key, readResolution(body))),
        );
      },
    }),
  ];
}

/** Waits as the request asks: not at all, unless it has `Prefer: wait` or `until`. */
function waiter(
  { runtime, config, submits }: CallerApp,
  request: Request,
  until?: Until,
): (submit: Submit) => Promise<Submit> {
  const waitMs = readPrefer(request.headers.get("prefer")).waitMs ?? (until ? config.waitMs : 0);
  const wait = { until: runtime.now() + waitMs, signal: waitMs > 0 ? request.signal : undefined };
  return (submit) => submits.waitFor(submit, until ?? "settled", wait);
}

async function show({ submits }: CallerApp, submit: Submit): Promise<Response> {
  const body = withReceipt(
    { ...await detailView(submit, submits), history: historyView(submit) },
    await submits.receipt({ submit }),
  );
  return new Response(body, { headers: JSON_HEADERS });
}

async function showAll(app: CallerApp, page: Submit[], cursor: string | null): Promise<SubmitPage> {
  const submits = await Promise.all(page.map((submit) => detailView(submit, app.submits)));
  return { submits, next_cursor: cursor };
}

export function readResolution(given: unknown): Resolution {
  const { job_id: jobId, resend, abandon } = check(Resolve, given);
  if ([typeof jobId === "string", resend, abandon].filter(Boolean).length !== 1) {
    throw invalid(
      "request",
      'must hold exactly one of "job_id", "resend": true and "abandon": true.',
    );
  }
  if (typeof jobId !== "string") return resend ? "resend" : "abandon";
  if (idOf(jobId) === null) throw invalid("job_id", "must be a job's id as Sume shows it.");
  return { jobId };
}
