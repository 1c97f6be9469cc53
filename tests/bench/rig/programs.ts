import { statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";

export const PROJECT = resolve(import.meta.dirname!, "../../..");

const REMEDIES = {
  wrk: "install the wrk package",
  nginx: "install the nginx package",
  curl: "install the curl package",
  ps: "install the procps package",
  unshare: "install the util-linux package",
  ip: "install the iproute2 package",
  npm: "install Node 22 or later",
  node: "install Node 22 or later, or name it with --node",
  denokv: "run `cargo install denokv --locked`, or name it with --denokv",
};

/** The path of a program, given as a path or a name. */
export function findProgram(program: keyof typeof REMEDIES, given: string = program): string {
  // The packages put these programs in folders that an ordinary user's PATH often lacks.
  const folders = [
    ...(Deno.env.get("PATH") ?? "").split(delimiter),
    "/usr/sbin",
    join(homedir(), ".cargo/bin"),
  ];
  const paths = given.includes("/") ? [resolve(given)] : folders.map((at) => resolve(at, given));
  const found = paths.find((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
  if (!found) throw new Error(`${given} was not found: ${REMEDIES[program]}.`);
  return found;
}

/** Runs a program to its end and returns what it printed. */
export async function runProgram(program: string, options: Deno.CommandOptions): Promise<string> {
  const { success, stdout, stderr } = await new Deno.Command(program, options).output();
  const decoder = new TextDecoder();
  if (!success) throw new Error(`${program} failed: ${decoder.decode(stderr)}`);
  return decoder.decode(stdout);
}
