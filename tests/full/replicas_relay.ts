import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/**
 * What happens to bytes on their way to the store. Requests share one HTTP/2 connection, so those
 * that follow on it meet the same fate.
 * - `cut`: they arrive, and the connection breaks in place of the reply;
 * - `mute`: they arrive, and the reply is held until `release()`;
 * - `delay`: the connection breaks, and they arrive only at `release()`.
 */
export type Fate = "pass" | "cut" | "mute" | "delay";

/** A TCP relay in front of a KV server on loopback. */
export class KvRelay {
  /** Is given the bytes as Latin-1, in which keys and values can be read. */
  fate: (text: string) => Fate = () => "pass";
  readonly met = { pass: 0, cut: 0, mute: 0, delay: 0 };
  readonly #server = createServer({ noDelay: true }, (client) => this.#relay(client));
  readonly #sockets = new Set<Socket>();
  readonly #held: (() => unknown)[] = [];
  readonly #kvPort: number;

  constructor(kvPort: number) {
    this.#kvPort = kvPort;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  async start(): Promise<this> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return this;
  }

  /** Resolves when the store has replied to all that was delayed. */
  async release(): Promise<void> {
    await Promise.all(this.#held.splice(0).map((release) => release()));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const closed = once(this.#server.close(), "close");
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }

  #relay(client: Socket): void {
    const store = connect({ host: "127.0.0.1", port: this.#kvPort, noDelay: true });
    let fate: Fate = "pass";
    for (const socket of [client, store]) {
      this.#sockets.add(socket);
      socket.on("error", () => {}).on("close", () => {
        this.#sockets.delete(socket);
        client.destroy();
        if (fate !== "delay") store.destroy();
      });
    }
    client.on("data", (chunk) => {
      if (fate === "pass") {
        this.met[fate = this.fate(chunk.toString("latin1"))]++;
        if (fate === "mute") {
          store.pause();
          this.#held.push(() => {
            fate = "pass";
            store.resume();
          });
        }
        if (fate === "delay") {
          this.#held.push(() => store.write(chunk) && once(store, "data"));
          return client.destroy();
        }
      }
      store.write(chunk);
    });
    store.on("data", (chunk) => fate === "cut" ? client.destroy() : client.write(chunk));
  }
}

/** Whether these bytes commit a change to a submit whose key begins with `key`. */
export function writes(text: string, key: string): boolean {
  return text.includes(`"key":"${key}`);
}
