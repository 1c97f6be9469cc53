import { findProgram, PROJECT, runProgram } from "./programs.ts";

/** Runs this benchmark again in a network namespace that has only loopback. */
export async function runIsolated(): Promise<number> {
  // Nothing can be downloaded from inside.
  await runProgram(Deno.execPath(), { args: ["install"], cwd: PROJECT });
  const child = new Deno.Command(findProgram("unshare"), {
    args: [
      Deno.uid() === 0 ? "-n" : "-rn",
      ...["sh", "-c", '"$0" link set lo up && exec "$@"', findProgram("ip")],
      ...[Deno.execPath(), "task", "--quiet", "bench", "--isolated", ...Deno.args],
    ],
    cwd: PROJECT,
  }).spawn();
  Deno.addSignalListener("SIGTERM", () => child.kill());
  return (await child.status).code;
}

export function assertIsolated(): void {
  if (Deno.networkInterfaces().some(({ name }) => name !== "lo")) {
    throw new Error("Restate checks for releases as it starts, so it runs only under unshare -n.");
  }
}
