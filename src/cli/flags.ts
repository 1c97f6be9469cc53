// What the files that declare commands share.
import { type Command, InvalidArgumentError } from "commander";
import type { ExitCode } from "./exit.ts";

/** How the program declares a command that calls a sidecar, and how it runs one. */
export interface Helpers {
  remote(name: string, description: string, parent?: Command): Command;
  run(flags: { json?: boolean }, command: Promise<ExitCode>): Promise<never>;
}

export const YES = ["-y, --yes", "do not ask for confirmation"] as const;

export function integer(min: number, max = Infinity): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    const range = max === Infinity ? `of ${min} or more` : `from ${min} to ${max}`;
    throw new InvalidArgumentError(`Give a whole number ${range}.`);
  };
}
