/** The exit codes. docs/cli.md and `--help` list them. */
export const EXIT = {
  done: 0,
  failed: 1,
  badInput: 2,
  unavailable: 3,
  unconfirmed: 4,
  interrupted: 130,
} as const;

export type ExitCode = typeof EXIT[keyof typeof EXIT];

/** Ends a command, with words for a person and a `code` for a script. */
export class CommandError extends Error {
  constructor(readonly exitCode: ExitCode, readonly code: string, message: string) {
    super(message);
  }
}

export function badInput(message: string): CommandError {
  return new CommandError(EXIT.badInput, "bad_input", message);
}

export function interrupted(): CommandError {
  return new CommandError(
    EXIT.interrupted,
    "interrupted",
    "Interrupted. The same command is safe to run again.",
  );
}
