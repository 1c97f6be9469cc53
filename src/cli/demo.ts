import { join } from "node:path";
import { messageOf } from "../base/errors.ts";
import { readConfig } from "../config.ts";
import { serve } from "../serve.ts";
import { CONTROL_PATH } from "../simulator/control_api.ts";
import { startSimulator } from "../simulator/server.ts";
import { DEMO_PATH, tellStories } from "./demo_stories.ts";
import { CommandError, EXIT, type ExitCode } from "./exit.ts";
import { print } from "./output.ts";
import { scratchFolder } from "./scratch_folder.ts";
import { untilSignal } from "./until_signal.ts";

export async function demo({ port }: { port: number }): Promise<ExitCode> {
  checkPortIsFree(port);
  // The settings below are the only ones read, but Deno obeys these variables by itself.
  Deno.env.delete("DENO_KV_PATH_PREFIX");
  Deno.env.delete("DENO_KV_DB_MODE");

  const signalled = untilSignal();
  const sume = await startSimulator({ pollSeconds: 0.2 });
  const sidecar = await serve(readConfig({
    SUME_API_KEY: "demo",
    ONCE_UPSTREAM_URL: sume.url,
    ONCE_PORT: String(port),
    ONCE_KV: join(scratchFolder("demo"), "once.db"),
    ONCE_LOG_LEVEL: "error",
  }));
  const run = async (): Promise<void> => {
    print("A real sidecar in front of a simulated Sume. No account is used and nothing is paid.");
    await tellStories(sume, sidecar.url);
    invite(sidecar.url, sume.url);
    await signalled;
  };
  await Promise.race([run(), signalled]);
  await sidecar.stop();
  print("");
  print("The demo has stopped, and its store is deleted.");
  return EXIT.done;
}

function checkPortIsFree(port: number): void {
  try {
    Deno.listen({ hostname: "127.0.0.1", port }).close();
  } catch (error) {
    throw new CommandError(
      EXIT.failed,
      "port_taken",
      `The demo has not started: it cannot listen on port ${port} (${messageOf(error)}). If a ` +
        "real sidecar is there, a call to that port costs real money. Add --port 0 for a free port.",
    );
  }
}

function invite(url: string, sumeUrl: string): void {
  const envelope = { key: "order-77", path: DEMO_PATH, body: { prompt: "A kite" } };
  [
    "",
    'Your turn. Run this twice: the job is the same, and "replayed" turns true.',
    "",
    `  curl ${url}/submits -d '${JSON.stringify(envelope)}'`,
    "",
    `Dashboard:     ${url}/`,
    `Sume's ledger: ${sumeUrl}${CONTROL_PATH}/ledger?key=${envelope.key}`,
    "Ctrl-C stops the demo and deletes its store.",
  ].forEach(print);
}
