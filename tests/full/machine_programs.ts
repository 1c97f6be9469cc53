import { assert, type Sidecar } from "../support/mod.ts";
import { mustRun } from "./run_program.ts";

/** The cap on resident memory that docs/settings.md states. */
const CAP_MIB = 1024;

export function run(...command: string[]): Promise<string> {
  return mustRun(command);
}

/** The kernel's own high-water mark of resident memory, which no sampling can miss. */
export async function peakMiB({ pid }: Sidecar): Promise<number> {
  const line = await run("grep", "VmHWM", `/proc/${pid}/status`);
  return Math.round(Number(/\d+/.exec(line)![0]) / 1024);
}

export async function assertUnderCap(sidecar: Sidecar): Promise<void> {
  const peak = await peakMiB(sidecar);
  console.log(`Peak resident memory: ${peak} MiB`);
  assert(peak < CAP_MIB, `${peak} MiB is over the cap of ${CAP_MIB} MiB`);
}

/**
 * A wrapper under which allocations fail past 2 GiB of writable memory. V8 reserves a quarter of
 * that for code, so about 1.5 GiB is left to use.
 */
export async function memoryCap(): Promise<string[]> {
  const wrapper = ["prlimit", `--data=${2048 * 1024 * 1024}`];
  await run(wrapper[0], wrapper[1], "true");
  return wrapper;
}
