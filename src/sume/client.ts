import { messageOf } from "../base/errors.ts";
import { tryParse } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { makeWay, type Runtime } from "../base/runtime.ts";
import { type Bytes, concat, toText, unicodeEscape } from "../base/text.ts";
import type { Answer, Reply } from "./answer.ts";

export interface ClientOptions {
  upstream: string;
  apiKey: string;
  sendTimeoutMs: number;
}

export interface Outgoing {
  method: string;
  /** Begins with `/v1/`. */
  path: string;
  headers: Record<string, string>;
  body?: Bytes | ReadableStream<Uint8Array> | null;
  /** Time allowed for a streamed body, on top of the send timeout. */
  uploadMs?: number;
}

const EMPTY = new Uint8Array();

/** Makes single calls to Sume. It never retries, and never follows a redirect. */
export class Client {
  /** Matches the key however a JSON encoder escapes its characters. */
  #quotedKey: RegExp;

  constructor(private readonly runtime: Runtime, readonly options: ClientOptions) {
    const spellings = [...options.apiKey].map((c) =>
      `(?:${/\w/.test(c) ? "" : "\\\\?"}${RegExp.escape(c)}|\\${unicodeEscape(c)})`
    );
    this.#quotedKey = new RegExp(spellings.join(""), "gi");
  }

  /** One call with its whole answer. */
  call(outgoing: Outgoing): Promise<Answer> {
    return this.exchange(outgoing, (response) => this.read(response));
  }

  /** One call, and `take` on its answer, together within the send timeout. `take` never rejects. */
  async exchange<T>(
    outgoing: Outgoing,
    take: (response: Response) => Promise<T>,
  ): Promise<T | "unsent" | "lost"> {
    const abort = new AbortController();
    const limitMs = this.options.sendTimeoutMs + (outgoing.uploadMs ?? 0);
    const cancel = this.runtime.timer(limitMs, () => abort.abort());
    const response = await this.#open(outgoing, abort.signal);
    const answer = typeof response === "string" ? response : await take(response);
    cancel();
    return answer;
  }

  async #open(
    { method, path, headers, body }: Outgoing,
    signal: AbortSignal,
  ): Promise<Response | "unsent" | "lost"> {
    try {
      return await this.runtime.fetch(this.options.upstream + path, {
        method,
        headers: { ...headers, "x-api-key": this.options.apiKey },
        // Given bytes, fetch resends by itself when a pooled connection dies. A Blob goes once.
        body: body instanceof Uint8Array ? new Blob([body]) : body,
        // A redirect would carry the key, and the POST, to another place.
        redirect: "manual",
        signal,
      });
    } catch (error) {
      // Fetch's errors have no codes. This text alone proves that nothing was sent.
      const cause = error instanceof Error ? messageOf(error.cause) : "";
      return /^(error sending request for url \(\S*\): )?client error \(Connect\)/.test(cause)
        ? "unsent"
        : "lost";
    }
  }

  /** Reads the body. One that is cut off or past the limit counts as empty. */
  async read(response: Response): Promise<Reply> {
    const { status, headers } = response;
    const bytes = await readAll(response).catch(() => EMPTY);
    await makeWay(this.runtime, bytes.length);
    let text = toText(bytes);
    // Errors are stored and shown, and one about a bad key might quote it.
    if (status >= 400) text = text?.replace(this.#quotedKey, "[redacted]") ?? null;
    await makeWay(this.runtime, bytes.length);
    return { status, headers, bytes, text, json: tryParse(text) };
  }
}

/** The length of the body as fetch will deliver it, if known: fetch undoes any encoding. */
export function knownLength(headers: Headers): number | null {
  const length = headers.get("content-length");
  return length === null || headers.has("content-encoding") ? null : Number(length);
}

async function readAll(response: Response): Promise<Bytes> {
  if ((knownLength(response.headers) ?? Infinity) <= LIMITS.answerBytes) {
    return await response.bytes();
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    if ((size += chunk.length) > LIMITS.answerBytes) return EMPTY;
    chunks.push(chunk);
  }
  return concat(chunks);
}
