import { type Config, loadEnv, readConfig } from "../config.ts";

/** The named settings, read by the sidecar's own rules. The Sume key is never among them. */
export function readSettings(...names: string[]): Config {
  const env = loadEnv();
  const picked = Object.fromEntries(names.map((name) => [name, env[name]]));
  return readConfig({ ...picked, SUME_API_KEY: "unused" });
}
