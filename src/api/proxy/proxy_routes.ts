import * as v from "valibot";
import type { Permission } from "../../access/permissions.ts";
import { LIMITS } from "../../base/limits.ts";
import { sentKey } from "../../submits/keys.ts";
import type { Accepted } from "../../submits/submit.ts";
import { isTerminal } from "../../sume/answer.ts";
import { isFreePost, jobPath, normalisePath } from "../../sume/paths.ts";
import { targetOf } from "../base_url.ts";
import { Door } from "../door.ts";
import { PREFER_WAIT } from "../prefer.ts";
import { type Route, route } from "../route.ts";
import { STORED_WITH_BODY } from "../headers.ts";
import { passOn } from "./pass_on.ts";
import { readProxied } from "../read_call.ts";
import { rewrite } from "./rewrite.ts";
import type { Services } from "../services.ts";

/** The methods that never pay. Those that change something at Sume are for the owner. */
const RELAYED: [Route["method"], Permission][] = [
  ["GET", "read_workspace"],
  ["OPTIONS", "read_workspace"],
  ["PUT", "manage"],
  ["PATCH", "manage"],
  ["DELETE", "manage"],
];

/** Sume's own API, for clients that change only their base URL. */
export function proxyRoutes(services: Services): Route[] {
  const door = new Door(services, {
    maxBytes: LIMITS.bodyBytes,
    storedHeaders: STORED_WITH_BODY,
    allowsHandOver: false,
    success: (submit, receipt, replayed, origin) => ({
      status: submit.sync && receipt !== null ? 200 : 202,
      body: receipt === null
        ? receiptFromJob(submit, replayed, origin)
        : rewrite(receipt, services.config.upstream, origin, replayed),
    }),
  });

  const relay = async (request: Request, path: string): Promise<Response> => {
    const response = await passOn(services, request, path);
    response.headers.set("vary", "Prefer");
    return response;
  };
  const common = {
    path: "/v1/*",
    summary: "Call Sume's own API",
    raw: ["query", "body"],
    mediaTypes: ["*/*"],
    asksSume: true,
  } as const;

  return [
    route({
      ...common,
      method: "POST",
      id: "postSume",
      description: "Paid, and so in need of a key, unless it is one of Sume's free routes.",
      needs: "submit",
      headers: { "Prefer": PREFER_WAIT, "Idempotency-Key": "The same on every retry." },
      body: v.unknown(),
      statuses: { 200: "Sume's answer.", 202: "Sume's receipt, for a replay too." },
      handle({ request }) {
        const path = normalisePath(targetOf(request));
        if (isFreePost(path)) return relay(request, path);
        return door.enter(request, (bytes, headers) => readProxied(path, bytes, headers));
      },
    }),
    ...RELAYED.map(([method, needs]) =>
      route({
        ...common,
        method,
        id: `${method.toLowerCase()}Sume`,
        needs,
        headers: { Prefer: PREFER_WAIT },
        statuses: { 200: "Sume's answer." },
        handle: ({ request }) => relay(request, normalisePath(targetOf(request))),
      })
    ),
  ];
}

/** Stands in for a receipt that never arrived, or that retention has dropped. */
function receiptFromJob(submit: Accepted, replayed: boolean, origin: string): string {
  const { job } = submit;
  if (!job) return JSON.stringify({ data: { idempotency_hit: replayed, job: null } });
  const urls = ["status", "result", "events", "cancel"]
    .map((name) => [`${name}_url`, origin + jobPath(job.id, `/${name}`)]);
  return JSON.stringify({
    data: {
      request_id: job.id,
      idempotency_hit: replayed,
      terminal: isTerminal(job.status),
      result_ready: job.status === "completed",
      job: { id: job.id, status: job.status, idempotency_key: sentKey(submit) },
      ...Object.fromEntries(urls),
      ...(job.statusPath ? { status_url: origin + job.statusPath } : {}),
    },
  });
}
