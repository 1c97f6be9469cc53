import { EXIT } from "./exit.ts";

/** One Ctrl-C arrives twice under `deno task` or `npx`: from the terminal, and passed on. */
const ECHO_MS = 1000;

/** Resolves at the first SIGTERM or SIGINT. A later one ends the process at once. */
export function untilSignal(): Promise<void> {
  return new Promise((resolve) => {
    let firstAt: number | undefined;
    for (const signal of ["SIGTERM", "SIGINT"] as const) {
      Deno.addSignalListener(signal, () => {
        firstAt ??= performance.now();
        if (performance.now() - firstAt > ECHO_MS) Deno.exit(EXIT.interrupted);
        resolve();
      });
    }
  });
}

let interrupt: AbortController | undefined;

/** The same, for work that stops at a point of its own choosing. All callers share one signal. */
export function listenForInterrupt(): AbortSignal {
  if (!interrupt) {
    interrupt = new AbortController();
    untilSignal().then(() => interrupt?.abort());
  }
  return interrupt.signal;
}
