import { messageOf, StartError } from "./base/errors.ts";
import { Log } from "./base/log.ts";
import { systemRuntime, within } from "./base/runtime.ts";
import { openStdout } from "./base/stdout.ts";
import { type Config, keepLoopbackFromProxy } from "./config.ts";
import type { Handler } from "./api/app.ts";
import { WEBHOOK_PATH } from "./api/webhooks/webhook_app.ts";
import { listen, type Listener } from "./server/listen.ts";
import { FOR_CALLERS, FOR_WEBHOOKS } from "./server/connection_limit.ts";
import { createSidecar } from "./sidecar.ts";
import { openKv } from "./store/open_kv.ts";

export interface Serving {
  url: string;
  webhookUrl: string | undefined;
  /** Lets the sends under way finish and be stored, then closes the ports and the store. */
  stop(): Promise<void>;
}

/** After the last send, the time for other requests to be answered. */
const ANSWER_MS = 3000;
/** The time for the last lines of the log to be read. */
const LOG_MS = 1000;

const CONNECTIONS = { ONCE_PORT: FOR_CALLERS, ONCE_WEBHOOK_PORT: FOR_WEBHOOKS };

/** Runs a sidecar on real sockets, the real clock and the store that the settings name. */
export async function serve(config: Config): Promise<Serving> {
  keepLoopbackFromProxy();
  const isTraced = /^(true|1)$/i.test(Deno.env.get("OTEL_DENO") ?? "");
  const tracing = isTraced ? await import("./server/tracing.ts") : undefined;
  const runtime = {
    ...systemRuntime,
    http: tracing?.withSpans(systemRuntime.http) ?? systemRuntime.http,
  };
  const log = new Log(runtime, {
    level: config.logLevel,
    readable: Deno.stdout.isTerminal(),
    write: openStdout(isTraced),
  });
  const { kv, shared, location, close } = await openKv(config.kv);
  const sidecar = await createSidecar(config, { runtime, log, kv, shared });

  const listeners: Listener[] = [];
  const open = async (
    setting: keyof typeof CONNECTIONS,
    port: number,
    handler: Handler,
  ): Promise<string> => {
    const served = tracing?.inRequestSpan(handler) ?? handler;
    const listener = await listen(config.host, port, served, log, CONNECTIONS[setting]).catch(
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
  log.write("info", "listening", {
    url,
    webhook_url: webhookUrl,
    store: location,
    records: sidecar.countRecords(),
  });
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

/** The HTTP server prints to the console when a download breaks off, and the console can block. */
function divertConsole(log: Log): () => void {
  const { error, info } = console;
  console.error = console.info = (cause: unknown) =>
    log.writeRarely("warn", "an answer broke off", { error: messageOf(cause) });
  return () => Object.assign(console, { error, info });
}
