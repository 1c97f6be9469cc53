import * as fc from "fast-check";
import { askedWaitMs, MAX_WAIT_MS } from "../../src/sume/waits.ts";
import { EmbeddedSidecar, UPSTREAM } from "../fixtures/embedded_sidecar.ts";
import { assert, BODY, DOORS } from "../support/mod.ts";
import {
  anyJson,
  assertOrderly,
  damaged,
  headerValue,
  mostly,
  objectText,
  retryAfter,
  runs,
  usually,
} from "./fuzz_arbitraries.ts";

const KEY = "order-1";
/** Each case has a sidecar of its own, since one answer can pause all sends for an hour. */
const CASES_AT_ONCE = 25;

const status = usually("queued", "processing", "completed", "failed", "canceled");
const result = mostly(objectText({ artifacts: usually([{ url: "a.mp4" }]) }));
const job = mostly(objectText({
  id: usually("job_1"),
  status,
  idempotency_key: usually(KEY),
  created_at: usually("2999-01-01T00:00:00Z"),
  input: usually(BODY),
  result,
  error: anyJson,
}));
const success = mostly(objectText({
  data: mostly(objectText({
    job,
    request_id: usually("job_1"),
    idempotency_hit: usually(true, false),
    sume_status: status,
    status_url: usually(`${UPSTREAM}/v1/jobs/job_1/status`, `${UPSTREAM}/v1/../x`),
    next_poll_after_seconds: usually(0.1),
    usage: mostly(objectText({ usd: usually("0.40", "1e400", 1e308, -1) })),
    result,
    jobs: mostly(fc.array(job, { maxLength: 2 }).map((jobs) => `[${jobs.join()}]`)),
    next_cursor: usually(null),
  })),
}));
const error = mostly(objectText({
  error: mostly(objectText({
    code: usually(
      "rate_limited",
      "queue_full",
      "internal_error",
      "insufficient_funds",
      "idempotency_conflict",
      "provider_submission_failed",
    ),
    message: usually("No."),
    request_id: usually("req_1"),
    retryable: usually(true, false),
    retry_after_seconds: usually(0.01, 0, -5, 1e30, "2"),
    details: mostly(objectText({ scope: usually("read", "write"), job, job_id: usually("job_1") })),
  })),
}));
const headers = fc.record({
  "content-type": mostly(fc.constant("application/json"), headerValue),
  "retry-after": retryAfter,
  "ratelimit-limit": retryAfter,
  "ratelimit-remaining": retryAfter,
  "ratelimit-reset": retryAfter,
  "x-sume-request-id": headerValue,
}, { requiredKeys: ["content-type"] });

const good = fc.record({ status: fc.constantFrom(200, 202), headers, body: damaged(success) });
const bad = fc.record({
  status: fc.oneof(
    fc.constantFrom(400, 402, 404, 409, 429, 500, 502, 503),
    fc.integer({ min: 200, max: 599 }),
  ),
  headers,
  body: damaged(error),
});
const story = fc.record({
  door: fc.constantFrom(...DOORS),
  writes: fc.array(fc.oneof(good, bad), { minLength: 1, maxLength: 2 }),
  reads: fc.array(fc.oneof({ arbitrary: good, weight: 4 }, bad), { minLength: 1, maxLength: 3 }),
});
type Story = typeof story extends fc.Arbitrary<infer Value> ? Value : never;

function reply(status: number, text: string): Story["reads"][number] {
  return {
    status,
    headers: { "content-type": "application/json" },
    body: new TextEncoder().encode(text),
  };
}

const RECEIPT = reply(202, '{"data":{"job":{"id":"job_1"}}}');
const DEEP = "[".repeat(20_000) + "]".repeat(20_000);
/** Values that throw when they are converted or written out, which a short run seldom draws. */
const RARE: Story[] = [
  [reply(202, '{"data":{"job":{"id":"job_1"},"usage":{"usd":{"toString":1}}}}'), RECEIPT],
  [RECEIPT, reply(403, '{"error":{"code":"no","retry_after_seconds":{"toString":1}}}')],
  [RECEIPT, reply(200, `{"data":{"job":{"status":"failed","error":${DEEP}}}}`)],
  [RECEIPT, reply(200, `{"data":{"job":{"status":"completed","result":{"artifacts":${DEEP}}}}}`)],
].map(([write, read]) => ({ door: "submit API", writes: [write], reads: [read] }));

