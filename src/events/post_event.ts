import { Buffer } from "node:buffer";
import { unescape } from "node:querystring";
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
  const { origin, pathname, search, username, password } = new URL(url);
  const headers: Record<string, string> = {
    "content-type": "application/json",
    "idempotency-key": id,
    ...(secret ? sign(secret, body, runtime.now()) : {}),
  };
  if (username || password) {
    const credential = Buffer.from(unescape(`${username}:${password}`));
    headers.authorization = `Basic ${credential.toString("base64")}`;
  }
  const call = runtime.http({ origin, path: pathname + search, method: "POST", headers, body });
  const cancel = runtime.timer(ANSWER_MS, () => call.abort(new Error("No answer came in time")));
  try {
    const response = await call.response;
    await discard(response.body);
    const waitMs = askedWaitMs(response.headers.get("retry-after"), undefined, runtime.now());
    return { status: response.status, waitMs };
  } catch {
    return { status: null, waitMs: null };
  } finally {
    cancel();
  }
}

/** Reading a body to its end lets the connection be used again. */
async function discard(body: AsyncIterable<Uint8Array>): Promise<void> {
  try {
    for await (const _chunk of body);
  } catch {
    // The status has arrived, and it is the whole answer.
  }
}
