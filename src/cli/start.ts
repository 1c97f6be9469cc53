import { loadEnv, readConfig } from "../config.ts";
import { serve } from "../serve.ts";
import { untilSignal } from "./until_signal.ts";

export async function start(): Promise<void> {
  const signalled = untilSignal();
  // A start may take minutes if it migrates the store, and can be ended at any point.
  const sidecar = await Promise.race([serve(readConfig(loadEnv())), signalled]);
  await signalled;
  await sidecar?.stop();
  // A stalled connection, or a remote KV's client, would keep the process alive.
  Deno.exit(0);
}
