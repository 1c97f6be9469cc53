import { until } from "./until.ts";

/** The caller's own settings, keys and proxies must not reach what is measured. */
const INHERITED = ["PATH", "HOME", "DENO_DIR", "XDG_CACHE_HOME", "TMPDIR"];

/** A child process that logs straight to a file, so that reading its logs costs the run nothing. */
export class Service {
  readonly #child: Deno.ChildProcess;
  readonly #log: string;
  #exited = false;

  constructor(readonly name: string, command: string[], cwd: string, env: Record<string, string>) {
    this.#log = Deno.makeTempFileSync({ dir: cwd, prefix: `${name}-`, suffix: ".log" });
    const inherited = Object.entries(Deno.env.toObject()).filter(([n]) => INHERITED.includes(n));
    this.#child = new Deno.Command("/bin/sh", {
      args: ["-c", 'exec "$@" >"$0" 2>&1', this.#log, ...command],
      cwd,
      clearEnv: true,
      env: { ...Object.fromEntries(inherited), ...env },
      stdin: "null",
    }).spawn();
    this.#child.status.then(() => this.#exited = true);
  }

  get pid(): number {
    return this.#child.pid;
  }

  /** Waits for the first JSON log line with this `msg`. */
  logged(msg: string, pace = { everyMs: 2, seconds: 60 }): Promise<Record<string, string>> {
    return this.#until(`to log "${msg}"`, () => {
      const lines = Deno.readTextFileSync(this.#log).split("\n").slice(0, -1);
      const line = lines.find((line) => line.includes(`"msg":"${msg}"`));
      return line ? JSON.parse(line) : undefined;
    }, pace);
  }

  /** Waits until `url` answers with a success. */
  async answers(url: string, init: RequestInit = {}): Promise<void> {
    await this.#until(`to answer at ${url}`, async () => {
      const signal = AbortSignal.timeout(10_000);
      const response = await fetch(url, { ...init, signal }).catch(() => undefined);
      await response?.body?.cancel();
      return response?.ok;
    });
  }

  async stop(signal: Deno.Signal = "SIGTERM"): Promise<void> {
    if (this.#exited) return;
    this.#child.kill(signal);
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), 30_000);
    await this.#child.status;
    clearTimeout(timer);
  }

  #until: typeof until = (what, look, pace) =>
    until(`${this.name} ${what}`, () => {
      if (!this.#exited) return look();
      throw new Error(`${this.name} exited:\n${Deno.readTextFileSync(this.#log).slice(-2000)}`);
    }, pace);
}
