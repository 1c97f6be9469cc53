import { parse } from "csv-parse/sync";
import { assert, type Json, PAID_PATH } from "../support/mod.ts";
import {
  EVENTS_URL,
  keysOf,
  MINUTE,
  SECOND,
  type VirtualRig,
  virtualTest,
} from "../support/virtual_rig.ts";

const BODY = { model: "video-1.0", prompt: "A kite" };

const line = (key: string, rest = {}) =>
  JSON.stringify({ key, path: PAID_PATH, body: BODY, ...rest });
const pause = (rig: VirtualRig) => rig.call("/pauses/manual", undefined, {}, "PUT");
const resume = (rig: VirtualRig) => rig.call("/pauses/manual", undefined, {}, "DELETE");
const nonZero = (counts: Json) => Object.fromEntries(Object.entries(counts).filter(([, n]) => n));
const outcomes = (lines: Json[]) => lines.map(({ outcome }) => outcome);

async function handOver(rig: VirtualRig, query: string, keys: string[], rest = {}) {
  const { json, text } = await rig.call(
    `/bulk/submit?${query}`,
    keys.map((key) => line(key, rest)).join("\n"),
  );
  assert(json.lines, text);
  return json.lines as Json[];
}

async function act(rig: VirtualRig, action: string, body: Json) {
  const { json, text, status } = await rig.call(`/bulk/${action}`, body);
  assert.equal(status, 200, text);
  assert.equal(Object.values<number>(json.counts).reduce((a, b) => a + b), json.matched);
  return { ...json, counts: nonZero(json.counts) };
}

/** Makes a job for each key, and ends it so. */
async function run(
  rig: VirtualRig,
  outcome: "completed" | "failed" | "canceled",
  keys: string[],
  rest = {},
) {
  for (const key of keys) {
    rig.sume.finishJob((await rig.submit(key, rest)).json.job.id, outcome);
    await rig.call(`/submits/${key}?until=finished`);
  }
}

virtualTest("lines are handed over one by one, and a second run changes nothing", async (rig) => {
  const body = [line("a"), "", "{broken", line("b", { batch: "own" }), line("c", { dry_run: true })]
    .join("\r\n");
  const dry = await rig.call("/bulk/submit?batch=spring&dry_run=true", body);
  assert.deepEqual(dry.json.lines.map(({ price_usd }: Json) => typeof price_usd), [
    "string",
    "undefined",
    "string",
    "undefined",
  ]);
  assert.deepEqual((await rig.call("/submits")).json.submits, []);

  const first = (await rig.call("/bulk/submit?batch=spring", body)).json.lines;
  assert.deepEqual(outcomes(first), ["handed_over", "refused", "handed_over", "refused"]);
  assert.deepEqual([first[0].batch, first[2].batch], ["spring", "own"]);
  await rig.ended("a");
  await rig.ended("b");
  const again = await rig.call(
    "/bulk/submit",
    `${line("a")}\n${line("b", { body: { prompt: "Edited" } })}`,
  );
  assert.deepEqual(outcomes(again.json.lines), ["known", "refused"]);
  assert.equal(rig.sends().length, 2);
  assert.equal((await rig.call("/bulk/submit", "\n".repeat(1001) + line("d"))).status, 413);
  assert.equal((await rig.call("/bulk/submit", line("d"), { "idempotency-key": "k" })).status, 400);
});

virtualTest("a bulk action needs a filter that says something", async (rig) => {
  await pause(rig);
  await rig.handOver("a");
  const bodies = [
    {},
    { dry_run: true },
    { tenant: "" },
    { prefix: "" },
    { tenant: null },
    { key: [] },
    { key: "a", batch: "b" },
    { limit: 1 },
  ];
  for (const action of ["withdraw", "erase"]) {
    for (const body of bodies) assert.equal((await rig.call(`/bulk/${action}`, body)).status, 400);
    assert.equal((await rig.call(`/bulk/${action}`, { key: ["a", "unknown"] })).status, 404);
    assert.equal((await act(rig, action, { tenant: "nobody" })).matched, 0);
  }
  assert.equal((await rig.call("/bulk/retry", { prefix: "a" })).status, 400);
  assert.equal((await rig.show("a")).state, "queued");
});

