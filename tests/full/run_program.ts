import { assert } from "../support/mod.ts";

export interface Ran {
  code: number;
  stdout: string;
  /** Both streams. */
  output: string;
}

const LONGEST_MS = 240_000;

/** Runs a program to its end. One that is missing, or runs too long, fails the test. */
export async function runProgram(
  [program, ...args]: string[],
  options: Deno.CommandOptions = {},
): Promise<Ran> {
  const signal = AbortSignal.timeout(LONGEST_MS);
  let child;
  try {
    const streams = { stdin: "null", stdout: "piped", stderr: "piped" } as const;
    child = new Deno.Command(program, { args, signal, ...streams, ...options }).spawn();
  } catch (cause) {
    throw new Error(`This test needs ${program} on PATH; see .ci/run.`, { cause });
  }
  const ended = await child.output();
  const [stdout, stderr] = [ended.stdout, ended.stderr].map((b) => new TextDecoder().decode(b));
  return { code: ended.code, stdout, output: stdout + stderr };
}

/** The standard output of a program that must succeed. */
export async function mustRun(command: string[], options?: Deno.CommandOptions): Promise<string> {
  const { code, stdout, output } = await runProgram(command, options);
  assert.equal(code, 0, `${command.join(" ")}\n${output}`);
  return stdout;
}
