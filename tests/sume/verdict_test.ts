import * as fc from "fast-check";
import { tryParse } from "../../src/base/json.ts";
import { type Answer, isHit, jobInReceipt, statusOf } from "../../src/sume/answer.ts";
import { judge, type Setback } from "../../src/sume/verdict.ts";
import { assert } from "../support/assert.ts";

function reply(status: number, text: string, headers = {}): Answer {
  const bytes = new TextEncoder().encode(text);
  return { status, headers: new Headers(headers), bytes, text, json: tryParse(text) };
}

function error(status: number, code: string, rest = {}, headers = {}): Answer {
  return reply(status, JSON.stringify({ error: { code, message: "No.", ...rest } }), headers);
}

/** A verdict in a few words, such as "retry doubt" or "rejected account". */
function words(answer: Answer): string {
  const { kind, doubt, pause, foreign } = judge(answer, 0) as Setback;
  return [kind, doubt && "doubt", pause, foreign && "foreign"].filter(Boolean).join(" ");
}

const job = (status: string) => ({ details: { job: { id: "job_1", status } } });
const [YES, NO] = [{ retryable: true }, { retryable: false }];

const ROWS: Record<string, [Answer, string][]> = {
  "a whole 2xx is one success, fresh, replayed or synchronous": [
    [reply(202, '{"data":{"idempotency_hit":false}}'), "accepted"],
    [reply(200, '{"data":{"idempotency_hit":true}}'), "accepted"],
    [reply(200, '{"data":{}}'), "accepted"],
    [reply(201, "{}"), "accepted"],
    [reply(204, ""), "accepted"],
  ],
  "a failure to connect created nothing": [["unsent", "retry"]],
  "an answer that does not say what Sume did is doubt": [
    ["lost", "retry doubt"],
    [reply(202, '{"data":{"job'), "retry doubt"],
    [reply(200, "<html>"), "retry doubt"],
    [reply(202, ""), "retry doubt"],
    [reply(302, "{}"), "retry doubt"],
    [error(307, "moved", NO), "retry doubt"],
    [reply(408, ""), "retry doubt"],
    [reply(502, "<html>"), "retry doubt"],
    [error(503, "brand_new"), "retry doubt"],
    [error(503, "brand_new", { retryable: "false" }), "retry doubt"],
    [reply(499, ""), "retry doubt"],
    [reply(503, '{"error":{"retryable":false}}'), "retry doubt"],
  ],
  "a 429 created nothing, pauses, and is resent unless it says otherwise": [
    [error(429, "rate_limited", { details: { scope: "write" } }), "retry write"],
    [error(429, "rate_limited", { details: { scope: "read" } }), "retry read"],
    [error(429, "rate_limited", { details: { scope: "other" } }), "retry own"],
    [error(429, "rate_limited"), "retry own"],
    [reply(429, "<html>"), "retry own"],
    [error(429, "queue_full", { details: { scope: "write" } }), "retry queue_full"],
    [error(429, "rate_limited", NO), "rejected own"],
  ],
  "retryable is resent whatever the status, in doubt unless its code creates nothing": [
    [error(409, "in_progress", YES), "retry doubt"],
    [error(400, "invalid_request", YES), "retry"],
    [error(502, "provider_submission_failed", { ...YES, ...job("failed") }), "retry"],
    [error(502, "provider_submission_failed", { ...YES, ...job("queued") }), "retry doubt"],
    [error(503, "provider_not_configured", YES), "retry"],
  ],
  "a missing retryable comes from the code": [
    [error(503, "provider_capacity_exceeded"), "retry"],
    [error(502, "provider_submission_failed"), "retry"],
    [error(503, "api_key_auth_unavailable"), "retry"],
    [error(503, "provider_not_configured"), "rejected"],
    [error(500, "internal_error"), "retry doubt"],
    [error(503, "database_busy"), "retry doubt"],
    [error(503, "deploy_draining"), "retry doubt"],
    [error(503, "overloaded"), "retry doubt"],
  ],
  "a final 5xx is a rejection only if no live job can exist": [
    [error(503, "provider_capacity_exceeded", NO), "rejected"],
    [error(502, "provider_submission_failed", { ...NO, ...job("failed") }), "rejected"],
    [error(502, "provider_submission_failed", { ...NO, ...job("queued") }), "look_up doubt"],
    [error(502, "provider_submission_failed", NO), "rejected"],
    [error(500, "internal_error", NO), "look_up doubt"],
  ],
  "a full queue is waited out, under either of its codes": [
    [error(400, "concurrency_limit_reached"), "retry queue_full"],
    [error(400, "concurrency_limit_reached", NO), "retry queue_full"],
    [error(400, "concurrency_limit_reached", YES), "retry queue_full"],
  ],
  "a 2xx that holds only an error is judged as that error": [
    [error(200, "invalid_request"), "rejected"],
    [error(200, "insufficient_funds"), "rejected account"],
    [error(202, "rate_limited"), "retry own"],
    [error(200, "internal_error"), "retry doubt"],
    [error(200, "brand_new", NO), "look_up doubt"],
    [reply(200, '{"error":"upstream failed"}'), "retry doubt"],
    [reply(200, '{"id":"run_1","status":"failed","error":{"code":"x","message":""}}'), "accepted"],
    [reply(202, '{"data":{"id":"run_1"},"error":null}'), "accepted"],
  ],
  "a refusal that is not in Sume's envelope is not Sume's verdict": [
    ...[400, 401, 402, 403, 404, 405, 409].flatMap((status) =>
      ["Not here", "", '{"message":"No"}', `{"error":{"code":${status},"message":"No"}}`]
        .map((body): [Answer, string] => [reply(status, body), "retry foreign"])
    ),
    [reply(429, '{"error":{"retryable":false}}'), "retry own"],
  ],
  "any other 4xx is a rejection": [
    [error(400, "invalid_request"), "rejected"],
    [error(403, "insufficient_scope"), "rejected"],
    [error(409, "idempotency_conflict"), "rejected"],
    [error(422, "brand_new"), "rejected"],
    [reply(413, "<html>"), "rejected"],
  ],
  "a refusal about the account also begins the account pause": [
    [error(401, "unauthorized"), "retry account"],
    [error(402, "insufficient_funds"), "rejected account"],
    [error(403, "api_key_spend_limit_exceeded"), "rejected account"],
  ],
};

