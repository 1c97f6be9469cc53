import { loadEnv, readConfig } from "../config.ts";
import { serve } from "../serve.ts";
import { untilSignal } from "./until_signal.ts";

export async function start(): Promise<void> {
  const signalled = untilSignal();
  const sidecar = await serve(readConfig(loadEnv()));
  await signalled;
  await sidecar.stop();
  // A stalled connection, or a remote KV's client, would keep the process alive.
  Deno.exit(0);
}
