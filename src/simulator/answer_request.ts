import { applyFault } from "./apply_fault.ts";
import type { Call } from "./call.ts";
import { createJob } from "./create_job.ts";
import { errorReply } from "./error_reply.ts";
import { isObject } from "./exact_json.ts";
import { scopeOf } from "./rate_limits.ts";
import { readCall } from "./read_call.ts";
import { ConnectionReset, type Reply, toResponse } from "./reply.ts";
import { ESTIMATE_PATH } from "./routes/catalog_routes.ts";
import { findRoute, type FoundRoute } from "./routes/find_route.ts";
import type { Workspace } from "./workspace.ts";

/** Takes one request through the ledger, its fault if it has one, and Sume's rules. */
export async function answerRequest(workspace: Workspace, request: Request): Promise<Response> {
  const url = new URL(request.url);
  const route = findRoute(request.method, url.pathname);
  const paid = request.method === "POST" && !route && url.pathname.startsWith("/v1/");
  const call = await readCall(workspace, request, { url, paid });
  const { send } = call;
  const fault = workspace.faults.take(send);
  send.fault = fault?.kind ?? null;

  const over = Promise.withResolvers<void>();
  const work = (): Promise<Reply> => serve(workspace, call, route, over.promise);
  const reply = await (fault ? applyFault(workspace, call, fault, work) : work())
    .finally(over.resolve);
  if (!reply) return untilAborted(request.signal);

  send.answer = { at: workspace.environment.now(), status: reply.status, code: reply.code ?? null };
  const breakOffs = {
    cut: (): Promise<never> => Promise.reject(new ConnectionReset()),
    silence: (): Promise<never> => untilAborted(request.signal),
  };
  return toResponse(stamped(workspace, call, reply), {
    gzip: workspace.settings.gzip,
    breakOff: fault?.kind === "half_body" ? breakOffs[fault.ending] : undefined,
  });
}

async function serve(
  workspace: Workspace,
  call: Call,
  route: FoundRoute | undefined,
  over: Promise<void>,
): Promise<Reply> {
  const { apiKey, send } = call;
  const { apiKeys, estimateIsWrite } = workspace.settings;
  const now = workspace.advance();
  if (route?.isPublic && apiKey === "") return route.answer(workspace, call, now);
  if (apiKey === "" || (apiKeys.length > 0 && !apiKeys.includes(apiKey))) {
    return errorReply("unauthorized");
  }
  const scope = send.path === ESTIMATE_PATH && !estimateIsWrite ? "read" : scopeOf(send.method);
  const { headers, refusal } = workspace.rateLimits.take(apiKey, scope, now);
  const reply = refusal ?? route?.answer(workspace, call, now) ??
    (send.paid ? await createJob(workspace, call, over) : errorReply("not_found"));
  return { ...reply, headers: { ...headers, ...reply.headers } };
}

/** Adds what every answer of Sume's carries. */
function stamped(workspace: Workspace, { send }: Call, reply: Reply): Reply {
  const { dateHeader, closeOnTooLarge, maxBodyBytes } = workspace.settings;
  const headers: Record<string, string> = {};
  if (dateHeader) headers.date = new Date(workspace.sumeNow()).toUTCString();
  if (!reply.foreign) headers["x-sume-request-id"] = send.id;
  if (closeOnTooLarge && send.paid && send.bodyBytes > maxBodyBytes) headers.connection = "close";
  const error = reply.json?.error;
  return {
    ...reply,
    headers: { ...headers, ...reply.headers },
    json: isObject(error) ? { error: { ...error, request_id: send.id } } : reply.json,
  };
}

function untilAborted(signal: AbortSignal): Promise<never> {
  return new Promise((_resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}
