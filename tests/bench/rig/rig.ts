import type { Options } from "../options.ts";
import { Service } from "./service.ts";

/** A scratch folder and the processes started in it; disposing of it removes both. */
export class Rig {
  static readonly #open = new Set<Rig>();
  readonly folder = Deno.makeTempDirSync({ prefix: "sume-once-bench-" });
  readonly #services: Service[] = [];
  readonly #closing = new AbortController();
  /** Ends the loads that are still running when the rig closes. */
  readonly closed = this.#closing.signal;
  #disposal: Promise<void> | undefined;

  constructor(readonly options: Options) {
    Rig.#open.add(this);
  }

  static async closeAll(): Promise<void> {
    // A Set's iterator also reaches the rigs that open meanwhile.
    for (const rig of Rig.#open) await rig[Symbol.asyncDispose]();
  }

  start(name: string, command: string[], env: Record<string, string> = {}): Service {
    this.closed.throwIfAborted();
    const service = new Service(name, command, this.folder, env);
    this.#services.push(service);
    return service;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#disposal ??= this.#close();
  }

  async #close(): Promise<void> {
    this.#closing.abort();
    // A profiler writes its file only on a graceful stop.
    const signal = this.options.keep ? "SIGTERM" : "SIGKILL";
    for (const service of this.#services.toReversed()) await service.stop(signal);
    if (this.options.keep) console.error(`Kept ${this.folder}`);
    else await Deno.remove(this.folder, { recursive: true });
    Rig.#open.delete(this);
  }
}

/** A free loopback address, for servers that cannot choose a port and tell it. */
export function freeAddress(): string {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return `127.0.0.1:${listener.addr.port}`;
}
