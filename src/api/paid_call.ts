import type { CallerApp, JobResult } from "../app.ts";
import { makeWay } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import type { Config } from "../config.ts";
import type { Call, SubmitResult } from "../model/call.ts";
import { failureFor } from "../model/results.ts";
import { isOpen, latest, type Submit } from "../model/submit.ts";
import { withBody } from "./body.ts";
import { FROM_PAID, fromSume, toSume } from "./headers.ts";
import { checkOwnHeaders } from "./own_headers.ts";
import { readPrefer } from "./prefer.ts";
import type { CallHeaders } from "./read_call.ts";
import { failureResponse, JSON_HEADERS } from "./refusals.ts";
import type { Input } from "./route.ts";
import { dryRunView, submitView, withReceipt } from "./views.ts";

/** All that a door shows of a success. */
export interface Success {
  submit: Submit;
  receipt: string | null;
  result: JobResult | undefined;
  replayed: boolean;
}

/** All that differs between the submit API and the proxy. */
export interface Door {
  maxBytes: number;
  /** The caller's headers that are stored with the request and sent to Sume. */
  storedHeaders: RegExp;
  allowsHandOver: boolean;
  render(success: Success, request: Request, config: Config): { status: number; body: string };
}

export type ReadCall = (bytes: Bytes, headers: CallHeaders) => Call & { dryRun?: boolean };

/** Takes a paid POST to the app, and renders what comes of it. */
export async function answerPaidCall(
  door: Door,
  { request, app }: Pick<Input, "request" | "app">,
  read: ReadCall,
): Promise<Response> {
  const { runtime, config, submits } = app;
  const { respondAsync = false, waitMs } = readPrefer(request.headers.get("prefer"));
  const handsOver = respondAsync && door.allowsHandOver;
  // The body is in memory only until it has been stored.
  const taken = await withBody(app, request, door.maxBytes, (bytes) => {
    // RFC 7240 §4.1: with both preferences, wait that long and then answer 202.
    const until = runtime.now() + (waitMs ?? (handsOver ? 0 : config.waitMs));
    return submits.take(() => {
      checkOwnHeaders(request.headers);
      const forSume = toSume(request.headers, door.storedHeaders, config);
      return read(bytes, { given: request.headers, forSume });
    }, { until, handsOver, signal: request.signal });
  });
  if (typeof taken !== "function") {
    return new Response(JSON.stringify(dryRunView(taken)), { headers: JSON_HEADERS });
  }

  const result = await taken();
  const { submit, replayed, reply } = result;
  if (latest(submit).state === "accepted") return await succeed(app, door, request, submit, result);
  if (handsOver && isOpen(latest(submit))) return handedOver(app, submit, replayed);
  const headers = fromSume(reply?.headers, FROM_PAID, config);
  return failureResponse(failureFor(submit, runtime.now()), submit, headers);
}

async function succeed(
  { runtime, config, submits }: CallerApp,
  door: Door,
  request: Request,
  submit: Submit,
  { replayed, reply }: SubmitResult,
): Promise<Response> {
  const { receipt, result } = await submits.paidAnswer({ submit, reply });
  await makeWay(runtime, receipt?.length ?? 0);
  const { status, body } = door.render({ submit, receipt, result, replayed }, request, config);
  const headers = Object.assign(fromSume(reply?.headers, FROM_PAID, config), JSON_HEADERS);
  const requestId = latest(submit).sends.at(-1)?.apiRequestId;
  if (requestId) headers["x-sume-request-id"] = requestId;
  if (replayed) headers["idempotent-replayed"] = "true";
  return new Response(body, { status, headers });
}

function handedOver({ submits }: CallerApp, submit: Submit, replayed: boolean): Response {
  const view = {
    ...submitView(submit, undefined, replayed),
    waiting_for: submits.waitingFor(submit),
  };
  const headers = { ...JSON_HEADERS, "location": view.url, "preference-applied": "respond-async" };
  return new Response(withReceipt(view, null), { status: 202, headers });
}
