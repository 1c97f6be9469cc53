import { actAs } from "../rules/act_as.ts";
import { makeWay } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import { StoreUnavailable, StoreUnconfirmed } from "../store/errors.ts";
import type { Call, DryRun, SubmitResult, Wait } from "../model/call.ts";
import { type JobResult, readResult } from "../records/job_result.ts";
import { failureFor } from "../model/results.ts";
import { type Accepted, isOpen, type Submit } from "../model/submit.ts";
import { withBody } from "./body.ts";
import { FROM_PAID, fromSume, toSume } from "./headers.ts";
import { readPrefer } from "./prefer.ts";
import { checkOwnHeaders } from "./own_headers.ts";
import type { CallHeaders } from "./read_call.ts";
import { failureResponse, JSON_HEADERS } from "./refusals.ts";
import type { Input } from "./route.ts";
import type { Services } from "./services.ts";
import { dryRunView, readReceipt, submitView, withReceipt } from "./views.ts";

/** All that a door shows of a success. */
export interface Success {
  submit: Accepted;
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
  render(success: Success, request: Request): { status: number; body: string };
}

export type ReadCall = (bytes: Bytes, headers: CallHeaders) => Call & { dryRun?: boolean };

/** Takes a paid POST to the service, and renders what comes of it. */
export async function answerPaidCall(
  services: Services,
  door: Door,
  { request, caller }: Pick<Input, "request" | "caller">,
  read: ReadCall,
): Promise<Response> {
  const { runtime, config, submits } = services;
  const { respondAsync = false, waitMs } = readPrefer(request.headers.get("prefer"));
  const handsOver = respondAsync && door.allowsHandOver;
  // The body is in memory only until it has been stored.
  const taken = await withBody<DryRun | (() => Promise<SubmitResult>)>(
    services,
    request,
    door.maxBytes,
    (bytes) => {
      const call = readCounted(services, () => {
        checkOwnHeaders(request.headers);
        const forSume = toSume(request.headers, door.storedHeaders, config);
        return actAs(caller, read(bytes, { given: request.headers, forSume }));
      });
      if (call.dryRun) return submits.dryRun(call);
      // RFC 7240 §4.1: with both preferences, wait that long and then answer 202.
      const until = runtime.now() + (waitMs ?? (handsOver ? 0 : config.waitMs));
      return submits.take(call, { until, handsOver, signal: request.signal } satisfies Wait);
    },
  );
  if (typeof taken !== "function") {
    return new Response(JSON.stringify(dryRunView(taken)), { headers: JSON_HEADERS });
  }

  const result = await taken();
  const { submit, replayed, reply } = result;
  if (submit.state === "accepted") {
    // Should the receipt be out of reach, "this call sent nothing" might be false.
    return await succeed(services, door, request, submit, result).catch((error) =>
      Promise.reject(error instanceof StoreUnavailable ? new StoreUnconfirmed() : error)
    );
  }
  if (handsOver && isOpen(submit)) return handedOver(services, submit, replayed);
  const headers = fromSume(reply?.headers, FROM_PAID, config);
  return failureResponse(failureFor(submit, runtime.now()), submit, headers);
}

/** A call that cannot be read never reaches the service, which counts all the others. */
function readCounted<T>({ stats }: Services, read: () => T): T {
  try {
    return read();
  } catch (error) {
    stats.called("refused", 0);
    throw error;
  }
}

async function succeed(
  { runtime, config, records: { payloads } }: Services,
  door: Door,
  request: Request,
  submit: Accepted,
  { replayed, reply }: SubmitResult,
): Promise<Response> {
  const receipt = await readReceipt({ submit, reply }, payloads);
  const result = await readResult(submit.job, payloads);
  await makeWay(runtime, receipt?.length ?? 0);
  const { status, body } = door.render({ submit, receipt, result, replayed }, request);
  const headers = Object.assign(fromSume(reply?.headers, FROM_PAID, config), JSON_HEADERS);
  const requestId = submit.sends.at(-1)?.apiRequestId;
  if (requestId) headers["x-sume-request-id"] = requestId;
  if (replayed) headers["idempotent-replayed"] = "true";
  return new Response(body, { status, headers });
}

function handedOver({ waits }: Services, submit: Submit, replayed: boolean): Response {
  const view = { ...submitView(submit, undefined, replayed), waiting_for: waits.of(submit) };
  const headers = { ...JSON_HEADERS, "location": view.url, "preference-applied": "respond-async" };
  return new Response(withReceipt(view, null), { status: 202, headers });
}
