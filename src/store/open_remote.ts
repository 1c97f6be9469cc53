// A shared store is reached through Deno's npm client, because each commit through `Deno.openKv`
// stalls for about 40 ms. That client has no time limits and gives up at the first network error,
// so its own retries are turned off, and `Connection` supplies both. The client finds the data, keeps
// its token fresh and reads. Commits are encoded by `RemoteCommit`.
import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { Deserializer } from "node:v8";
import { makeRemoteService } from "@deno/kv";
import { messageOf, StartError } from "../base/errors.ts";
import { META } from "./meta.ts";
import type { Kv, OpenKv } from "./open_kv.ts";
import { STORE_TIMEOUT_MS } from "./reader.ts";
import { RemoteCommit } from "./remote_commit.ts";

/** A request is dropped soon after the store has stopped waiting for it. */
const GIVE_UP_MS = STORE_TIMEOUT_MS + 1000;
const READ_PATH = "/snapshot_read";
const WRITE_PATH = "/atomic_write";
const FIRST_RETRY_MS = 10;
const SLOWEST_RETRY_MS = 500;
/** At the start the server gets three times as long, because it may be starting too. */
const TRIES_TO_OPEN = 3;

type Client = Pick<Deno.Kv, "getMany" | "list">;

class NoAnswer extends Error {}

/** A pool of connections to the server. */
class Connection {
  /** With HTTP/2, all requests would share one connection, and all would hang if it went silent. */
  #http = Deno.createHttpClient({ http2: false });
  #isClosed = false;
  /** Where the client last read from, and with what credentials. Commits go there too. */
  #endpoint: { url: string; headers: HeadersInit | undefined } | undefined;

  /** Asks the server at `url` where its data is, and returns a client for that. */
  async open(url: string): Promise<Client> {
    const service = makeRemoteService({
      accessToken: Deno.env.get("DENO_KV_ACCESS_TOKEN") ?? "",
      fetcher: (target, init) => {
        const url = String(target);
        if (url.endsWith(READ_PATH)) {
          this.#endpoint = { url: url.slice(0, -READ_PATH.length), headers: init?.headers };
        }
        return this.#request(url, init);
      },
      maxRetries: 0,
      decodeV8,
    });
    try {
      // The package declares the same interface under its own names.
      const client = await service.openKv(url) as unknown as Client;
      // This first read shows where commits must go.
      await client.getMany([META]);
      return client;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  readonly commit = async (message: Uint8Array): Promise<Uint8Array> => {
    assert(this.#endpoint, "A connection reads before it is used");
    const { url, headers } = this.#endpoint;
    const body = message as Uint8Array<ArrayBuffer>;
    return await (await this.#request(url + WRITE_PATH, { method: "POST", headers, body })).bytes();
  };

  close(): void {
    if (!this.#isClosed) this.#http.close();
    this.#isClosed = true;
  }

  /**
   * Repeats a request after a network error or a 5xx. Repeating a commit is safe, because it checks
   * the row of its writer, which the first one to arrive moves.
   */
  async #request(url: string, init?: RequestInit): Promise<Response> {
    const controller = new AbortController();
    const { signal } = controller;
    const timer = setTimeout(() => controller.abort(), GIVE_UP_MS);
    try {
      for (let waitMs = FIRST_RETRY_MS;; waitMs = Math.min(2 * waitMs, SLOWEST_RETRY_MS)) {
        const outcome = await this.#requestOnce(url, { ...init, signal });
        if (outcome instanceof Response) return outcome;
        await sleep(waitMs);
        if (signal.aborted || this.#isClosed) throw outcome;
      }
    } finally {
      clearTimeout(timer);
    }
  }

  async #requestOnce(url: string, init: RequestInit): Promise<Response | NoAnswer> {
    let response: Response;
    let body: ArrayBuffer;
    try {
      response = await fetch(url, { ...init, client: this.#http });
      body = await response.arrayBuffer();
    } catch (error) {
      return new NoAnswer(messageOf(error instanceof Error ? error.cause ?? error : error));
    }
    if (response.status >= 500) return new NoAnswer(`its server answered ${response.status}`);
    if (response.status !== 200) throw new Error(`its server answered ${response.status}`);
    const whole = new Response(body, { headers: response.headers });
    // The client finds the data's address relative to this one.
    return Object.defineProperty(whole, "url", { value: response.url });
  }
}

/** Opens the store on the Deno KV server at `url`. */
export async function openRemote(url: string): Promise<OpenKv> {
  let { connection, client } = await connectAtStart(url);
  const kv: Kv = {
    atomic: () => new RemoteCommit(connection.commit),
    getMany: (keys) => client.getMany(keys),
    list: (selector, options) => client.list(selector, options),
    async reconnect(): Promise<void> {
      const silent = connection;
      ({ connection, client } = await connect(url));
      silent.close();
    },
  };
  const { origin, pathname } = new URL(url);
  const close = (): void => connection.close();
  const location = pathname === "/" ? origin : origin + pathname;
  return { kv, shared: true, location, close, [Symbol.dispose]: close };
}

async function connect(url: string): Promise<{ connection: Connection; client: Client }> {
  const connection = new Connection();
  return { connection, client: await connection.open(url) };
}

async function connectAtStart(url: string): ReturnType<typeof connect> {
  for (let tries = 1;; tries++) {
    try {
      return await connect(url);
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      if (tries < TRIES_TO_OPEN) continue;
      throw new StartError(
        `ONCE_KV does not answer (${error.message}). Check its URL and that its server runs.`,
      );
    }
  }
}

/** Decodes a value as `Deno.openKv` does. */
function decodeV8(bytes: Uint8Array): unknown {
  const deserializer = new Deserializer(bytes);
  deserializer.readHeader();
  return deserializer.readValue();
}