virtualTest(
  "a withdrawn batch stays stopped, with its later lines, until it is reopened",
  async (rig) => {
    await run(rig, "completed", ["done"], { batch: "café" });
    await pause(rig);
    const keys = keysOf("row", 600);
    await handOver(rig, "batch=caf%C3%A9", keys);
    await handOver(rig, "batch=other", ["other"]);
    const expected = { withdrawn: 600, too_late: 1 };
    const dry = await act(rig, "withdraw", { batch: "café", dry_run: true });
    assert.deepEqual([dry.counts, (await rig.show("row-0")).state], [expected, "queued"]);
    assert(Number(dry.charged_usd) > 0);
    assert.deepEqual((await act(rig, "withdraw", { batch: " cafe\u0301" })).counts, expected);
    assert.deepEqual((await act(rig, "withdraw", { batch: "café" })).counts, {
      already_ended: 600,
      too_late: 1,
    });

    await rig.restart();
    await resume(rig);
    const later = await handOver(rig, "batch=caf%C3%A9", ["row-0", "later"]);
    assert.deepEqual(later.map(({ error }) => error.code), [
      "submit_withdrawn",
      "submit_withdrawn",
    ]);
    assert.deepEqual((await act(rig, "retry", { batch: "café", attempt: 2 })).counts, {
      stopped: 600,
      not_failed: 1,
    });
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(rig.sends().map(({ key }) => key), ["done", "other"]);

    await handOver(rig, "batch=caf%C3%A9&reopen=true", ["row-0", "later"]);
    for (const key of ["row-0", "later"]) assert.equal((await rig.ended(key)).state, "accepted");
  },
);

virtualTest(
  "a withdrawal in the middle of sending counts every submit, and none starts later",
  async (rig) => {
    await pause(rig);
    await handOver(rig, "", keysOf("row", 900));
    await resume(rig);
    while (rig.sends().length < 3) await rig.clock.sleep(5);
    const { counts } = await act(rig, "withdraw", { state: "queued" });
    const sent = rig.sends().length;
    await rig.clock.sleep(10 * MINUTE);
    assert(sent < 900);
    assert.deepEqual([rig.sends().length, counts.withdrawn], [sent, 900 - sent]);
  },
);

virtualTest(
  "a withdrawal that a failing store cuts short binds, and is finished unaided",
  async (rig) => {
    await pause(rig);
    await handOver(rig, "batch=b", keysOf("row", 300), { tenant: "acme" });
    rig.commitFault = { kind: "fails", writing: /^record/m };
    assert.equal((await rig.call("/bulk/withdraw", { tenant: "acme" })).status, 503);
    await rig.restart();
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(nonZero((await rig.call("/batches/b")).json.counts), { withdrawn: 300 });
    await resume(rig);
    await rig.submit("new", { tenant: "acme" });
    assert.deepEqual(rig.sends().map(({ key }) => key), ["new"]);
  },
);

virtualTest(
  "a retry pays once for each failed submit, however often it is repeated",
  async (rig) => {
    const batch = { batch: "b" };
    await run(rig, "failed", ["f-1", "f-2"], batch);
    await run(rig, "completed", ["good"], batch);
    await run(rig, "canceled", ["canceled"], batch);
    await run(rig, "failed", ["third"], { ...batch, attempt: 3 });
    const counts = { retried: 2, not_failed: 1, stopped: 1, other_attempt: 1 };
    const dry = await act(rig, "retry", { ...batch, attempt: 2, dry_run: true });
    const price = Number((await rig.show("good")).charges[0].usd);
    assert.deepEqual([dry.counts, Number(dry.price_usd), dry.other_attempts, dry.examples], [
      counts,
      2 * price,
      { 3: 1 },
      ["f-1", "f-2"],
    ]);
    assert.equal(rig.sends().length, 5);

    await Promise.all([1, 2].map(() => act(rig, "retry", { ...batch, attempt: 2 })));
    rig.sume.finishJob((await rig.ended("f-1")).job.id, "failed");
    await rig.clock.sleep(MINUTE);
    assert.equal((await act(rig, "retry", { ...batch, attempt: 2 })).changed, 0);
    await act(rig, "retry", { ...batch, attempt: 2, job_status: "canceled" });
    await rig.clock.sleep(MINUTE);
    assert.deepEqual(rig.sends().slice(5).map(({ key }) => key).sort(), [
      "canceled:attempt-2",
      "f-1:attempt-2",
      "f-2:attempt-2",
    ]);
  },
);

