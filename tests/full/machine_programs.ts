import { assert, type Sidecar } from "../support/mod.ts";

/** Runs a program to its end, and returns what it printed. */
export async function run(program: string, ...args: string[]): Promise<string> {
  const need = `These tests need Linux, and ${program} on the PATH`;
  const { success, stdout, stderr } =
    await (async () => await new Deno.Command(program, { args }).output())()
      .catch((cause) => Promise.reject(new Error(need, { cause })));
  assert(success, `${[program, ...args].join(" ")} failed: ${new TextDecoder().decode(stderr)}`);
  return new TextDecoder().decode(stdout);
}

/** The kernel's own high-water mark of resident memory, which no sampling can miss. */
export async function peakMiB({ pid }: Sidecar): Promise<number> {
  const line = await run("grep", "VmHWM", `/proc/${pid}/status`);
  return Math.round(Number(/\d+/.exec(line)![0]) / 1024);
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
