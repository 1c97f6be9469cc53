import type {
  DetailView,
  Pauses,
  PauseView,
  SubmitAnswer,
  SubmitPage,
  SubmitView,
} from "../api/answers.ts";
import { JSON_LINES_TYPE } from "../api/streamed.ts";
import { type ErrorBody, messageOf } from "../base/errors.ts";
import { isObject, objectOf, tryParse } from "../base/json.ts";
import { type Bytes, concat, toText } from "../base/text.ts";
import { CommandError, EXIT, interrupted } from "./exit.ts";
import { readSettings } from "./settings.ts";
import { listenForInterrupt } from "./until_signal.ts";

/** The flags of every command that calls a sidecar. */
export interface RemoteFlags {
  url?: string;
  json?: boolean;
}

interface CallOptions {
  /** The default is POST with a body, and GET without. */
  method?: "POST" | "PUT" | "DELETE";
  body?: string | Bytes;
  prefer?: string;
  accept?: string;
  /** How long the sidecar may be silent. */
  timeoutMs?: number;
  /** Lets the call finish after Ctrl-C, which otherwise ends it. */
  outlastsInterrupt?: boolean;
}

/** An error that the sidecar answered with. */
export class RemoteError extends CommandError {
  constructor(readonly status: number, error: ErrorBody, readonly submit?: SubmitView) {
    const hint = status === 401 && !submit ? " This command sends ONCE_TOKEN, if it is set." : "";
    super(error.retryable ? EXIT.unavailable : EXIT.failed, error.code, error.message + hint);
  }
}

/** How long a command waits to see a submit settle. */
export const WAIT = "wait=30";
const TIMEOUT_MS = 60_000;
const PAGE_SIZE = "100";
/** A sidecar that listens on every address is called on loopback. */
const CALLED_AS: Record<string, string> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

/** A running sidecar, over HTTP. */
export class Remote {
  readonly url: string;
  readonly #token: string | undefined;

  constructor({ url }: RemoteFlags) {
    const { host, port, token } = readSettings(
      "ONCE_TOKEN",
      ...url ? [] : ["ONCE_HOST", "ONCE_PORT"],
    );
    const name = CALLED_AS[host] ?? host;
    this.url = url ?? `http://${name.includes(":") ? `[${name}]` : name}:${port}`;
    this.#token = token;
  }

  async call<T>(path: string, options?: CallOptions): Promise<T> {
    return (await this.answer(path, options)).value as T;
  }

  /** A success, with its text too, in which a receipt has all its digits. */
  async answer(path: string, options: CallOptions = {}): Promise<{ value: unknown; text: string }> {
    const text = await textOf(this.download(path, options));
    const value = tryParse(text);
    if (isObject(value)) return { value, text };
    throw this.#unreachable("it answered, but not as sume-once does");
  }

  /** A success in JSON Lines, as its lines come. A line that holds only an error ends it. */
  async *lines<T>(path: string, options: CallOptions): AsyncGenerator<T> {
    const decoder = new TextDecoder();
    let rest = "";
    for await (const chunk of this.download(path, { ...options, accept: JSON_LINES_TYPE })) {
      const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) {
        const value = tryParse(line);
        if (!isObject(value) || Object.keys(value).join() === "error") {
          throw this.#failure(200, value);
        }
        yield value as T;
      }
    }
  }

  /** The body of a success, as it comes. */
  async *download(path: string, options: CallOptions = {}): AsyncGenerator<Uint8Array> {
    const { method, body, prefer, accept, timeoutMs = TIMEOUT_MS, outlastsInterrupt } = options;
    const headers = Object.entries({ "x-api-key": this.#token, prefer, accept })
      .filter((header): header is [string, string] => header[1] !== undefined);
    const interrupt = listenForInterrupt();
    if (interrupt.aborted && !outlastsInterrupt) throw interrupted();
    // `AbortSignal.timeout` would keep every call of a batch in memory until its time was up.
    const abort = new AbortController();
    const watch = (): ReturnType<typeof setTimeout> =>
      setTimeout(() => abort.abort(`no answer in ${timeoutMs / 1000} s`), timeoutMs);
    let timer = watch();
    const stop = (): void => abort.abort(interrupted());
    if (!outlastsInterrupt) interrupt.addEventListener("abort", stop);
    try {
      const response = await fetch(this.url + path, {
        method: method ?? (body === undefined ? "GET" : "POST"),
        // Deno repeats a POST by itself when a pooled connection dies, unless its body is a Blob.
        body: body && new Blob([body], { type: "application/json" }),
        headers,
        redirect: "manual",
        signal: abort.signal,
      });
      if (!response.ok) throw this.#failure(response.status, tryParse(await response.text()));
      for await (const chunk of response.body ?? []) {
        clearTimeout(timer);
        yield chunk;
        timer = watch();
      }
    } catch (error) {
      if (error instanceof CommandError) throw error;
      const why = messageOf((error as Error).cause ?? error);
      throw this.#unreachable(why.slice(why.lastIndexOf(": ") + 1).trim());
    } finally {
      clearTimeout(timer);
      interrupt.removeEventListener("abort", stop);
    }
  }

  async find(key: string, prefer?: string): Promise<DetailView> {
    const query = new URLSearchParams({ key });
    return (await this.call<SubmitPage>(`/submits?${query}`, { prefer })).submits[0];
  }

  /** Every item of a paged list. */
  async *pages<Page extends { next_cursor: string | null }, Item>(
    path: string,
    itemsOf: (page: Page) => Item[],
    filters: Record<string, string> = {},
  ): AsyncGenerator<Item> {
    const query = new URLSearchParams({ ...filters, limit: PAGE_SIZE });
    while (true) {
      const page = await this.call<Page>(`${path}?${query}`);
      yield* itemsOf(page);
      if (page.next_cursor === null) return;
      query.set("cursor", page.next_cursor);
    }
  }

  handOver(body: string | Bytes): Promise<SubmitAnswer> {
    return this.call("/submits", { body, prefer: "respond-async" });
  }

  async pauses(timeoutMs?: number): Promise<PauseView[]> {
    return (await this.call<Pauses>("/pauses", { timeoutMs })).pauses;
  }

  /** The pauses, for a note beside the main work. A tenant's token is not shown them. */
  pausesIfShown(): Promise<PauseView[]> {
    return this.pauses().catch(() => []);
  }

  #failure(status: number, value: unknown): CommandError {
    const { error, submit } = objectOf(value);
    return typeof objectOf(error).source === "string"
      ? new RemoteError(status, error as ErrorBody, submit as SubmitView | undefined)
      : this.#unreachable(`it answered ${status}, but not as sume-once does`);
  }

  #unreachable(why: string): CommandError {
    return new CommandError(
      EXIT.unavailable,
      "sidecar_unreachable",
      `No sidecar at ${this.url}: ${why}. Start it, or give its address with --url.`,
    );
  }
}

export function submitPath(key: string): string {
  return `/submits/${encodeURIComponent(key)}`;
}

export function batchPath(name: string): string {
  return `/batches/${encodeURIComponent(name)}`;
}

async function textOf(chunks: AsyncIterable<Uint8Array>): Promise<string> {
  return toText(concat(await Array.fromAsync(chunks))) ?? "";
}