virtualTest("an erased submit shows nothing of its request, and still replays", async (rig) => {
  rig.answerEvent = () => 500;
  const secret = { body: { prompt: "A secret" }, key: undefined };
  const ofOrder = (order: string, tenant = "acme") => ({
    ...secret,
    run: { tenant, order, format: "f", version: "v" },
  });
  const { json: first } = await rig.submit("", ofOrder("done"));
  const { json: kept } = await rig.submit("", ofOrder("kept", "other"));
  for (const { job } of [first, kept]) rig.sume.finishJob(job.id, "completed");
  rig.sume.addFaults({ kind: "error", code: "internal_error", retryable: false });
  await rig.submit("", ofOrder("parked"));
  await rig.clock.sleep(MINUTE);
  await pause(rig);
  await rig.submit("", ofOrder("queued"), "respond-async");

  const counts = { erased: 1, withdrawn_and_erased: 1, unsettled: 1 };
  assert.deepEqual((await act(rig, "erase", { tenant: "acme", dry_run: true })).counts, counts);
  assert.equal((await rig.call(`${first.url}/request`)).status, 200);
  assert.deepEqual((await act(rig, "erase", { tenant: "acme" })).counts, counts);
  assert.equal((await rig.call(`${first.url}/request`)).status, 404);
  assert.equal((await rig.call(`${kept.url}/request`)).status, 200);
  const events = (await rig.call("/events")).json.events.map(({ event, about }: Json) =>
    `${event} ${about}`
  );
  assert.deepEqual(events.sort(), [
    `job.completed ${kept.key}`,
    "submit.withdrawn acme:queued:f:v",
  ]);

  await resume(rig);
  const replay = await rig.submit("", ofOrder("done"));
  assert.deepEqual([replay.json.job.id, replay.json.receipt, replay.json.run], [
    first.job.id,
    null,
    undefined,
  ]);
  assert.equal((await rig.submit("", ofOrder("queued"))).code, "submit_withdrawn");
  assert.equal(rig.sends().length, 3);
}, { env: { ONCE_EVENTS_URL: EVENTS_URL } });

virtualTest("a streamed action gives a line for each submit, then the report", async (rig) => {
  await pause(rig);
  await rig.handOver("a", "b");
  const lines = async (body: Json) =>
    (await rig.call("/bulk/withdraw", body, { accept: "application/jsonl" })).text.trim().split(
      "\n",
    ).map((text) => JSON.parse(text));
  const [a, b, report] = await lines({ key: ["a", "b", "a"] });
  assert.deepEqual([[a.key, b.key].sort(), a.outcome, report.matched], [
    ["a", "b"],
    "withdrawn",
    2,
  ]);
  assert.deepEqual((await lines({ key: "unknown" })).map(({ error }) => error.code), ["not_found"]);
});

virtualTest(
  "a batch's counts and money agree with Sume, and a wait ends with its last job",
  async (rig) => {
    const name = `=spring/${"é".repeat(300)}`;
    const path = `/batches/${encodeURIComponent(name)}`;
    assert.deepEqual([(await rig.call(path)).status, (await rig.call(`${path}/results`)).status], [
      404,
      404,
    ]);
    await run(rig, "completed", ["=good"], { batch: name });
    await run(rig, "failed", ["bad"], { batch: name });
    rig.sume.addFaults({ kind: "error", code: "invalid_request" });
    await rig.submit("invalid", { batch: name });
    const { json: { job } } = await rig.submit("slow", { batch: name });
    const early = await rig.call(path, undefined, { prefer: "wait=5" });
    assert.deepEqual([early.json.counts.running, early.tookMs], [1, 5 * SECOND]);

    rig.clock.timer(20 * SECOND, () => rig.sume.finishJob(job.id, "completed"));
    const { json, tookMs } = await rig.call(path, undefined, { prefer: "wait=300" });
    assert(tookMs < MINUTE);
    const { chargedUsd, refundedUsd } = rig.sume.wallet();
    assert.deepEqual(
      [json.total, nonZero(json.counts), Number(json.charged_usd), Number(json.refunded_usd)],
      [4, { completed: 2, failed: 1, rejected: 1 }, Number(chargedUsd), Number(refundedUsd)],
    );

    const rows: Json[] = parse((await rig.call(`${path}/results?format=csv`)).text, {
      bom: true,
      columns: true,
    });
    assert.deepEqual(
      rows.map((
        { key, state, job_status, cost_usd, url, error },
      ) => [key, state, job_status, cost_usd !== "0.00", !!url, !!error]),
      [
        ["'=good", "accepted", "completed", true, true, false],
        ["bad", "accepted", "failed", false, false, true],
        ["invalid", "rejected", "", false, false, true],
        ["slow", "accepted", "completed", true, true, false],
      ],
    );
    assert.equal(JSON.parse((await rig.call(`${path}/results`)).text.split("\n")[0]).key, "=good");

    await rig.submit("x", { batch: "autumn" });
    const first = (await rig.call("/batches?limit=1")).json;
    const second = (await rig.call(`/batches?limit=1&cursor=${first.next_cursor}`)).json;
    assert.deepEqual([first.batches[0].name, second.batches[0].name, second.next_cursor], [
      name,
      "autumn",
      null,
    ]);
  },
);

