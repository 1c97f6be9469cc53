import { type Config, loadEnv, readConfig } from "../config.ts";

/** The named settings, read by the sidecar's own rules. The Sume key is never among them. */
export function readSettings(...names: string[]): Config {
  const env = loadEnv();
  const picked = Object.fromEntries(names.map((name) => [name, env[name]]));
  return readConfig({ ...picked, SUME_API_KEY: "unused" });
}

/** For a command that calls loopback only. Deno would pass even those calls to HTTP_PROXY. */
export function avoidProxy(): void {
  Deno.env.set("NO_PROXY", "127.0.0.0/8,::1,localhost");
}
