/** Resolves at the first SIGTERM or SIGINT. A second one ends the process at once. */
export function untilSignal(): Promise<void> {
  return new Promise((resolve) => {
    let signalled = false;
    for (const signal of ["SIGTERM", "SIGINT"] as const) {
      Deno.addSignalListener(signal, () => {
        if (signalled) Deno.exit(130);
        signalled = true;
        resolve();
      });
    }
  });
}

/** The same, for work that stops at a point of its own choosing. */
export function listenForInterrupt(): AbortSignal {
  const interrupt = new AbortController();
  untilSignal().then(() => interrupt.abort());
  return interrupt.signal;
}
