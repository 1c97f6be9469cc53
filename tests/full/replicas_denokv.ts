import { assert, call, until } from "../support/mod.ts";

export const KV_TOKEN = "denokv-test-token";

/** A real `denokv` server on loopback, with a database and a port that outlive restarts. */
export class Denokv {
  readonly port = freePort();
  readonly url = `http://127.0.0.1:${this.port}`;
  readonly #directory = Deno.makeTempDirSync({ prefix: "sume-once-denokv-" });
  #child: Deno.ChildProcess | undefined;

  async start(): Promise<this> {
    const database = `${this.#directory}/kv.db`;
    try {
      this.#child = new Deno.Command("denokv", {
        args: ["--sqlite-path", database, "serve", "--addr", `127.0.0.1:${this.port}`],
        env: { DENO_KV_ACCESS_TOKEN: KV_TOKEN },
        stdin: "null",
        stdout: "null",
        stderr: "null",
      }).spawn();
    } catch (cause) {
      throw new Error("These tests need denokv on PATH: cargo install denokv --locked", { cause });
    }
    await until(() => call(this.url).catch(() => false));
    return this;
  }

  signal(signal: "SIGSTOP" | "SIGCONT"): void {
    assert(this.#child, "denokv is not running");
    this.#child.kill(signal);
  }

  async kill(): Promise<void> {
    this.#child?.kill("SIGKILL");
    await this.#child?.status;
    this.#child = undefined;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill();
    await Deno.remove(this.#directory, { recursive: true });
  }
}

/** Below the ports that the system hands out, so that no connection takes it in the meantime. */
export function freePort(): number {
  while (true) {
    const port = 20_000 + Math.floor(Math.random() * 10_000);
    try {
      Deno.listen({ hostname: "127.0.0.1", port }).close();
      return port;
    } catch (error) {
      if (!(error instanceof Deno.errors.AddrInUse)) throw error;
    }
  }
}
