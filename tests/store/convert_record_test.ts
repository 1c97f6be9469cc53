import { runKey } from "../../src/model/keys.ts";
import { convertRecord } from "../../src/records/older_formats/convert_record.ts";
import { recoverRun } from "../../src/model/recover_run.ts";
import { assert } from "../support/assert.ts";
import type { Json } from "../support/call.ts";

const HOUR = 3_600_000;
const FACTS = {
  id: "id",
  now: 100 * HOUR,
  model: undefined,
  hasEvents: true,
  keyWindowMs: 12 * HOUR,
  hourOf: (time: number) => `hour ${Math.floor(time / HOUR)}`,
};
const REFUSAL = { status: 400, source: "sume", error: { code: "invalid_request", message: "" } };
const HELD = { cause: REFUSAL, until: 0 };
const job = (id: string, status = "queued") => ({ id, status });
const send = (hour: number, outcome: string) => ({ at: hour * HOUR, outcome });
const doubt = (firstAt: number, since = firstAt) => (
  { firstAt: firstAt * HOUR, since: since * HOUR, credential: "c", streak: 1 }
);

function convert(fields: Json, facts = {}): Json {
  const request = { path: "/v1/x", fingerprint: "f", headers: {}, body: null };
  const common = { key: "k", attempt: 1, request, deadline: null, sends: [], earlier: [] };
  const times = { createdAt: HOUR, updatedAt: 5 * HOUR };
  const isSettled = ["accepted", "rejected", "withdrawn"].includes(fields.state);
  const old = { ...common, ...times, ...isSettled && { settledAt: 5 * HOUR }, ...fields };
  return convertRecord(old, { ...FACTS, ...facts });
}

const accepted = (fields = {}) => ({
  state: "accepted",
  job: job("a"),
  origin: "created",
  ...fields,
});
const inDoubt = (fields = {}) => ({ state: "in_doubt", sending: null, doubt: null, ...fields });

Deno.test("an old record gets one charge for each job that exists or may exist", () => {
  const earlier = (attempt: number, fields: Json) => (
    { attempt, state: "accepted", job: null, endedAt: (attempt + 1) * HOUR, ...fields }
  );
  const cases: Record<string, [old: Json, charges: string[]]> = {
    queued: [{ state: "queued" }, []],
    rejected: [{ state: "rejected", failure: REFUSAL, job: null }, []],
    withdrawn: [{ state: "withdrawn" }, []],
    "a receipt": [
      accepted({ microUsd: 7, sends: [send(2, "nothing_created"), send(3, "accepted")] }),
      ["1 a held 7 hour 3"],
    ],
    "a failed job": [accepted({ job: job("a", "failed"), microUsd: 7 }), ["1 a refunded 7 hour 5"]],
    "a receipt with no job": [accepted({ job: null }), ["1 null charged null hour 5"]],
    "a job that a doubtful send made": [
      accepted({ origin: "recovered", sends: [send(2, "doubt"), send(30, "accepted")] }),
      ["1 a held null hour 2"],
    ],
    "a fresh job while Sume knew the key": [
      accepted({ sends: [send(2, "doubt"), send(3, "accepted")] }),
      ["1 a held null hour 2"],
    ],
    "a fresh job after the key window": [
      accepted({ sends: [send(2, "doubt"), send(30, "accepted")] }),
      ["1 null possible null hour 2", "1 a held null hour 30"],
    ],
    "a fresh job after an abandonment whose sends are gone": [
      accepted({ abandoned: true }),
      ["1 null possible null hour 5", "1 a held null hour 5"],
    ],
    abandoned: [
      { state: "withdrawn", abandoned: true, sends: [send(2, "doubt")] },
      ["1 null possible null hour 2"],
    ],
    "a first send under way": [inDoubt({ sending: { at: 4 * HOUR } }), [
      "1 null possible null hour 4",
    ]],
    parked: [{ state: "parked", doubt: doubt(2) }, ["1 null possible null hour 2"]],
    "a resend that was ordered": [inDoubt({ doubt: doubt(2, 40) }), [
      "1 null possible null hour 2",
    ]],
    "a resend that is in doubt too": [
      inDoubt({ doubt: doubt(2, 40), sends: [send(2, "doubt"), send(40, "doubt")] }),
      ["1 null possible null hour 2", "1 null possible null hour 40"],
    ],
    "a key that another job holds": [
      { state: "rejected", failure: REFUSAL, job: null, keyOwner: { jobId: "b" } },
      ["1 b possible null hour 5"],
    ],
    "every earlier attempt": [
      accepted({
        attempt: 5,
        earlier: [
          earlier(1, { job: job("b", "failed") }),
          earlier(2, { state: "rejected", code: "invalid_request" }),
          earlier(3, { state: "withdrawn", abandoned: true }),
          earlier(4, { job: job("c", "completed") }),
        ],
      }),
      [
        "1 b refunded null hour 1",
        "3 null possible null hour 4",
        "4 c held null hour 5",
        "5 a held null hour 5",
      ],
    ],
  };
  for (const [name, [old, charges]] of Object.entries(cases)) {
    const lines = convert(old).charges.map((entry: Json) =>
      `${entry.attempt} ${entry.jobId} ${entry.state} ${entry.micros} ${entry.hour}`
    );
    assert.deepEqual(lines, charges, name);
  }
});

Deno.test("an ordered resend keeps its need for a charge of its own", () => {
  const sending = { at: 41 * HOUR };
  assert.equal(convert(inDoubt({ doubt: doubt(2) })).doubt.resend, undefined);
  assert.equal(convert(inDoubt({ doubt: doubt(2, 40) })).doubt.resend, "ordered");
  const underWay = convert(inDoubt({ doubt: doubt(2, 40), sending }));
  assert.deepEqual([underWay.doubt.resend, underWay.charges.length], ["reserved", 2]);
});

Deno.test("what a person stopped stays stopped, and nothing else is", () => {
  const cases: [old: Json, isStopped: boolean][] = [
    [{ state: "withdrawn" }, true],
    [{ state: "withdrawn", abandoned: true }, true],
    [{ state: "withdrawn", held: HELD }, false],
    [inDoubt({ doubt: doubt(2), stop: "withdrawal" }), true],
    [inDoubt({ doubt: doubt(2), stop: "refusal" }), false],
    [{ state: "parked", doubt: doubt(2), reason: "withdrawal_asked" }, true],
    [{ state: "parked", doubt: doubt(2), reason: "deadline_passed" }, false],
  ];
  for (const [old, isStopped] of cases) {
    assert.equal(convert(old).stopped ?? false, isStopped, JSON.stringify(old));
  }
});

Deno.test("only a submit that has not ended is owed events, and only a recent job is running", () => {
  assert.equal(convert({ state: "queued" }).owesEvents, true);
  assert.equal(convert({ state: "queued" }, { hasEvents: false }).owesEvents, undefined);
  assert.equal(convert(accepted()).owesEvents, undefined);
  assert.equal(convert(accepted()).job.stale, true);
  assert.equal(convert(accepted(), { now: 5.5 * HOUR }).job.stale, undefined);
});

Deno.test("a run's ids come back from its key, and other keys give none", () => {
  for (const tenant of ["acme", "café", "cafe\u0301", " a:b%20 ", "凧"]) {
    const run = { tenant, order: "7", format: "promo", version: "attempt-2" };
    assert.deepEqual(recoverRun(runKey(run)), run);
  }
  for (const key of ["order-7", "a:b:c", "a:b:c:d:e", "a::c:d", "100%:b:c:d", "%41:b:c:d"]) {
    assert.equal(recoverRun(key), undefined, key);
  }
});
