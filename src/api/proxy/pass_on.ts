// Large bodies are handed on untouched, so that Deno pipes them natively. Read in JavaScript, they
// lose their Content-Length and pile up in memory until the next collection.
import { retryableIn } from "../../base/errors.ts";
import { tryParse } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import { concat, toText } from "../../base/text.ts";
import type { Config } from "../../config.ts";
import { errorOf, failureInAnswer, type Reply } from "../../sume/answer.ts";
import { knownLength, type Outgoing } from "../../sume/client.ts";
import { askedWaitMs } from "../../sume/waits.ts";
import { withBody } from "../body.ts";
import { originOf } from "../door.ts";
import { FROM_RELAYED, fromSume, RELAYED, toSume } from "../headers.ts";
import { readPrefer } from "../prefer.ts";
import { failureResponse } from "../refusals.ts";
import { rewrite } from "./rewrite.ts";
import type { Services } from "../services.ts";

/** A JSON answer up to this size is held so that its URLs can be rewritten. A larger one streams. */
const REWRITE_BYTES = 16 * 1024 * 1024;
/** A shorter stream may have arrived whole, and fetch would then repeat it on a dead connection. */
const HELD_UPLOAD_BYTES = 1024 * 1024;
/** A native pipe shows no progress, so an upload gets the time that it needs at this rate. */
const SLOWEST_BYTES_PER_MS = 100;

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
  const pass = async (upload: Pick<Outgoing, "body" | "uploadMs">): Promise<Response> => {
    const answer = await relay.pass(
      { method, path, headers, ...upload },
      until,
      (success) => passSuccess(success, request, config),
    );
    return answer instanceof Response ? answer : passError(answer, services);
  };

  if (method === "GET" || method === "HEAD") return pass({});
  const size = Number(request.headers.get("content-length"));
  if (size > HELD_UPLOAD_BYTES) {
    return pass({ body: request.body, uploadMs: size / SLOWEST_BYTES_PER_MS });
  }
  // A chunked body is held too, and so limited: piped on, Deno reads it faster than it sends it, and
  // keeps the difference. Even an empty one is passed, as fetch would repeat a call that has none.
  return withBody(services, request, LIMITS.bodyBytes, (body) => pass({ body }));
}

async function passSuccess(answer: Response, request: Request, config: Config): Promise<Response> {
  const { status } = answer;
  const init = { status, headers: fromSume(answer.headers, FROM_RELAYED, config) };
  const length = knownLength(answer.headers);
  const isJson = /^application\/json\b/i.test(init.headers["content-type"] ?? "");
  if (
    !isJson || status === 206 || request.method === "HEAD" || (length ?? 0) > REWRITE_BYTES ||
    !answer.body
  ) {
    if (length !== null && status !== 204) init.headers["content-length"] = String(length);
    return new Response(answer.body, init);
  }

  const held: Uint8Array[] = length === null ? [] : [await answer.bytes()];
  let size = 0;
  for await (const chunk of length === null ? answer.body.values({ preventCancel: true }) : []) {
    held.push(chunk);
    if ((size += chunk.length) > REWRITE_BYTES) break;
  }
  if (size > REWRITE_BYTES) {
    return new Response(ReadableStream.from(chain(held, answer.body)), init);
  }
  const bytes = concat(held);
  const text = toText(bytes);
  const valid = tryParse(text) !== undefined;
  return new Response(valid ? rewrite(text!, config.upstream, originOf(request)) : bytes, init);
}

async function* chain(
  held: Uint8Array[],
  rest: ReadableStream<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  try {
    yield* held.splice(0);
    yield* rest;
  } finally {
    await rest.cancel().catch(() => {});
  }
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
