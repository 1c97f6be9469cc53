import * as v from "valibot";
import type { Permission } from "../../access/permissions.ts";
import { LIMITS } from "../../base/limits.ts";
import { isFreePost, normalisePath } from "../../sume/paths.ts";
import { baseUrlOf, targetOf } from "../base_url.ts";
import { answerPaidCall, type Door } from "../paid_call.ts";
import { PREFER_WAIT } from "../prefer.ts";
import { type Route, route } from "../route.ts";
import { STORED_WITH_BODY } from "../headers.ts";
import { passOn } from "./pass_on.ts";
import { readProxied } from "../read_call.ts";
import { proxyReceipt } from "./receipts.ts";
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
  const door: Door = {
    maxBytes: LIMITS.bodyBytes,
    storedHeaders: STORED_WITH_BODY,
    allowsHandOver: false,
    render: (success, request) => ({
      status: success.submit.sync && success.receipt !== null ? 200 : 202,
      body: proxyReceipt(success, services.config.upstream, baseUrlOf(request)),
    }),
  };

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
      headers: {
        "Prefer": PREFER_WAIT,
        "Idempotency-Key": "The same on every retry.",
        "Once-Tenant": "Whose it is, percent-encoded.",
        "Once-Max-Spend-Usd": "Send only if the price is at most this.",
      },
      body: v.unknown(),
      statuses: { 200: "Sume's answer.", 202: "Sume's receipt, for a replay too." },
      handle({ request }) {
        const path = normalisePath(targetOf(request));
        if (isFreePost(path)) return relay(request, path);
        return answerPaidCall(
          services,
          door,
          request,
          (bytes, forSume) => readProxied(path, bytes, { given: request.headers, forSume }),
        );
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
