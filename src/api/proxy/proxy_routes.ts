import type { Hono } from "hono";
import { LIMITS } from "../../base/limits.ts";
import { sentKey } from "../../submits/keys.ts";
import type { Accepted } from "../../submits/submit.ts";
import { isTerminal } from "../../sume/answer.ts";
import { isFreePost, jobPath, normalisePath } from "../../sume/paths.ts";
import { Door, originOf } from "../door.ts";
import { STORED_WITH_BODY } from "../headers.ts";
import { passOn } from "./pass_on.ts";
import { readProxied } from "../read_call.ts";
import { rewrite } from "./rewrite.ts";
import type { Services } from "../services.ts";

/** Sume's own API, for clients that change only their base URL. */
export function addProxyRoutes(app: Hono, services: Services): void {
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

  app.all("/v1/*", ({ req: { raw: request } }) => {
    const path = normalisePath(request.url.slice(originOf(request).length));
    if (request.method !== "POST" || isFreePost(path)) return passOn(services, request, path);
    return door.enter(request, (bytes, headers) => readProxied(path, bytes, headers));
  });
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
