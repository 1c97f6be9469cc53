import { STATUS_CODES } from "node:http";
import type { Call } from "./call.ts";
import { errorReply } from "./error_reply.ts";
import { isObject } from "./exact_json.ts";
import type { Fault } from "./fault_script.ts";
import { jobView } from "./job_views.ts";
import { scopeOf } from "./rate_limits.ts";
import { ConnectionReset, type Reply } from "./reply.ts";
import type { Workspace } from "./workspace.ts";

/** Does a request's `work`, or not, as the fault says. A stall has no reply. */
export async function applyFault(
  workspace: Workspace,
  call: Call,
  fault: Fault,
  work: () => Promise<Reply>,
): Promise<Reply | null> {
  const done = fault.when === "after" ? await work() : undefined;
  switch (fault.kind) {
    case "hold":
      await new Promise<void>((release) => workspace.releases.push(release));
      return done ?? work();
    case "delay":
      await workspace.timers.sleep(fault.ms);
      return done ?? work();
    case "half_body":
      return done ?? null;
    case "pad":
      return done ? pad(done, fault.bytes) : null;
    case "stall":
      return null;
    case "reset":
      throw new ConnectionReset(fault.closePort === true ? Infinity : fault.closePort);
    case "error":
      return scriptedError(workspace, call, fault);
    case "gateway":
      return gatewayReply(fault);
    case "redirect":
      return { status: fault.status, headers: { location: fault.location } };
    case "answer":
      return textReply(fault.status, fault.headers, fault.body);
  }
}

function gatewayReply({ status, format }: Fault & { kind: "gateway" }): Reply {
  const message = STATUS_CODES[status] ?? "Error";
  const [type, body] = {
    html: ["text/html", `<html><body><h1>Gateway error ${status}</h1></body></html>`],
    text: ["text/plain", `${status} ${message}\n`],
    json: ["application/json", JSON.stringify({ message })],
  }[format];
  return { ...textReply(status, { "content-type": type }, body), foreign: true };
}

function textReply(status: number, headers: Reply["headers"], body: string | undefined): Reply {
  return { status, headers, body: [204, 205, 304].includes(status) ? undefined : body };
}

function pad(reply: Reply, bytes: number): Reply {
  const data = reply.json?.data;
  if (!isObject(data)) return reply;
  return { ...reply, json: { ...reply.json, data: { ...data, padding: "x".repeat(bytes) } } };
}

function scriptedError(workspace: Workspace, call: Call, fault: Fault & { kind: "error" }): Reply {
  const { send } = call;
  const now = workspace.advance();
  const { code, scope = code === "rate_limited" ? scopeOf(send.method) : null } = fault;
  const details: Record<string, unknown> = { scope: scope ?? undefined };

  // The one error that follows a charge and leaves no live job.
  const job = workspace.jobs.get(send.jobId ?? "");
  if (code === "provider_submission_failed" && job?.charge.sendId === send.id) {
    // A job that has failed in another way keeps its key, and may have been charged for.
    if (job.ending && job.ending.status !== "completed") return errorReply("internal_error", {});
    const error = { code, message: "No provider took it." };
    workspace.jobs.end(job, now, { status: "failed", error });
    details.job = jobView(job, now, workspace.settings);
    if (fault.retryable !== false && job.charge.refunded) workspace.keys.free(call);
  }
  const reply = errorReply(code, { ...fault, details: { ...details, ...fault.details } });
  return send.paid ? workspace.keys.refuse(call, reply, now) : reply;
}
