import { messageOf, StartError } from "./base/errors.ts";
import { TaskGroup } from "./base/task_group.ts";
import { Log } from "./base/log.ts";
import { systemRuntime as runtime, within } from "./base/runtime.ts";
import { type Config, keepLoopbackFromProxy } from "./config.ts";
import type { Handler } from "./api/app.ts";
import { WEBHOOK_PATH } from "./api/webhooks/webhook_app.ts";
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
/** After the last send, the time for other requests to be answered, and then for answers to leave. */
const ANSWER_MS = 3000;
const CLOSE_MS = 1000;

/** Runs a sidecar on real sockets, the real clock and the store that the settings name. */
export async function serve(config: Config): Promise<Serving> {
  keepLoopbackFromProxy();
  const log = new Log(runtime, {
    level: config.logLevel,
    readable: Deno.stdout.isTerminal(),
    write: writeLog,
  });
  for (const warning of config.warnings) log.write("warn", warning);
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

  const servers: Deno.HttpServer[] = [];
  const answering = new TaskGroup(runtime, log);
  const answered = (): void => answering.leave();
  const listen = (setting: string, port: number, handler: Handler): string => {
    try {
      const server = Deno.serve({ hostname: config.host, port, onListen: () => {} }, (request) => {
        const response = handler(request);
        if (response instanceof Promise) {
          answering.enter();
          response.then(answered, answered);
        }
        return response;
      });
      servers.push(server);
      return `http://${
        config.host.includes(":") ? `[${config.host}]` : config.host
      }:${server.addr.port}`;
    } catch (error) {
      throw new StartError(
        `Cannot listen on ${config.host} port ${port} (${
          messageOf(error)
        }). Change ONCE_HOST or ${setting}.`,
      );
    }
  };
  const url = listen("ONCE_PORT", config.port, sidecar.api);
  const webhookUrl = sidecar.webhooks &&
    listen("ONCE_WEBHOOK_PORT", config.webhookPort, sidecar.webhooks) + WEBHOOK_PATH;
  sidecar.start();
  log.write("info", "listening", { url, webhook_url: webhookUrl });
  log.flush();

  const atMost = (ms: number, work: Promise<unknown>): Promise<unknown> =>
    within(runtime, ms, work, () => {});
  return {
    url,
    webhookUrl,
    async stop(): Promise<void> {
      log.write("info", "stopping");
      await atMost(config.sendTimeoutMs + ANSWER_MS, sidecar.stop());
      // `shutdown` breaks bodies that are still being read, so requests are answered first.
      await atMost(ANSWER_MS, answering.stop());

      await atMost(CLOSE_MS, Promise.all(servers.map((server) => server.shutdown())));
      close();
      log.write("info", "stopped");
      log.flush();
    },
  };
}

function writeLog(lines: string): void {
  try {
    console.log("%s", lines);
  } catch {
    // A full disk or a closed pipe must not stop paid work.
  }
}
