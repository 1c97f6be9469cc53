// What an app does without the sidecar: a careful retry loop that keeps its work in memory. It takes
// the sidecar's calls, so that one load drives both.
import { setTimeout as sleep } from "node:timers/promises";
import { backOffMs } from "../../src/sume/waits.ts";
import { SEND_TIMEOUT_MS } from "./plan.ts";

interface Paid {
  key: string;
  path: string;
  body: unknown;
}

const MAX_TRIES = 10;
const makesNewKeys = Deno.args[0] === "new-key";
const handedOver = new Set<Paid>();

/** Sume's receipt, or null if every try failed. */
async function create({ key, path, body }: Paid): Promise<{ data: { job: unknown } } | null> {
  for (let tries = 1; tries <= MAX_TRIES; tries++) {
    let waitMs = backOffMs(tries, Math.random());
    try {
      const response = await fetch(Deno.env.get("ONCE_UPSTREAM_URL") + path, {
        method: "POST",
        headers: {
          "x-api-key": Deno.env.get("SUME_API_KEY")!,
          "content-type": "application/json",
          "idempotency-key": makesNewKeys ? `${key}/${crypto.randomUUID()}` : key,
        },
        body: new Blob([JSON.stringify(body)]),
        signal: AbortSignal.timeout(SEND_TIMEOUT_MS),
      });
      const answer = await response.json();
      if (response.ok) return answer;
      waitMs = Math.max(waitMs, Number(response.headers.get("retry-after")) * 1000);
    } catch {
      // A lost or broken answer is tried again like any other failure.
    }
    await sleep(waitMs);
  }
  return null;
}

async function answer(request: Request): Promise<Response> {
  if (request.method === "GET") return Response.json({ submits: [...handedOver] });
  const key = request.headers.get("idempotency-key");
  const body = await request.json();
  const paid: Paid = key ? { key, path: new URL(request.url).pathname, body } : body;
  if (request.headers.get("prefer") === "respond-async") {
    handedOver.add(paid);
    create(paid).then(() => handedOver.delete(paid));
    return Response.json({}, { status: 202 });
  }
  const receipt = await create(paid);
  if (!receipt) return Response.json({ error: { retryable: true } }, { status: 503 });
  return Response.json(key ? receipt : receipt.data);
}

Deno.serve({
  hostname: "127.0.0.1",
  port: 0,
  onListen({ port }): void {
    console.log(JSON.stringify({ msg: "listening", url: `http://127.0.0.1:${port}` }));
  },
}, answer);
