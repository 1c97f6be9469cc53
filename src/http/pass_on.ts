import { failure, Refusal, retryableIn } from "../base/errors.ts";
import { tryParse } from "../base/json.ts";
import type { Runtime } from "../base/runtime.ts";
import { concat, toText } from "../base/text.ts";
import { errorOf, failureOf } from "../sume/answer.ts";
import { knownLength } from "../sume/client.ts";
import { inTime } from "./body.ts";
import { originOf } from "./door.ts";
import { FROM_RELAYED, fromSume, RELAYED, toSume } from "./headers.ts";
import { readPrefer } from "./prefer.ts";
import { failureResponse } from "./refusals.ts";
import { rewrite } from "./rewrite.ts";
import type { Services } from "./services.ts";

/** A JSON answer up to this size is held so that its URLs can be rewritten. A larger one streams. */
const REWRITE_BYTES = 16 * 1024 * 1024;

type Chunks = ReadableStreamDefaultReader<Uint8Array>;

/** Aborts a call to Sume when nothing has moved for the send timeout. */
class Watchdog {
  #abort = new AbortController();
  #cancel = (): void => {};

  constructor(private readonly runtime: Runtime, private readonly timeoutMs: number) {}

  /** Runs one exchange with Sume, or one read of its answer. */
  async watch<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.#abort.signal.aborted) this.#abort = new AbortController();
    this.restart();
    try {
      return await work(this.#abort.signal);
    } finally {
      this.#cancel();
      this.#watching = false;
    }
  }

  #watching = false;

  restart(): void {
    this.#watching = true;
    this.#cancel();
    this.#cancel = this.runtime.timer(this.timeoutMs, () => this.#abort.abort());
  }

  /** Notes progress, if an exchange is under way. */
  feed(): void {
    if (this.#watching) this.restart();
  }
}

/** Relays a call that costs nothing, streaming both ways. */
export async function passOn(
  services: Services,
  request: Request,
  path: string,
): Promise<Response> {
  const { runtime, config, relay } = services;
  const { method } = request;
  const until = runtime.now() + (readPrefer(request.headers.get("prefer")).waitMs ?? config.waitMs);
  const watchdog = new Watchdog(runtime, config.sendTimeoutMs);
  const headers = toSume(request.headers, RELAYED, config);
  const upload = method === "GET" || method === "HEAD" ? undefined : request.body?.getReader();
  if (!upload) delete headers["content-length"];

  let callerFault: unknown;
  const body = upload &&
    streamOf(
      upload,
      [],
      () =>
        inTime(runtime, upload.read()).finally(() => watchdog.feed()).catch((error) => {
          throw callerFault = error;
        }),
    );
  const answer = await relay.pass(
    { method, path, headers, body },
    until,
    (call) => watchdog.watch(call),
  )
    .catch((error) => Promise.reject(callerFault ?? error));

  const init = { status: answer.status, headers: fromSume(answer.headers, FROM_RELAYED) };
  if (!(answer instanceof Response)) {
    // A gateway's page becomes Sume's envelope, so that a client can read it.
    if (typeof errorOf(answer).code === "string") return new Response(answer.text, init);
    const cause = failureOf(answer);
    const retryable = answer.status >= 500 || answer.status === 408 || answer.status === 429;
    const askedMs = Number(answer.headers.get("retry-after")) * 1000 || 0;
    return failureResponse(
      retryable ? retryableIn(cause, askedMs) : cause,
      undefined,
      init.headers,
    );
  }

  const length = knownLength(answer.headers);
  const download = answer.body?.getReader();
  const read = (): Promise<ReadableStreamReadResult<Uint8Array>> =>
    watchdog.watch(() => download!.read());
  const held: Uint8Array[] = [];
  if (download && method !== "HEAD" && isJson(answer) && (length ?? 0) <= REWRITE_BYTES) {
    for (let size = 0; size <= REWRITE_BYTES;) {
      const { value } = await read().catch(() => Promise.reject(new Refusal(CUT_OFF)));
      if (!value) {
        const bytes = concat(held);
        const text = toText(bytes);
        const valid = tryParse(text) !== undefined;
        return new Response(
          valid ? rewrite(text!, config.upstream, originOf(request)) : bytes,
          init,
        );
      }
      held.push(value);
      size += value.length;
    }
  }
  if (length !== null && answer.status !== 204) init.headers["content-length"] = String(length);
  return new Response(download && streamOf(download, held, read), init);
}

const CUT_OFF = failure("sume_unreachable", "Sume's answer was cut off. Repeat the same call.");

function isJson({ status, headers }: Response): boolean {
  return status !== 206 && /^application\/json\b/i.test(headers.get("content-type") ?? "");
}

/** The chunks in `held`, then the rest of `source`, each read only when it is wanted. */
function streamOf(
  source: Chunks,
  held: Uint8Array[],
  read: () => Promise<ReadableStreamReadResult<Uint8Array>>,
): ReadableStream<Uint8Array> {
  return new ReadableStream({
    async pull(controller): Promise<void> {
      const chunk = held.shift() ?? (await read()).value;
      if (chunk) controller.enqueue(chunk);
      else controller.close();
    },
    cancel: (reason) => source.cancel(reason).catch(() => {}),
  }, { highWaterMark: 0 });
}
