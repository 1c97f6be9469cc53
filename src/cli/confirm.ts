import process from "node:process";
import { createInterface } from "node:readline";
import { CommandError, EXIT, interrupted } from "./exit.ts";
import { note } from "./output.ts";
import { listenForInterrupt } from "./until_signal.ts";

/** Throws unless --yes was given, or a person at a terminal agrees to `plan`. */
export async function confirm(yes: boolean | undefined, ...plan: string[]): Promise<void> {
  if (yes) return;
  for (const line of plan) note(line);
  if (!Deno.stdin.isTerminal()) {
    throw unconfirmed("There is no terminal to confirm at, so nothing was done. Add --yes.");
  }
  process.stderr.write("Go ahead? [y/N] ");
  const signal = listenForInterrupt();
  for await (const answer of createInterface({ input: process.stdin, signal })) {
    if (/^y(es)?$/i.test(answer.trim())) return;
    break;
  }
  throw signal.aborted ? interrupted() : unconfirmed("Nothing was done.");
}

function unconfirmed(message: string): CommandError {
  return new CommandError(EXIT.unconfirmed, "not_confirmed", message);
}
