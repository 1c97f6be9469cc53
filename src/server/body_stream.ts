import type { IncomingMessage } from "node:http";
import { finished } from "node:stream";

/**
 * Gives a request a `body` whose chunks are the socket's own. The server's usual one copies each
 * chunk, and the originals would pile up where no reader can free them.
 */
export function streamBodyUncopied(request: Request, incoming: IncomingMessage): void {
  let body: ReadableStream<Uint8Array> | undefined;
  Object.defineProperty(request, "body", { get: () => body ??= streamOf(incoming) });
}

function streamOf(incoming: IncomingMessage): ReadableStream<Uint8Array> {
  let isWanted = false;
  let stopWatching = (): void => {};
  return new ReadableStream({
    start(controller): void {
      stopWatching = finished(
        incoming,
        (error) => error ? controller.error(error) : controller.close(),
      );
      incoming.pause().on("data", (chunk) => {
        // Once the answer is out, the server resumes the body to discard what is left of it.
        if (!isWanted) return;
        isWanted = false;
        incoming.pause();
        controller.enqueue(chunk);
      });
    },
    pull(): void {
      isWanted = true;
      incoming.resume();
    },
    cancel(): void {
      isWanted = false;
      stopWatching();
    },
  }, { highWaterMark: 0 });
}
