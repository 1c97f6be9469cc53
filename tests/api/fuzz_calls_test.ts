import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import {
  type Answer,
  assert,
  call,
  PAID_PATH,
  signWebhook,
  startRig,
  WEBHOOK_SECRET,
} from "../support/mod.ts";
import {
  anyJson,
  anyText,
  assertOrderly,
  damaged,
  headerValue,
  mostly,
  objectText,
  runs,
  usually,
} from "./fuzz_arbitraries.ts";

const pieces = (...parts: string[]) =>
  fc.array(fc.oneof({ arbitrary: fc.constantFrom(...parts), weight: 6 }, fc.string()), {
    maxLength: 6,
  }).map((parts) => parts.join(""));

const path = pieces(
  ..."/ // .. . %2e %2F %5c %00 %ff % ? & = \\ ; @ jobs a é /../ /%2e%2e/ ..%2f".split(" "),
)
  .map((rest) => `/v1/${rest}`);
const prefer = fc.oneof(
  headerValue,
  pieces("wait", "wait=", "wait=30", "WAIT = 9", "=", ",", ";", '"', "\\", "-", "e9", "9999999999"),
);
const key = fc.oneof(fc.uuid(), fc.constantFrom("order-1", "order-2"));
const id = mostly(fc.oneof(key, anyText, fc.integer()).map((id) => JSON.stringify(id)));
const body = mostly(objectText({ prompt: usually("A kite"), metadata: anyJson }));
const identity = fc.constantFrom<Record<string, fc.Arbitrary<string>>>(
  { key: id },
  { key: id, attempt: usually(1, 2, 999_999_999), force: usually(true, false) },
  { run: mostly(objectText({ tenant: id, order: id, format: id, version: id })) },
  { message: mostly(objectText({ id, item: usually(0, 7), purpose: usually("gen") })) },
  { key: id, message: anyJson, ["__proto__"]: anyJson },
  { body: objectText({ idempotency_key: id }) },
);
const envelope = identity.chain((members) =>
  objectText({
    path: mostly(usually(PAID_PATH), path.map((path) => JSON.stringify(path))),
    body,
    ...members,
  })
);

