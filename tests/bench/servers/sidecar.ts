import { join } from "node:path";
import { PROJECT } from "../rig/programs.ts";
import type { Rig } from "../rig/rig.ts";
import type { Service } from "../rig/service.ts";

export const API_KEY = "bench-key";

export interface Sidecar {
  service: Service;
  url: string;
  webhookUrl: string;
  readyMs: number;
}

export function storePath(rig: Rig): string {
  return join(rig.folder, "once.db");
}

/** Runs the `start` task's own command, but in the rig's folder, where there is no `.env`. */
export function launchSidecar(
  rig: Rig,
  upstreamUrl: string,
  settings: Record<string, string> = {},
  project = PROJECT,
): Service {
  const task: string = JSON.parse(Deno.readTextFileSync(join(project, "deno.json"))).tasks.start;
  const words = task.split(" ").slice(1)
    .flatMap((word) => word === "main.ts" ? [...rig.options.denoFlag, join(project, word)] : word);
  return rig.start("sidecar", [Deno.execPath(), ...words], {
    SUME_API_KEY: API_KEY,
    ONCE_UPSTREAM_URL: upstreamUrl,
    ONCE_KV: storePath(rig),
    ONCE_PORT: "0",
    ONCE_WEBHOOK_PORT: "0",
    ...settings,
  });
}

/** Launches a sidecar and waits until it listens. */
export async function startSidecar(...args: Parameters<typeof launchSidecar>): Promise<Sidecar> {
  const start = performance.now();
  const service = launchSidecar(...args);
  const { url, webhook_url } = await service.logged("listening");
  const readyMs = performance.now() - start;
  return { service, url: new URL(url).origin, webhookUrl: webhook_url, readyMs };
}
