import { fileURLToPath } from "node:url";
import { type Json, type Sidecar, until } from "../support/mod.ts";

export const ROOT = fileURLToPath(new URL("../../", import.meta.url));
export const PERMISSIONS = ["--allow-net", "--allow-env", "--allow-read", "--allow-write"];
export const COMMAND = [Deno.execPath(), "run", ...PERMISSIONS, `${ROOT}main.ts`];

/** Settings of the developer's own must not reach a command under test. */
const NOT_INHERITED = /^(ONCE_|SUME_|OTEL_|DENO_KV_)|_PROXY$/i;

export interface RunOptions {
  cwd: string;
  env?: Record<string, string>;
  /** Standard input, which is otherwise empty. */
  input?: string | Uint8Array;
}

/** A program as a child process, with its output so far. */
export class Run {
  stdout = "";
  stderr = "";
  code: number | undefined;
  #child: Deno.ChildProcess;

  constructor([program, ...args]: string[], { cwd, env, input = "" }: RunOptions) {
    const inherited = Object.entries(Deno.env.toObject())
      .filter(([name]) => !NOT_INHERITED.test(name));
    const child = this.#child = new Deno.Command(program, {
      args,
      cwd,
      clearEnv: true,
      env: { ...Object.fromEntries(inherited), NO_COLOR: "1", ...env },
      stdin: "piped",
      stdout: "piped",
      stderr: "piped",
    }).spawn();
    const keep = async (name: "stdout" | "stderr") => {
      for await (const text of child[name].pipeThrough(new TextDecoderStream())) this[name] += text;
    };
    const fed = new Response(input as BodyInit).body!.pipeTo(child.stdin);
    Promise.all([child.status, keep("stdout"), keep("stderr"), fed])
      .then(([{ code }]) => this.code = code);
  }

  /** The lines of stdout, parsed. */
  get json(): Json[] {
    return this.stdout.split("\n").slice(0, -1).map((line) => JSON.parse(line));
  }

  /** The first match of `pattern` in stdout, once there is one. */
  printed(pattern: RegExp): Promise<RegExpExecArray> {
    return until(() => {
      const match = pattern.exec(this.stdout);
      if (!match && this.code !== undefined) {
        throw new Error(`Exited: ${this.stdout}${this.stderr}`);
      }
      return match;
    });
  }

  interrupt(signal: Deno.Signal = "SIGINT"): this {
    this.#child.kill(signal);
    return this;
  }

  async ended(timeoutMs?: number): Promise<this> {
    await until(() => this.code !== undefined, timeoutMs);
    return this;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.code === undefined) this.#child.kill("SIGKILL");
    await this.ended();
  }
}

/** Runs a command against `sidecar` to its end. The words of `line` are its arguments. */
export async function cli(
  sidecar: Sidecar,
  line: string | string[],
  options: Partial<RunOptions> = {},
): Promise<Run> {
  await using run = startCli(sidecar, line, options);
  return await run.ended();
}

export function startCli(
  sidecar: Sidecar,
  line: string | string[],
  options: Partial<RunOptions> = {},
): Run {
  const args = typeof line === "string" ? line.split(" ") : line;
  const env = { ONCE_PORT: new URL(sidecar.url).port, ONCE_KV: sidecar.kvPath, ...options.env };
  return new Run([...COMMAND, ...args], { cwd: sidecar.directory, ...options, env });
}

export function tempFolder(): { path: string } & Disposable {
  const path = Deno.makeTempDirSync({ prefix: "sume-once-test-" });
  return { path, [Symbol.dispose]: () => Deno.removeSync(path, { recursive: true }) };
}

export function namesIn(folder: string): string[] {
  return [...Deno.readDirSync(folder)].map(({ name }) => name).sort();
}
