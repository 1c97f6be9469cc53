import { messageOf, StartError } from "./base/errors.ts";
import { Log } from "./base/log.ts";
import { type Runtime, systemRuntime, within } from "./base/runtime.ts";
import { openStdout } from "./base/stdout.ts";
import { type Config, keepLoopbackFromProxy } from "./config.ts";
import type { Handler } from "./api/app.ts";
import { WEBHOOK_PATH } from "./api/webhooks/webhook_app.ts";
import { listen, type Listener } from "./listen.ts";
import { FOR_CALLERS, FOR_WEBHOOKS } from "./server/connection_limit.ts";
import { createSidecar } from "./sidecar.ts";
import { openKv } from "./store/open_kv.ts";

export interface Serving {
  url: string;
  webhookUrl: string | undefined;
  /** Lets the sends under way finish and be stored, then closes the ports and the store. */
  stop(): Promise<void>;
}

/** A remote KV's client would try for ever. */
const OPEN_MS = 15_000;
/** After the last send, the time for other requests to be answered. */
const ANSWER_MS = 3000;
/** The time for the last lines of the log to be read. */
const LOG_MS = 1000;

const CONNECTIONS = { ONCE_PORT: FOR_CALLERS, ONCE_WEBHOOK_PORT: FOR_WEBHOOKS };

/** Runs a sidecar on real sockets, the real clock and the store that the settings name. */
export async function serve(config: Config): Promise<Serving> {
  keepLoopbackFromProxy();
  const isTraced = /^(true|1)$/i.test(Deno.env.get("OTEL_DENO") ?? "");
  const runtime = isTraced ? await tracedRuntime() : systemRuntime;
  const log = new Log(runtime, {
    level: config.logLevel,
    readable: Deno.stdout.isTerminal(),
    write: openStdout(isTraced),
  });
  const { kv, shared, close } = await within(
    runtime,
    OPEN_MS,
    openKv(config.kv),
    () =>
      Promise.reject(
        new StartError("ONCE_KV does not answer. Check its URL and that its server runs."),
      ),
  );
  const sidecar = await createSidecar(config, { runtime, log, kv, shared });

  const listeners: Listener[] = [];
  const open = async (
    setting: keyof typeof CONNECTIONS,
    port: number,
    handler: Handler,
  ): Promise<string> => {
    const listener = await listen(config.host, port, handler, log, CONNECTIONS[setting]).catch(
      (error) => {
        throw new StartError(
          `Cannot listen on ${config.host} port ${port} (${messageOf(error)}). ` +
            `Change ONCE_HOST or ${setting}.`,
        );
      },
    );
    listeners.push(listener);
    return listener.url;
  };
  const url = await open("ONCE_PORT", config.port, sidecar.api);
  const webhookUrl = sidecar.webhooks &&
    await open("ONCE_WEBHOOK_PORT", config.webhookPort, sidecar.webhooks) + WEBHOOK_PATH;
  log.write("info", "listening", { url, webhook_url: webhookUrl, records: sidecar.countRecords() });
  for (const warning of config.warnings) log.write("warn", warning);
  sidecar.start();
  await within(runtime, LOG_MS, log.flush(), () => {});
  const restoreConsole = divertConsole(log);

  return {
    url,
    webhookUrl,
    async stop(): Promise<void> {
      log.write("info", "stopping");
      await within(runtime, config.sendTimeoutMs + ANSWER_MS, sidecar.stop(), () => {});
      await Promise.all(listeners.map((listener) => listener.close(ANSWER_MS)));
      close();
      log.write("info", "stopped");
      restoreConsole();
      await within(runtime, LOG_MS, log.flush(), () => {});
    },
  };
}

async function tracedRuntime(): Promise<Runtime> {
  const { withSpans } = await import("./base/tracing.ts");
  return { ...systemRuntime, http: withSpans(systemRuntime.http) };
}

/** The HTTP server prints to the console when a download breaks off, and the console can block. */
function divertConsole(log: Log): () => void {
  const { error, info } = console;
  console.error = console.info = (cause: unknown) =>
    log.writeRarely("warn", "an answer broke off", { error: messageOf(cause) });
  return () => Object.assign(console, { error, info });
}