virtualTest("undelivered events are listed, and can be retried or dropped", async (rig) => {
  rig.answerEvent = () => 500;
  await run(rig, "completed", ["a", "b", "c"]);
  await rig.clock.sleep(30 * MINUTE);
  const first = (await rig.call("/events?limit=2")).json;
  const rest = (await rig.call(`/events?cursor=${first.next_cursor}`)).json;
  const [dropped, retried, left] = [...first.events, ...rest.events];
  assert.deepEqual([left.last_status, rest.next_cursor], [500, null]);

  rig.answerEvent = () => 200;
  assert.equal((await rig.call(`/events/${dropped.id}`, undefined, {}, "DELETE")).status, 200);
  assert.equal((await rig.call(`/events/${dropped.id}`, undefined, {}, "DELETE")).status, 404);
  assert.equal((await rig.call(`/events/${retried.id}/retry`, {})).status, 200);
  const delivered = () => rig.events.filter(({ status }) => status === 200).map(({ id }) => id);
  await rig.clock.sleep(100);
  assert.deepEqual(delivered(), [retried.id]);
  await rig.clock.sleep(30 * MINUTE);
  assert.deepEqual([delivered(), (await rig.call("/events")).json.events], [
    [retried.id, left.id],
    [],
  ]);
}, { env: { ONCE_EVENTS_URL: EVENTS_URL } });

/** Leaves a submit that may have a job, of a price that nobody has asked for. */
async function abandon(rig: VirtualRig, key: string, more = {}) {
  rig.sume.addFaults({ kind: "error", code: "internal_error", retryable: false, key });
  assert.equal((await rig.submit(key, more)).code, "submit_parked");
  assert.equal((await rig.call(`/submits/${key}/resolve`, { abandon: true })).status, 200);
}

virtualTest("a forecast counts each job in whole cents, as it will be booked", async (rig) => {
  const body = { model: "icon", prompt: "A kite" };
  const icon = { path: "/v1/video-router/generate", body };
  const [dry] = await handOver(rig, "dry_run=true", ["new"], icon);
  assert.equal(dry.price_usd, "0.01");

  rig.sume.addFaults({ kind: "error", code: "invalid_request", key: "refused" });
  await rig.submit("refused", icon);
  const retry = { state: "rejected", attempt: 2 };
  assert.equal((await act(rig, "retry", { ...retry, dry_run: true })).price_usd, "0.01");
  await act(rig, "retry", retry);
  assert.equal((await rig.ended("refused")).charges[0].usd, "0.01");
}, { sume: { models: { icon: { usd: 0.004 } } } });

virtualTest("a report does not call a job that may exist free, or absent", async (rig) => {
  await abandon(rig, "given-up", { batch: "spring" });
  assert.equal((await rig.call("/batches/spring")).json.unknown_costs, 1);
  assert.match((await rig.call("/dashboard/batch?name=spring")).text, /leave out 1 submit whose/);
  const { counts, unknown_costs } = await act(rig, "withdraw", { key: "given-up" });
  assert.deepEqual([counts, unknown_costs], [{ in_doubt: 1 }, 1]);
  const accept = { accept: "application/jsonl" };
  const { text } = await rig.call("/bulk/erase", { key: "given-up", dry_run: true }, accept);
  assert.equal(JSON.parse(text.split("\n")[0]).cost_usd, null);
});

virtualTest("a retry of what was withdrawn leaves out what may have a job", async (rig) => {
  await abandon(rig, "given-up");
  await pause(rig);
  await rig.handOver("unsent");
  await act(rig, "withdraw", { key: "unsent" });
  await resume(rig);

  const retry = { state: "withdrawn", attempt: 2 };
  assert.deepEqual((await act(rig, "retry", retry)).counts, { retried: 1, stopped: 1 });
  await rig.clock.sleep(MINUTE);
  assert.deepEqual(rig.sume.charges().map(({ key }) => key), ["unsent:attempt-2"]);
  assert.deepEqual((await act(rig, "retry", { ...retry, reopen: true })).counts, { retried: 1 });
});
