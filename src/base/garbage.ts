import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const COLLECT_EVERY_BYTES = 2 * 1024 * 1024;

let uncollectedBytes = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

/**
 * Notes that a chunk of a stream has been handed on. Its bytes lie outside V8's heap, so V8 would
 * let about 100 MB of them pile up. A collection of young objects takes well under a millisecond.
 */
export function collectAfter(chunk: Uint8Array): void {
  if ((uncollectedBytes += chunk.length) < COLLECT_EVERY_BYTES) return;
  uncollectedBytes = 0;
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc");
  }
  collect?.({ type: "minor" });
}
