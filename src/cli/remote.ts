import type {
  DetailView,
  Pauses,
  PauseView,
  SubmitAnswer,
  SubmitPage,
  SubmitView,
} from "../api/answers.ts";
import { type ErrorBody, messageOf } from "../base/errors.ts";
import { isObject, objectOf, tryParse } from "../base/json.ts";
import type { Bytes } from "../base/text.ts";
import { CommandError, EXIT } from "./exit.ts";
import { readSettings } from "./settings.ts";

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
  timeoutMs?: number;
}

/** An error that the sidecar answered with. */
export class RemoteError extends CommandError {
  constructor(readonly status: number, error: ErrorBody, readonly submit?: SubmitView) {
    const hint = status === 401 && !submit ? " This command sends ONCE_TOKEN, if it is set." : "";
    super(error.retryable ? EXIT.unavailable : EXIT.failed, error.code, error.message + hint);
  }

  /** Whether it concerns one submit only, so that a run over many can go on. */
  get isAboutOne(): boolean {
    return this.exitCode === EXIT.failed && (!!this.submit || [400, 413].includes(this.status));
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
    const { status, text } = await this.#fetch(path, options);
    const value = tryParse(text);
    if (status < 300 && isObject(value)) return { value, text };
    const { error, submit } = objectOf(value);
    if (typeof objectOf(error).source !== "string") {
      throw this.#unreachable(`it answered ${status}, but not as sume-once does`);
    }
    throw new RemoteError(status, error as ErrorBody, submit as SubmitView | undefined);
  }

  async find(key: string, prefer?: string): Promise<DetailView> {
    const query = new URLSearchParams({ key });
    return (await this.call<SubmitPage>(`/submits?${query}`, { prefer })).submits[0];
  }

  /** The record as stored, if there is one. Unlike `find`, it costs no read at Sume. */
  async peek(key: string): Promise<DetailView | null> {
    // A key sorts before every longer one that begins with it.
    const query = new URLSearchParams({ prefix: key, limit: "1" });
    const [first] = (await this.call<SubmitPage>(`/submits?${query}`)).submits;
    return first?.key === key ? first : null;
  }

  async *list(filter: Record<string, string | undefined>): AsyncGenerator<DetailView> {
    const query = new URLSearchParams({ limit: PAGE_SIZE });
    for (const [name, value] of Object.entries(filter)) if (value) query.set(name, value);
    while (true) {
      const page = await this.call<SubmitPage>(`/submits?${query}`);
      yield* page.submits;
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

  async hasAccountPause(): Promise<boolean> {
    return (await this.pauses()).some(({ scope }) => scope === "account");
  }

  async #fetch(
    path: string,
    { method, body, prefer, timeoutMs = TIMEOUT_MS }: CallOptions,
  ): Promise<{ status: number; text: string }> {
    const headers = new Headers();
    if (this.#token) headers.set("x-api-key", this.#token);
    if (prefer) headers.set("prefer", prefer);
    // `AbortSignal.timeout` would keep every call of a batch in memory until its time was up.
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(`no answer in ${timeoutMs / 1000} s`), timeoutMs);
    try {
      const response = await fetch(this.url + path, {
        method: method ?? (body === undefined ? "GET" : "POST"),
        // Deno repeats a POST by itself when a pooled connection dies, unless its body is a Blob.
        body: body && new Blob([body], { type: "application/json" }),
        headers,
        redirect: "manual",
        signal: abort.signal,
      });
      return { status: response.status, text: await response.text() };
    } catch (error) {
      const why = messageOf((error as Error).cause ?? error);
      throw this.#unreachable(why.split(": ").at(-1)!);
    } finally {
      clearTimeout(timer);
    }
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
