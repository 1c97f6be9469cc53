import { join } from "node:path";
import type { Rig } from "../rig/rig.ts";
import type { Service } from "../rig/service.ts";

/** Runs one of this folder's Deno servers in a process of its own. */
export async function startScript(
  rig: Rig,
  name: "pass_through" | "echo_upstream",
  ...args: string[]
): Promise<{ service: Service; url: string }> {
  const script = join(import.meta.dirname!, `${name}.ts`);
  const deno = [Deno.execPath(), "run", "--allow-net=127.0.0.1", "--allow-env"];
  const service = rig.start(name, [...deno, script, ...args]);
  return { service, url: (await service.logged("listening")).url };
}

/** The script's side of `startScript`. */
export function serveScript(handler: (request: Request) => Response | Promise<Response>): void {
  Deno.serve({ hostname: "127.0.0.1", port: 0, onListen: announce }, handler);
}

export function announce({ port }: { port: number }): void {
  console.log(JSON.stringify({ msg: "listening", url: `http://127.0.0.1:${port}` }));
}
