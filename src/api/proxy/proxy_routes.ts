import * as v from "valibot";
import { LIMITS } from "../../base/limits.ts";
import { may } from "../../model/permissions.ts";
import { latest, wasSync } from "../../model/submit.ts";
import { isFreePost, normalisePaidPath, normalisePath } from "../../model/sume_terms.ts";
import { baseUrlOf, BY_CONTENT, targetOf } from "../base_url.ts";
import { STORED_WITH_BODY } from "../headers.ts";
import { OWN_HEADERS } from "../own_headers.ts";
import { answerPaidCall, type Door } from "../paid_call.ts";
import { PREFER_WAIT } from "../prefer.ts";
import { readProxied } from "../read_call.ts";
import { JSON_HEADERS } from "../refusals.ts";
import { type Input, type Route, route } from "../route.ts";
import { ownJobs } from "./own_jobs.ts";
import { passOn } from "./pass_on.ts";
import { proxyReceipt } from "./receipts.ts";

/** The methods that never pay. */
const RELAYED = ["GET", "OPTIONS", "PUT", "PATCH", "DELETE"] as const;
const JOB_LIST = /^\/v1\/jobs(\?|$)/;

/** The two proxies, which differ only in how they know a repeat. */
const PROXIES = [
  {
    prefix: "",
    name: "Sume",
    summary: "Call Sume's own API",
    description: "Paid, and so in need of a key, unless it is one of Sume's free routes.",
  },
  {
    prefix: BY_CONTENT,
    name: "SumeByContent",
    summary: "Call Sume's own API, with paid calls matched by content",
    description: "It needs no key. The same tenant, path and body as a submit within " +
      "ONCE_REPEAT_WINDOW is a replay, unless that one has no job coming or its job failed.",
  },
];

const DOOR: Door = {
  maxBytes: LIMITS.bodyBytes,
  storedHeaders: STORED_WITH_BODY,
  allowsHandOver: false,
  render: (success, request, { upstream }) => ({
    status: wasSync(latest(success.submit)) && success.receipt !== null ? 200 : 202,
    body: proxyReceipt(success, upstream, baseUrlOf(request)),
  }),
};

async function relay({ request, app }: Input, path: string): Promise<Response> {
  if (request.method === "GET" && JOB_LIST.test(path) && !may(app.caller, "read_workspace")) {
    return Response.json(await ownJobs(app.submits, request.url), { headers: JSON_HEADERS });
  }
  const response = await passOn(app, request, path);
  response.headers.set("vary", "Prefer");
  return response;
}

/** Sume's own API, for clients that change only their base URL. */
export function proxyRoutes(): Route[] {
  return PROXIES.flatMap(({ prefix, name, summary, description }) => {
    const pathOf = (request: Request): string =>
      normalisePath(targetOf(request).slice(prefix.length));
    const common = {
      path: `${prefix}/v1/*`,
      summary,
      raw: ["query", "body"],
      mediaTypes: ["*/*"],
      relaysErrors: true,
    } as const;
    return [
      route({
        ...common,
        method: "POST",
        id: `post${name}`,
        description,
        needs: "submit",
        headers: {
          "Prefer": PREFER_WAIT,
          "Idempotency-Key": "The same on every retry.",
          ...OWN_HEADERS,
        },
        body: v.unknown(),
        statuses: { 200: "Sume's answer.", 202: "Sume's receipt, for a replay too." },
        handle(input) {
          const path = pathOf(input.request);
          if (isFreePost(path)) return relay(input, path);
          return answerPaidCall(
            DOOR,
            input,
            (bytes, headers) =>
              readProxied(normalisePaidPath(path), bytes, headers, prefix === BY_CONTENT),
          );
        },
      }),
      ...RELAYED.map((method) =>
        route({
          ...common,
          method,
          id: method.toLowerCase() + name,
          needs: method === "GET" ? "read" : "manage",
          headers: { Prefer: PREFER_WAIT },
          statuses: { 200: "Sume's answer." },
          handle: (input) => relay(input, pathOf(input.request)),
        })
      ),
    ];
  });
}
