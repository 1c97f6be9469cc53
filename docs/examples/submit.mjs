// node submit.mjs order-77
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

const url = `${process.env.SIDECAR_URL ?? "http://127.0.0.1:7863"}/submits`;
const headers = { "content-type": "application/json" };
const body = JSON.stringify({
  key: process.argv[2],
  path: "/v1/video-1.0/generate",
  body: { prompt: "A kite over a beach" },
});

// Repeat the same call while no answer comes, or the error is retryable.
for (let tries = 0; tries < 10; tries++) {
  const answer = await fetch(url, {
    method: "POST",
    headers,
    body,
    signal: AbortSignal.timeout(60_000),
  })
    .then((response) => response.json())
    .catch(() => ({ error: { retryable: true, retry_after_seconds: 1 } }));
  if (!answer.error?.retryable) {
    console.log(JSON.stringify(answer));
    process.exit(answer.error ? 1 : 0);
  }
  await sleep(answer.error.retry_after_seconds * 1000);
}
throw new Error("No outcome yet. Run this again with the same key.");