for (const [name, cases] of Object.entries(ROWS)) {
  Deno.test(name, () => {
    assert.deepEqual(cases.map(([answer]) => words(answer)), cases.map(([, verdict]) => verdict));
  });
}

Deno.test("the wait is the longer of the header and the body's seconds", () => {
  for (const [header, seconds] of [["2", 7], ["7", 2]] as const) {
    const answer = error(429, "rate_limited", { retry_after_seconds: seconds }, {
      "retry-after": header,
    });
    assert.equal((judge(answer, 0) as Setback).waitMs, 7000);
  }
});

Deno.test("a 5xx of unknown code is doubt whatever its body, and its error stays small", async () => {
  const member = fc.oneof(fc.jsonValue(), fc.constant("x".repeat(70_000)));
  const body = fc.record({ code: member, message: member, retryable: member, details: member });
  await fc.assert(
    fc.property(fc.integer({ min: 500, max: 599 }), body, (status, error) => {
      const { doubt, failure } = judge(reply(status, JSON.stringify({ error })), 0) as Setback;
      assert(doubt);
      assert(JSON.stringify(failure).length < 8192);
    }),
    { seed: 7863, numRuns: 200 },
  );
});

Deno.test("a receipt's job and replay flag are found in each place that Sume may put them", () => {
  for (const data of [{ job: { id: "j" } }, { id: "j" }, { request_id: "j" }]) {
    assert.deepEqual(jobInReceipt({ data }), { id: "j", status: "queued" });
  }
  assert.equal(jobInReceipt({ request_id: "req_1" }), null);
  assert(isHit({ data: { idempotency_hit: true } }));
  assert(isHit({ idempotency_hit: true, data: {} }));
  assert(!isHit({ data: { idempotency_hit: false } }));
});

Deno.test("every word that Sume has for an ended job is an ended status", () => {
  const words = ["COMPLETED", "failed", "canceled", "cancelled", "CANCELLED", "expired"];
  const statuses = ["completed", "failed", "canceled", "canceled", "canceled", "failed"];
  assert.deepEqual(words.map(statusOf), statuses);
});
