import type { Context } from "../base/context.ts";
import { messageOf, Refusal } from "../base/errors.ts";
import { type HttpRequest, type HttpResponse, NotSent } from "../base/http.ts";
import { objectOf, tryParse } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { makeWay } from "../base/runtime.ts";
import { type Bytes, concat, toText, unicodeEscape } from "../base/text.ts";
import { type Answer, fits, type Reply } from "./answer.ts";
import { AnswerMemory } from "./answer_memory.ts";
import { otherHostHint } from "./hosts.ts";
import { judge, type Verdict } from "./verdict.ts";

export interface ClientOptions {
  upstream: string;
  apiKey: string;
  sendTimeoutMs: number;
}

/**
 * A call to Sume, whose `path` begins with `/v1/`. If `mayLeave` says no, the answer is "unsent".
 * If a streamed body throws a `Refusal`, so does the call.
 */
export type Outgoing = Omit<HttpRequest, "origin">;

export interface ReadReply extends Reply {
  /** Whether the body was left unread because of its size. */
  tooLarge: boolean;
}

const MAX_CAUSE_CHARS = 300;

/** Makes single calls to Sume. It never retries, and never follows a redirect. */
export class Client {
  readonly memory = new AnswerMemory();
  /** Matches the key however a JSON encoder escapes its characters. */
  #quotedKey: RegExp;
  #authorization: string;
  /** Why the latest call that got no answer got none. */
  #latestCause = "";

  constructor(private readonly context: Context, readonly options: ClientOptions) {
    const spellings = [...options.apiKey].map((c) =>
      `(?:${/\w/.test(c) ? "" : "\\\\?"}${RegExp.escape(c)}|\\${unicodeEscape(c)})`
    );
    this.#quotedKey = new RegExp(spellings.join(""), "gi");
    this.#authorization = `Bearer ${options.apiKey}`;
  }

  /** One call with its whole answer. */
  call(outgoing: Outgoing, maxBytes?: number): Promise<ReadReply | "unsent" | "lost"> {
    // A receipt echoes its request, and whoever sends a body has counted room for that.
    const coveredBytes = outgoing.body instanceof Uint8Array ? outgoing.body.length : 0;
    return this.exchange(outgoing, (response) => this.read(response, maxBytes, coveredBytes));
  }

  /**
   * One call, and `take` on its answer, together within the send timeout. The timeout starts again
   * with each part of a streamed body.
   */
  async exchange<T>(
    { method, path, headers, body, mayLeave }: Outgoing,
    take: (response: HttpResponse) => Promise<T>,
  ): Promise<T | "unsent" | "lost"> {
    const { runtime, clock, log } = this.context;
    const { upstream, sendTimeoutMs } = this.options;
    let [ended, heldBack] = [false, false];
    const timeOut = (): void => call.abort(new Error(`No answer came in ${sendTimeoutMs} ms`));
    let cancelTimer = runtime.timer(sendTimeoutMs, timeOut);
    // The wait for the caller's next part is not Sume's silence, so the timer is off meanwhile.
    async function* timed(parts: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
      cancelTimer();
      for await (const part of parts) {
        if (ended) return;
        cancelTimer = runtime.timer(sendTimeoutMs, timeOut);
        yield part;
        if (ended) return;
        cancelTimer();
      }
      if (!ended) cancelTimer = runtime.timer(sendTimeoutMs, timeOut);
    }
    const startedAt = runtime.monotonic();
    const call = runtime.http({
      origin: upstream,
      path,
      method,
      headers: { ...headers, authorization: this.#authorization },
      body: !body || body instanceof Uint8Array ? body : timed(body),
      mayLeave: mayLeave && (() => !(heldBack = !mayLeave())),
    });
    try {
      const response = await call.response;
      clock.hearSume(response.headers.get("date"), runtime.monotonic() - startedAt);
      return await take(response);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      if (!heldBack) {
        this.#latestCause = this.#redact(causeOf(error)).slice(0, MAX_CAUSE_CHARS);
        log.writeRarely("warn", "a call to Sume got no answer", { error: this.#latestCause });
      }
      return error instanceof NotSent ? "unsent" : "lost";
    } finally {
      ended = true;
      cancelTimer();
    }
  }

  /** Reads the body. One that is cut off or past `maxBytes` counts as empty. */
  async read(
    response: HttpResponse,
    maxBytes: number = LIMITS.answerBytes,
    coveredBytes = 0,
  ): Promise<ReadReply> {
    const body = response.body[Symbol.asyncIterator]();
    try {
      return await this.memory.hold(body, { maxBytes, coveredBytes }, ({ chunks, whole }) => {
        if (whole) return this.#parse(response, concat(chunks.splice(0)));
        body.return?.();
        return withoutBody(response, true);
      });
    } catch {
      return withoutBody(response, false);
    }
  }

  async #parse({ status, headers }: HttpResponse, bytes: Bytes): Promise<ReadReply> {
    const { runtime } = this.context;
    await makeWay(runtime, bytes.length);
    let text = toText(bytes);
    // Errors are stored and shown, and one about a bad key might quote it.
    if (status >= 400 && text) text = this.#redact(text);
    await makeWay(runtime, bytes.length);
    const json = tryParse(text);
    const error = status === 401 ? objectOf(objectOf(json).error) : undefined;
    if (typeof error?.message === "string" && fits(json)) {
      error.message = `${error.message} ${otherHostHint(this.options.upstream)}`;
      text = JSON.stringify(json);
    }
    return { status, headers, bytes, text, json, tooLarge: false };
  }

  /** The verdict on an answer that has just come. If none came, its failure says why. */
  judge(answer: Answer): Verdict {
    const { clock } = this.context;
    // A wait that is given as a date is by Sume's clock.
    const verdict = judge(answer, clock.sumeNow() ?? clock.now());
    if (typeof answer !== "string" || verdict.kind === "accepted") return verdict;
    const { failure } = verdict;
    const message = `${failure.error.message} The cause: ${this.#latestCause}.`;
    return { ...verdict, failure: { ...failure, error: { ...failure.error, message } } };
  }

  #redact(text: string): string {
    return text.replace(this.#quotedKey, "[redacted]");
  }
}

/** A network error in words, with its code, such as `UNABLE_TO_VERIFY_LEAF_SIGNATURE`. */
function causeOf(error: unknown): string {
  const cause = error instanceof NotSent ? error.cause : error;
  const [message, code] = [messageOf(cause), (cause as { code?: unknown } | null)?.code];
  return typeof code === "string" && !message.includes(code)
    ? `${message} (${code})`.trim()
    : message;
}

function withoutBody({ status, headers }: HttpResponse, tooLarge: boolean): ReadReply {
  return { status, headers, bytes: new Uint8Array(), text: "", json: undefined, tooLarge };
}
