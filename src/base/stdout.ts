import { toBytes } from "./text.ts";

const PRINTER =
  `onmessage = ({ data }) => { try { console.log("%s", data) } finally { postMessage(0) } }`;

/** Returns a function that prints lines, and never blocks this thread when nobody reads them. */
export function openStdout(isTraced: boolean): (lines: string) => Promise<void> {
  return isTraced ? printInWorker() : write;
}

async function write(lines: string): Promise<void> {
  for (let rest = toBytes(`${lines}\n`); rest.length > 0;) {
    rest = rest.subarray(await Deno.stdout.write(rest));
  }
}

/** Deno exports to OpenTelemetry only what goes through `console`, which blocks its thread. */
function printInWorker(): (lines: string) => Promise<void> {
  const source = `data:text/javascript,${encodeURIComponent(PRINTER)}`;
  const worker = new Worker(source, { type: "module" });
  worker.onerror = (event) => event.preventDefault();
  return (lines) =>
    new Promise((resolve) => {
      worker.onmessage = () => resolve();
      worker.postMessage(lines);
    });
}
