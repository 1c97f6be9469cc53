import type { Runtime } from "../base/runtime.ts";
import type { Bytes } from "../base/text.ts";
import { sign } from "../sume/signature.ts";
import { askedWaitMs } from "../sume/waits.ts";

export interface EventReceiver {
  url: string;
  secret: string | undefined;
}

export interface ReceiverAnswer {
  /** Null if no answer came. */
  status: number | null;
  /** How long the receiver asked to be left alone, if it did. */
  waitMs: number | null;
}

/** Sume gives a receiver this long too. */
const ANSWER_MS = 10_000;

/** Posts one event to the app, once. */
export async function postEvent(
  runtime: Runtime,
  { url, secret }: EventReceiver,
  id: string,
  body: Bytes,
): Promise<ReceiverAnswer> {
  const abort = new AbortController();
  const cancel = runtime.timer(ANSWER_MS, () => abort.abort());
  try {
    const response = await runtime.fetch(url, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        "idempotency-key": id,
        ...(secret ? sign(secret, body, runtime.now()) : {}),
      },
      body: new Blob([body]),
      redirect: "manual",
      signal: abort.signal,
    });
    // Reading the body to its end, unkept, lets the connection be used again.
    await response.body?.pipeTo(new WritableStream()).catch(() => {});
    const waitMs = askedWaitMs(response.headers.get("retry-after"), undefined, runtime.now());
    return { status: response.status, waitMs };
  } catch {
    return { status: null, waitMs: null };
  } finally {
    cancel();
  }
}
