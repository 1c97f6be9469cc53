import { retryableIn } from "../../base/errors.ts";
import type { HttpResponse } from "../../base/http.ts";
import { tryParse } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import { type Bytes, concat, toText } from "../../base/text.ts";
import type { Config } from "../../config.ts";
import { errorOf, failureInAnswer, type Reply } from "../../sume/answer.ts";
import type { Outgoing } from "../../sume/client.ts";
import { askedWaitMs } from "../../sume/waits.ts";
import { chunksOf, withBody } from "../body.ts";
import { originOf } from "../origin.ts";
import { FROM_RELAYED, fromSume, RELAYED, toSume } from "../headers.ts";
import { readPrefer } from "../prefer.ts";
import { failureResponse } from "../refusals.ts";
import { rewrite } from "./rewrite.ts";
import type { Services } from "../services.ts";

/** A JSON answer up to this size is held so that its URLs can be rewritten. A larger one streams. */
const REWRITE_BYTES = 16 * 1024 * 1024;

/** Relays a call that costs nothing. */
export function passOn(
  services: Services,
  request: Request,
  path: string,
): Promise<Response> {
  const { runtime, config, relay } = services;
  const { method } = request;
  const until = runtime.now() + (readPrefer(request.headers.get("prefer")).waitMs ?? config.waitMs);
  const headers = toSume(request.headers, RELAYED, config);
  const pass = async (body?: Outgoing["body"]): Promise<Response> => {
    const answer = await relay.pass(
      { method, path, headers, body },
      until,
      (success) => passSuccess(success, request, config),
    );
    return answer instanceof Response ? answer : passError(answer, services);
  };

  if (method === "GET" || method === "HEAD") return pass();
  const length = request.headers.get("content-length");
  if (Number(length) <= LIMITS.smallBodyBytes && !request.headers.has("transfer-encoding")) {
    return withBody(services, request, LIMITS.bodyBytes, pass);
  }
  if (length !== null) headers["content-length"] = length;
  return pass(chunksOf(runtime, request));
}

async function passSuccess(
  { status, headers, body }: HttpResponse,
  request: Request,
  config: Config,
): Promise<Response> {
  const init = { status, headers: fromSume(headers, FROM_RELAYED, config) };
  const length = headers.get("content-length");
  const chunks = body[Symbol.asyncIterator]();
  const held: Uint8Array[] = [];
  const hasBody = request.method !== "HEAD" && ![204, 205, 304].includes(status);
  const isJson = /^application\/json\b/i.test(init.headers["content-type"] ?? "");
  if (hasBody && isJson && status !== 206 && Number(length) <= REWRITE_BYTES) {
    for (let size = 0; size <= REWRITE_BYTES;) {
      const { done, value } = await chunks.next();
      if (done) return new Response(rewritten(concat(held), config, request), init);
      held.push(value);
      size += value.length;
    }
  }
  if (length !== null && status !== 204) init.headers["content-length"] = length;
  return new Response(hasBody ? streamOf(held, chunks) : null, init);
}

function rewritten(bytes: Bytes, { upstream }: Config, request: Request): string | Bytes {
  const text = toText(bytes);
  const isValid = text !== null && tryParse(text) !== undefined;
  return isValid ? rewrite(text, upstream, originOf(request)) : bytes;
}

/** The chunks that were held, and then the rest, as fast as the caller takes them. */
function streamOf(held: Uint8Array[], rest: AsyncIterator<Uint8Array>): ReadableStream<Uint8Array> {
  return new ReadableStream({
    async pull(controller): Promise<void> {
      const chunk = held.shift() ?? (await rest.next()).value;
      if (chunk) controller.enqueue(chunk);
      else controller.close();
    },
    cancel: async () => void await rest.return?.(),
  });
}

function passError(answer: Reply, { config, runtime }: Services): Response {
  const { status } = answer;
  const headers = fromSume(answer.headers, FROM_RELAYED, config);
  if (typeof errorOf(answer).code === "string") {
    return new Response(answer.text, { status, headers });
  }
  // A gateway's page becomes Sume's envelope, so that a client can read it.
  const cause = failureInAnswer(answer);
  const retryable = status >= 500 || status === 408 || status === 429;
  const askedMs = askedWaitMs(answer.headers.get("retry-after"), undefined, runtime.now()) ?? 0;
  return failureResponse(retryable ? retryableIn(cause, askedMs) : cause, undefined, headers);
}
