import { applyFault } from "./apply_fault.ts";
import { scopeOf } from "./budgets.ts";
import { createJob } from "./create_job.ts";
import { errorReply } from "./error_reply.ts";
import { isObject } from "./exact_json.ts";
import { type Call, readCall } from "./read_call.ts";
import { ConnectionReset, type Reply, toResponse } from "./reply.ts";
import type { Workspace } from "./workspace.ts";

/** Takes one request through the ledger, its fault if it has one, and Sume's rules. */
export async function answerRequest(workspace: Workspace, request: Request): Promise<Response> {
  const call = await readCall(workspace, request);
  const { send } = call;
  const fault = workspace.faults.take(send);
  send.fault = fault?.kind ?? null;

  const over = Promise.withResolvers<void>();
  const work = (): Promise<Reply> => serve(workspace, call, over.promise);
  const reply = await (fault ? applyFault(workspace, call, fault, work) : work())
    .finally(over.resolve);
  if (!reply) return untilAborted(request.signal);

  send.answer = { at: workspace.environment.now(), status: reply.status, code: reply.code ?? null };
  const breakOffs = {
    cut: (): Promise<never> => Promise.reject(new ConnectionReset()),
    silence: (): Promise<never> => untilAborted(request.signal),
  };
  return toResponse(withRequestId(reply, send.id), {
    gzip: workspace.settings.gzip,
    breakOff: fault?.kind === "half_body" ? breakOffs[fault.ending] : undefined,
  });
}

async function serve(workspace: Workspace, call: Call, over: Promise<void>): Promise<Reply> {
  const { apiKey, send } = call;
  const { apiKeys } = workspace.settings;
  if (apiKey === "" || (apiKeys.length > 0 && !apiKeys.includes(apiKey))) {
    return errorReply("unauthorized");
  }
  const now = workspace.advance();
  const { headers, refusal } = workspace.budgets.spend(apiKey, scopeOf(send.method), now);
  const reply = refusal ?? call.route?.(workspace, call, now) ??
    (send.paid ? await createJob(workspace, call, over) : errorReply("not_found"));
  return { ...reply, headers: { ...headers, ...reply.headers } };
}

function withRequestId(reply: Reply, id: string): Reply {
  const error = reply.json?.error;
  return {
    ...reply,
    headers: { "x-sume-request-id": id, ...reply.headers },
    json: isObject(error) ? { error: { ...error, request_id: id } } : reply.json,
  };
}

function untilAborted(signal: AbortSignal): Promise<never> {
  return new Promise((_resolve, reject) => {
    signal.throwIfAborted();
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
  });
}