Deno.test("fuzzed calls bring no 500, no send after a refusal, and no crash", async (t) => {
  await using rig = await startRig({ env: { SUME_WEBHOOK_SECRET: WEBHOOK_SECRET } });
  const { sume, sidecar } = rig;
  sume.configure({ webhookTiming: "never" });
  const seen = new Set<number>();
  let allowedSends = 0;

  /** A call that the sidecar refused has caused no paid send, and any other at most one. */
  function check(answer: Answer): void {
    const before = allowedSends;
    allowedSends = sume.sends({ paid: true }).length;
    seen.add(answer.status);
    assertOrderly(answer);
    const refused = answer.json?.error?.source === "once" && answer.status < 500;
    assert(
      allowedSends - before <= (refused ? 0 : 1),
      `Sent after ${answer.status} ${answer.text}`,
    );
  }

  /** Each status must come up, or the inputs have stopped reaching what they are meant to. */
  const fuzz = <T>(
    name: string,
    count: number,
    statuses: number[],
    input: fc.Arbitrary<T>,
    ask: (input: T) => Promise<Answer>,
  ) =>
    t.step(name, async () => {
      seen.clear();
      await fc.assert(
        fc.asyncProperty(input, async (value) => check(await ask(value))),
        runs(count),
      );
      assert.deepEqual(statuses.filter((status) => !seen.has(status)), []);
    });

  await fuzz(
    "envelopes",
    400,
    [200, 400],
    damaged(envelope),
    (body) => sidecar.call("/submits", { body }),
  );

  await fuzz(
    "proxy bodies and headers",
    200,
    [202, 400, 409],
    fc.record({
      body: fc.oneof(damaged(body), fc.uint8Array()),
      headers: fc.record({
        "idempotency-key": mostly(key, headerValue),
        "x-sume-note": headerValue,
        "content-type": mostly(fc.constant("application/json"), headerValue),
        "content-encoding": headerValue,
      }, { requiredKeys: ["idempotency-key"] }),
    }),
    (options) => sidecar.call(PAID_PATH, options),
  );

  await fuzz(
    "proxy paths",
    200,
    [202, 400],
    fc.tuple(
      // The client resolves dots itself, and would then be calling other routes.
      path.filter((path) => new URL(sidecar.url + path).pathname.startsWith("/v1/")),
      fc.uuid(),
      fc.constantFrom("POST", "GET", "DELETE"),
    ),
    ([path, key, method]) =>
      sidecar.call(path, {
        method,
        headers: { "idempotency-key": key },
        body: method === "POST" ? {} : undefined,
      }),
  );

  const escaped = fc.oneof(
    anyText.map((text) => encodeURIComponent(text.toWellFormed())),
    fc.constantFrom("order-1", "accepted", "settled", "1", "-1", "1e2", "NaN", "%ff", "%", "%00"),
    anyJson.map((text) => Buffer.from(text.slice(0, 3000)).toString("base64url")),
  );
  const names = fc.constantFrom(
    ..."state prefix job_id limit cursor key until __proto__".split(" "),
  );
  await fuzz(
    "queries",
    300,
    [200, 400, 404],
    fc.array(fc.tuple(names, escaped).map((pair) => pair.join("=")), { maxLength: 3 }),
    (pairs) => sidecar.call(`/submits?${pairs.join("&")}`),
  );

  await fuzz(
    "keys in paths, and operators' bodies",
    200,
    [400, 404],
    fc.tuple(
      escaped.filter((key) => !/^\.*$/.test(key)),
      fc.constantFrom("", "/withdraw", "/resolve"),
      damaged(fc.oneof(objectText({ job_id: id }), objectText({ resend: usually(true) }), anyJson)),
    ),
    ([key, action, body]) => sidecar.call(`/submits/${key}${action}`, action ? { body } : {}),
  );

  check(await sidecar.ask("proxy", "settled"));
  await fuzz(
    "Prefer",
    200,
    [200],
    prefer,
    (prefer) => sidecar.ask("submit API", "settled", { headers: { prefer } }),
  );

  await fuzz(
    "credentials and origins",
    100,
    [401, 403],
    fc.tuple(
      fc.constantFrom("authorization", "x-api-key", "origin", "sec-fetch-site"),
      fc.constantFrom("", "Basic ", "Bearer ", "http://"),
      headerValue,
    ),
    ([name, start, rest]) => sidecar.ask("proxy", "settled", { headers: { [name]: start + rest } }),
  );

  await fuzz(
    "signatures",
    150,
    [401],
    fc.tuple(fc.nat(2), headerValue, fc.nat(63)),
    async ([how, text, place]) => {
      const body = '{"event": "job.completed", "job_id": "job_1"}';
      const headers = signWebhook([WEBHOOK_SECRET], body, Date.now());
      const signature = [...headers["x-sume-webhook-signature"]];
      const digit = "sume-v1=".length + place;
      signature[digit] = signature[digit] === "0" ? "1" : "0";
      if (how === 0) headers["x-sume-webhook-timestamp"] = text;
      else headers["x-sume-webhook-signature"] = how === 1 ? text : `${signature.join("")},${text}`;
      const answer = await call(sidecar.webhookUrl, { body, headers });
      assert.equal(answer.json.error?.code, "invalid_signature");
      return answer;
    },
  );

  await fuzz(
    "signed webhook bodies",
    200,
    [200, 400],
    mostly(objectText({
      event: usually("job.completed", "job.failed", "job.canceled"),
      job_id: id,
      payload: mostly(objectText({ artifacts: anyJson })),
      error: anyJson,
    })),
    (text) => sidecar.webhook(text),
  );

  await t.step("afterwards, nothing is left to send and nothing failed inside", async () => {
    for (const state of ["queued", "in_doubt", "parked"]) {
      assert.deepEqual((await sidecar.call(`/submits?state=${state}`)).json.submits, []);
    }
    assert.equal((await sidecar.terminate()).code, 0);
    assert.equal(sume.sends({ paid: true }).length, allowedSends);
    assert.deepEqual(sume.sends().filter(({ path }) => !path.startsWith("/v1/")), []);
    assert.deepEqual(sidecar.logs.filter(({ level }) => level === "error"), []);
  });
});
