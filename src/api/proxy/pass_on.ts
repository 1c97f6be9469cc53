import { retryableIn } from "../../base/errors.ts";
import type { HttpResponse } from "../../base/http.ts";
import { tryParse } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import { SpentChunks } from "../../base/spent_chunks.ts";
import { type Bytes, concat, toText } from "../../base/text.ts";
import { errorOf, failureInAnswer, type Reply } from "../../sume/answer.ts";
import type { AnswerMemory, Held } from "../../sume/answer_memory.ts";
import type { Outgoing } from "../../sume/client.ts";
import { askedWaitMs } from "../../sume/waits.ts";
import { baseUrlOf } from "../base_url.ts";
import { chunksOf, withBody } from "../body.ts";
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
      (success, memory) => passSuccess(services, { request, path }, success, memory),
    );
    return answer instanceof Response ? answer : passError(answer, services);
  };

  if (method === "GET" || method === "HEAD") return pass();
  const length = request.headers.get("content-length");
  if (Number(length) <= LIMITS.smallBodyBytes && !request.headers.has("transfer-encoding")) {
    return withBody(services, request, LIMITS.bodyBytes, pass);
  }
  if (length !== null) headers["content-length"] = length;
  return pass(freeing(chunksOf(runtime, request)));
}

async function* freeing(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const spent = new SpentChunks();
  for await (const chunk of chunks) {
    yield chunk;
    spent.add(chunk);
  }
}

/** A caller's request, and the path at Sume that it asks for. */
interface Asked {
  request: Request;
  path: string;
}

async function passSuccess(
  services: Services,
  asked: Asked,
  { status, headers, body }: HttpResponse,
  memory: AnswerMemory,
): Promise<Response> {
  const init = { status, headers: fromSume(headers, FROM_RELAYED, services.config) };
  const length = headers.get("content-length");
  const rest = body[Symbol.asyncIterator]();
  const hasBody = asked.request.method !== "HEAD" && ![204, 205, 304].includes(status);
  const respond = async ({ chunks, whole }: Held): Promise<Response> => {
    if (whole) return new Response(await passJson(services, asked, concat(chunks.splice(0))), init);
    if (length !== null && status !== 204) init.headers["content-length"] = length;
    return new Response(hasBody ? streamOf(chunks, rest) : null, init);
  };
  const isJson = /^application\/json\b/i.test(init.headers["content-type"] ?? "");
  return hasBody && isJson && status !== 206 && Number(length) <= REWRITE_BYTES
    ? await memory.hold(rest, { maxBytes: REWRITE_BYTES }, respond)
    : respond({ chunks: [], whole: false });
}

/** Learns what a JSON answer says about a job, and points its URLs at the sidecar. */
async function passJson(
  { config, tracker }: Services,
  { request, path }: Asked,
  bytes: Bytes,
): Promise<string | Bytes> {
  const text = toText(bytes);
  const json = tryParse(text);
  if (text === null || json === undefined) return bytes;
  if (request.method === "GET") await tracker.overhear(path, json);
  return rewrite(text, config.upstream, baseUrlOf(request));
}

/** The chunks that were held, and then the rest, as fast as the caller takes them. */
function streamOf(held: Uint8Array[], rest: AsyncIterator<Uint8Array>): ReadableStream<Uint8Array> {
  const spent = new SpentChunks();
  return new ReadableStream({
    async pull(controller): Promise<void> {
      const chunk = held.shift() ?? (await rest.next()).value;
      if (!chunk) return controller.close();
      controller.enqueue(chunk);
      spent.add(chunk);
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
