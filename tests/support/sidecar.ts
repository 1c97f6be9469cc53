import { fileURLToPath } from "node:url";
import manifest from "../../deno.json" with { type: "json" };
import { isLoopback } from "../../src/simulator/is_loopback.ts";
import { signWebhook } from "../../src/simulator/webhooks.ts";
import { assert } from "./assert.ts";
import { type Answer, call, type CallOptions, type Json, jsonText } from "./call.ts";
import { until } from "./until.ts";

export const API_KEY = "sume-test-key";
export const PAID_PATH = "/v1/video-1.0/generate";
export const BODY = { prompt: "A kite over a beach" };

export const DOORS = ["submit API", "proxy"] as const;
export type Door = typeof DOORS[number];

const MAIN = fileURLToPath(new URL("../../main.ts", import.meta.url));
const START_FLAGS = manifest.tasks.start.split(" ").filter((word) => word.startsWith("--"));
/** Settings of the developer's own must not reach a sidecar under test. */
const NOT_INHERITED = /^(ONCE_|SUME_|OTEL_|DENO_KV_)|_PROXY$/i;

/** Undefined unsets a variable. */
export type Env = Record<string, string | undefined>;

export interface SidecarOptions {
  env?: Env;
  /** Keeps the ports of the first start across restarts, for a client that holds on to `url`. */
  keepPorts?: boolean;
  /** A program that runs the sidecar in its own place, such as `["prlimit", "--fsize=65536"]`. */
  wrapper?: string[];
  /** The `main.ts` of another release. */
  main?: string;
}

export interface PaidOptions extends Omit<CallOptions, "method"> {
  path?: string;
}

/** An answer from either door, with the job and the error code read from that door's shape. */
export interface PaidAnswer extends Answer {
  jobId: string | undefined;
  code: string | undefined;
  replayed: boolean;
}

/** The real sidecar as a child process, with a store of its own that outlives restarts. */
export class Sidecar {
  readonly directory = Deno.makeTempDirSync({ prefix: "sume-once-test-" });
  readonly env: Env;
  /** Everything written to stdout and stderr, over all starts. */
  output = "";
  url = "";
  webhookUrl = "";
  readonly #upstreamUrl: string;
  readonly #options: SidecarOptions;
  #child: Deno.ChildProcess | undefined;
  #exit: Promise<Deno.CommandStatus> | undefined;

  constructor(upstreamUrl: string, options: SidecarOptions = {}) {
    assert(isLoopback(upstreamUrl), `Tests call loopback only, not ${upstreamUrl}`);
    this.#upstreamUrl = upstreamUrl;
    this.#options = options;
    this.env = {
      SUME_API_KEY: API_KEY,
      ONCE_KV: `${this.directory}/once.db`,
      ONCE_PORT: "0",
      ONCE_WEBHOOK_PORT: "0",
      ...options.env,
    };
  }

  get kvPath(): string {
    return this.env.ONCE_KV!;
  }

