import { spawn } from "node:child_process";
import { EventEmitter, on } from "node:events";
import { createInterface } from "node:readline";
import type { Violation } from "./journal.ts";

/** How one seed ended. A worker prints each as a line of JSON. */
export interface Outcome {
  seed: number;
  violation: Violation | null;
  counts: Record<string, number>;
}

/**
 * Runs this same command in `count` child processes, each with `args` and a `--share` of its own.
 * Yields their outcomes as they come, and throws if a child fails.
 */
export async function* inWorkers(count: number, args: string[]): AsyncGenerator<Outcome> {
  const all = new EventEmitter();
  const outcomes = on(all, "outcome", { close: ["end"] });
  const run = ["run", "--allow-env", "--allow-read", "--allow-write", Deno.mainModule];
  let running = count;
  const children = Array.from({ length: count }, (_, share) => {
    const child = spawn(Deno.execPath(), [...run, ...Deno.args, ...args, `--share=${share}`], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    createInterface(child.stdout).on("line", (line) => all.emit("outcome", JSON.parse(line)));
    return child.on("close", (code) => {
      if (child.killed) return;
      if (code !== 0) all.emit("error", new Error(`A worker ended with code ${code}.`));
      else if (--running === 0) all.emit("end");
    });
  });
  try {
    for await (const [outcome] of outcomes) yield outcome;
  } finally {
    for (const child of children) child.kill();
  }
}