/** Plays one story, and returns the state that its submit ends in. */
async function play({ door, writes, reads }: Story): Promise<string> {
  const sends: string[] = [];
  const urls: string[] = [];
  await using sidecar = await new EmbeddedSidecar({
    kv: ":memory:",
    app: () => new Response(),
    async sume(request) {
      urls.push(request.url);
      const isRead = request.method === "GET";
      if (!isRead) sends.push(`${request.headers.get("idempotency-key")} ${await request.text()}`);
      const { body, ...init } = isRead
        ? reads[urls.length % reads.length]
        : writes[(sends.length - 1) % writes.length];
      return new Response([204, 205, 304].includes(init.status) ? null : body, init);
    },
  }).start();
  const options = { headers: { prefer: "wait=0.5" } };

  const first = await sidecar.ask(door, KEY, options);
  assertOrderly(first);
  if (first.status < 300) {
    const sent = sends.length;
    for (const door of DOORS) assert((await sidecar.ask(door, KEY, options)).status < 300);
    assert.equal(sends.length, sent, "An accepted submit was sent again");
  }
  for (const path of [`/submits/${KEY}?until=finished`, "/submits", "/pauses", "/metrics"]) {
    const answer = await sidecar.call(path, options);
    if (answer.status === 200) continue;
    await sidecar.stop();
    assert.fail(`${path}: ${answer.text}\n${sidecar.output}`);
  }
  // A relayed body is Sume's own, and need not be JSON.
  const relayed = await fetch(`${sidecar.url}/v1/jobs/job_1`, options);
  assert.doesNotMatch(await relayed.text(), /The sidecar failed/);
  for (const { retry_after_seconds: seconds } of await sidecar.pauses()) {
    assert(seconds <= MAX_WAIT_MS / 1000);
  }
  const { state } = await sidecar.show(KEY);
  await sidecar.stop();
  assert(new Set(sends).size <= 1, "A resend had another key or other bytes");
  assert.deepEqual(urls.filter((url) => !url.startsWith(`${UPSTREAM}/v1/`)), []);
  // A list that cannot be read is rightly logged, unless the reading itself threw.
  const unexpected = sidecar.logs.filter(({ level, msg, stack }) =>
    level === "error" && (msg !== "look-up failed" || stack)
  );
  assert.deepEqual(unexpected, []);
  return state;
}

function describe(story: Story): string {
  const readable = (_: string, value: unknown) =>
    value instanceof Uint8Array ? new TextDecoder().decode(value.slice(0, 600)) : value;
  return JSON.stringify(story, readable);
}

Deno.test("fuzzed answers from Sume bring no 500, no changed resend, and no crash", async () => {
  const stories = [...RARE, ...await fc.sample(story, runs(150))].entries();
  const states = new Set<string>();
  const failures: string[] = [];
  await Promise.all(Array.from({ length: CASES_AT_ONCE }, async () => {
    for (const [index, story] of stories) {
      await play(story).then(
        (state) => states.add(state),
        ({ message }) => failures.push(`Case ${index}: ${message}\n${describe(story)}`),
      );
    }
  }));
  assert(failures.length === 0, failures.join("\n\n"));
  assert(states.has("accepted") && states.has("rejected") && states.size > 2, [...states].join());
});

Deno.test("a fuzzed retry-after gives no wait, or whole milliseconds up to an hour", () => {
  fc.assert(
    fc.property(retryAfter, anyJson, (header, seconds) => {
      const waitMs = askedWaitMs(header, JSON.parse(seconds), Date.parse("2027-01-01"));
      return waitMs === null || (Number.isInteger(waitMs) && waitMs > 0 && waitMs <= MAX_WAIT_MS);
    }),
    runs(2000),
  );
});
