import type { AnswerMemory, CallerApp, Held, Outgoing, RelayedError } from "../../app.ts";
import type { HttpResponse } from "../../base/http.ts";
import { tryParse } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import { SpentChunks } from "../../base/spent_chunks.ts";
import { type Bytes, concat, toText } from "../../base/text.ts";
import { baseUrlOf } from "../base_url.ts";
import { chunksOf, withBody } from "../body.ts";
import { FROM_RELAYED, fromSume, RELAYED, toSume } from "../headers.ts";
import { readPrefer } from "../prefer.ts";
import { failureResponse } from "../refusals.ts";
import { rewrite } from "./rewrite.ts";

/** A JSON answer up to this size is held so that its URLs can be rewritten. A larger one streams. */
const REWRITE_BYTES = 16 * 1024 * 1024;

/** Relays a call that costs nothing. */
export async function passOn(
  app: CallerApp,
  request: Request,
  path: string,
): Promise<Response> {
  const { runtime, config, sume } = app;
  const { method } = request;
  const relay = await sume.relayFor(method, path);
  const until = runtime.now() + (readPrefer(request.headers.get("prefer")).waitMs ?? config.waitMs);
  const headers = toSume(request.headers, RELAYED, config);
  const pass = async (body?: Outgoing["body"]): Promise<Response> => {
    const answer = await relay(
      { headers, body },
      until,
      (success, memory) => passSuccess(app, { request, path }, success, memory),
    );
    return answer instanceof Response ? answer : passError(answer, app);
  };

  if (method === "GET" || method === "HEAD") return pass();
  const length = request.headers.get("content-length");
  if (Number(length) <= LIMITS.smallBodyBytes && !request.headers.has("transfer-encoding")) {
    return withBody(app, request, LIMITS.bodyBytes, pass);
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
  app: CallerApp,
  asked: Asked,
  { status, headers, body }: HttpResponse,
  memory: AnswerMemory,
): Promise<Response> {
  const init = { status, headers: fromSume(headers, FROM_RELAYED, app.config) };
  const length = headers.get("content-length");
  const rest = body[Symbol.asyncIterator]();
  const hasBody = asked.request.method !== "HEAD" && ![204, 205, 304].includes(status);
  const respond = async ({ chunks, whole }: Held): Promise<Response> => {
    if (whole) return new Response(await passJson(app, asked, concat(chunks.splice(0))), init);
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
  { config, sume }: CallerApp,
  { request, path }: Asked,
  bytes: Bytes,
): Promise<string | Bytes> {
  const text = toText(bytes);
  const json = tryParse(text);
  if (text === null || json === undefined) return bytes;
  if (request.method === "GET") await sume.overhear(path, json);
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

function passError({ reply, failure }: RelayedError, { config }: CallerApp): Response {
  const headers = fromSume(reply.headers, FROM_RELAYED, config);
  return failure
    ? failureResponse(failure, undefined, headers)
    : new Response(reply.text, { status: reply.status, headers });
}
