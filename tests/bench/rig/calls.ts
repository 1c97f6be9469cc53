/** An HTTP call. For wrk, `{key}`, `{n}` and `{line}` in it are filled in for each request. */
export interface Call {
  method: "GET" | "POST" | "PUT";
  url: string;
  headers: Record<string, string>;
  body?: string;
}

export const PAID_PATH = "/v1/video-1.0/generate";

/** About 200 bytes, with a prompt that differs for each key. */
export const BODY = JSON.stringify({
  prompt: "A slow pan across product {n} on a marble table, morning light, soft focus",
  mode: "async",
  duration_seconds: 8,
  aspect_ratio: "16:9",
  resolution: "1080p",
  metadata: { order: "{n}" },
});

/** The same for a router's model, which Sume's estimate can price. */
export const PRICED_PATH = "/v1/video-router/generate";
export const PRICED_BODY = BODY.replace("{", '{"model":"clip",');

export function get(url: string): Call {
  return { method: "GET", url, headers: {} };
}

export function post(url: string, body: string, headers: Record<string, string> = {}): Call {
  return { method: "POST", url, headers: { "content-type": "application/json", ...headers }, body };
}

/** A paid request as Sume, or anything that stands in front of it, takes it. */
export function paidCall(origin: string, path = PAID_PATH): Call {
  return post(origin + path, BODY, { "idempotency-key": "{key}" });
}

/** The same request through the submit API. */
export function submitCall(origin: string, headers: Record<string, string> = {}): Call {
  return post(`${origin}/submits`, `{"path":"${PAID_PATH}","key":"{key}","body":${BODY}}`, headers);
}

/** The same with a run's ids in place of a key, and with any `more` members of the envelope. */
export function runCall(origin: string, tenant: string, more = {}): Call {
  const run = { tenant, order: "{key}", format: "product-promo", version: "v3" };
  const envelope = JSON.stringify({ path: PAID_PATH, run, ...more });
  return post(`${origin}/submits`, `${envelope.slice(0, -1)},"body":${BODY}}`);
}

/** The two ways into the sidecar. */
export const DOORS = { submits: submitCall, proxy: paidCall };

export function handOverCall(origin: string): Call {
  return submitCall(origin, { prefer: "respond-async" });
}

/** Makes one call from this process, and fails unless it succeeds. */
export async function timeCall(
  { url, ...init }: Omit<Call, "body"> & { body?: BodyInit },
): Promise<{ ms: number; bytes: number; text: () => string }> {
  const start = performance.now();
  const response = await fetch(url, { ...init, signal: AbortSignal.timeout(120_000) });
  const bytes = await response.bytes();
  const ms = performance.now() - start;
  const text = (): string => new TextDecoder().decode(bytes);
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${text().slice(0, 500)}`);
  return { ms, bytes: bytes.length, text };
}

export async function readJson<T>(url: string): Promise<T> {
  return JSON.parse((await timeCall(get(url))).text());
}

/** Fills in a call's placeholders, for a call that wrk does not make. */
export function withKey(call: Call, key: string): Call {
  return JSON.parse(JSON.stringify(call).replaceAll(/\{(key|n)\}/g, key));
}