  get pid(): number {
    assert(this.#child, "The sidecar is not running");
    return this.#child.pid;
  }

  /** The JSON lines of `output`. */
  get logs(): Json[] {
    return jsonLines(this.output);
  }

  /** Resolves once it listens; rejects, with its output, if it exits. Changes to `env` last. */
  async start(env: Env = {}): Promise<this> {
    const from = this.output.length;
    this.#spawn(env);
    const ready = await until(() => {
      const output = this.output.slice(from);
      assert(this.#child, `The sidecar exited at start:\n${output}`);
      return jsonLines(output).find((line) => line.msg === "listening");
    });
    this.url = ready.url;
    this.webhookUrl = ready.webhook_url ?? "";
    if (this.#options.keepPorts) {
      this.env.ONCE_PORT = new URL(this.url).port;
      if (this.webhookUrl) this.env.ONCE_WEBHOOK_PORT = new URL(this.webhookUrl).port;
    }
    return this;
  }

  /** For a start that should be refused. */
  async startAndExit(env: Env = {}): Promise<{ code: number; output: string }> {
    const from = this.output.length;
    this.#spawn(env);
    const { code } = await this.exited();
    return { code, output: this.output.slice(from) };
  }

  /** SIGKILL. */
  kill(): Promise<Deno.CommandStatus> {
    return this.#signal("SIGKILL");
  }

  /** SIGTERM. */
  terminate(): Promise<Deno.CommandStatus> {
    return this.#signal("SIGTERM");
  }

  /** SIGKILL, if it is running, and a start on the same store. */
  async restart(env: Env = {}): Promise<this> {
    await this.kill();
    return this.start(env);
  }

  async exited(): Promise<Deno.CommandStatus> {
    assert(this.#exit, "The sidecar was never started");
    await until(() => !this.#child);
    return this.#exit;
  }

  /** Any route. Presents `ONCE_TOKEN`, if set, unless the headers hold a credential. */
  call(path: string, options: CallOptions = {}): Promise<Answer> {
    const token = this.env.ONCE_TOKEN;
    const given = new Headers(options.headers);
    const credential: Record<string, string> =
      token && !given.has("authorization") && !given.has("x-api-key") ? { "x-api-key": token } : {};
    return call(this.url + path, { ...options, headers: { ...credential, ...options.headers } });
  }

  /** `POST /submits`. An object gets a default `path` and `body`; text goes as it is. */
  submit(envelope: Json, options: Omit<CallOptions, "body"> = {}): Promise<Answer> {
    const body = typeof envelope === "string"
      ? envelope
      : { path: PAID_PATH, body: BODY, ...envelope };
    return this.call("/submits", { ...options, body });
  }

  /** One paid request through either door. A text `body` reaches the sidecar as written. */
  async ask(door: Door, key: string, options: PaidOptions = {}): Promise<PaidAnswer> {
    const { path = PAID_PATH, body = BODY, headers, signal } = options;
    const direct = door === "proxy";
    const answer = direct
      ? await this.call(path, { body, signal, headers: { "idempotency-key": key, ...headers } })
      : await this.submit(
        `{"key":${JSON.stringify(key)},"path":${JSON.stringify(path)},"body":${jsonText(body)}}`,
        { headers, signal },
      );
    const { json } = answer;
    return {
      ...answer,
      jobId: (direct ? json?.data : json)?.job?.id,
      code: json?.error?.code,
      replayed: (direct ? json?.data?.idempotency_hit : json?.replayed) === true,
    };
  }

  /** The body of `GET /submits/{key}`. */
  async show(key: string): Promise<Json> {
    return (await this.call(`/submits/${encodeURIComponent(key)}`)).json;
  }

  /** The submit, once it is in one of `states`. */
  async untilState(key: string, ...states: string[]): Promise<Json> {
    let submit: Json;
    await until(async () => states.includes((submit = await this.show(key)).state))
      .catch((cause) => {
        throw new Error(`Never ${states.join(" or ")}: ${JSON.stringify(submit)}`, { cause });
      });
    return submit;
  }

  async pauses(): Promise<Json[]> {
    return (await this.call("/pauses")).json.pauses;
  }

  /** Posts a webhook, signed with `SUME_WEBHOOK_SECRET`. */
  webhook(event: Json): Promise<Answer> {
    const body = jsonText(event);
    const headers = signWebhook([this.env.SUME_WEBHOOK_SECRET!], body, Date.now());
    return call(this.webhookUrl, { body, headers });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#child) await this.kill();
    await Deno.remove(this.directory, { recursive: true });
  }

  #spawn(changes: Env): void {
    assert(!this.#child, "The sidecar is already running");
    Object.assign(this.env, changes);
    const inherited = Object.entries(Deno.env.toObject())
      .filter(([name]) => !NOT_INHERITED.test(name));
    const own = Object.entries({
      NO_COLOR: "1",
      DENO_NO_UPDATE_CHECK: "1",
      ...this.env,
      ONCE_UPSTREAM_URL: this.#upstreamUrl,
    })
      .filter(([, value]) => value !== undefined);
    const [program, ...args] = [...this.#options.wrapper ?? [], Deno.execPath()];
    const child = new Deno.Command(program, {
      args: [...args, "run", ...START_FLAGS, this.#options.main ?? MAIN, "start"],
      cwd: this.directory,
      clearEnv: true,
      env: Object.fromEntries([...inherited, ...own]),
      stdin: "null",
      stdout: "piped",
      stderr: "piped",
    }).spawn();
    this.#child = child;
    this.#exit = Promise.all([child.status, this.#keep(child.stdout), this.#keep(child.stderr)])
      .then(([status]) => {
        this.#child = undefined;
        return status;
      });
  }

  async #keep(stream: ReadableStream<Uint8Array<ArrayBuffer>>): Promise<void> {
    for await (const text of stream.pipeThrough(new TextDecoderStream())) this.output += text;
  }

  #signal(signal: Deno.Signal): Promise<Deno.CommandStatus> {
    try {
      this.#child?.kill(signal);
    } catch (error) {
      // It has exited, and its output is still being read.
      if (!(error instanceof TypeError)) throw error;
    }
    return this.exited();
  }
}

function jsonLines(output: string): Json[] {
  return output.split("\n").slice(0, -1).filter((line) => line.startsWith("{"))
    .map((line) => JSON.parse(line));
}
