import {
  assert,
  assertOneCharge,
  BODY,
  type Json,
  PAID_PATH,
  startRig,
  until,
} from "../support/mod.ts";

const HAND_OVER = { headers: { prefer: "respond-async" } };
const WAIT = { headers: { prefer: "wait=30" } };

Deno.test("the submit API", async (t) => {
  await using rig = await startRig({ sume: { jobMs: null } });
  const { sume, sidecar } = rig;

  /** Leaves a submit parked; with `charged`, Sume has its job but could not list it. */
  async function park(key: string, charged = false) {
    const when = charged ? "after" : "before";
    sume.addFaults({ kind: "error", code: "internal_error", retryable: false, when, key });
    if (charged) sume.addFaults({ kind: "error", code: "insufficient_scope", path: "/v1/jobs" });
    const answer = await sidecar.submit({ key });
    assert.deepEqual([answer.status, answer.json.error.code], [409, "submit_parked"]);
    assert.equal(answer.json.error.retryable, false);
  }
  const resolve = (key: string, body: Json) =>
    sidecar.call(`/submits/${key}/resolve`, { body, ...WAIT });
  const withdraw = (key: string, options = {}) =>
    sidecar.call(`/submits/${key}/withdraw`, { method: "POST", ...options });

  await t.step("starts without a call to Sume", async () => {
    for (const path of ["/healthz", "/readyz"]) {
      assert.equal((await sidecar.call(path)).status, 200);
    }
    assert.deepEqual(sume.sends(), []);
  });

  await t.step("has one shape of success, and replays it without a send", async () => {
    const run = { tenant: "acme", order: "order-77", format: "product-promo", version: "v3" };
    const key = "acme:order-77:product-promo:v3";
    const first = await sidecar.submit({ run });
    const { receipt, created_at, updated_at, ...rest } = first.json;
    assert.equal(first.status, 200);
    assert.deepEqual(rest, {
      key,
      attempt: 1,
      idempotency_key: key,
      state: "accepted",
      replayed: false,
      job: { id: sume.charges(key)[0].jobId, status: "queued" },
      tenant: "acme",
      batch: null,
      run,
      charges: [{ attempt: 1, job_id: sume.charges(key)[0].jobId, state: "held", usd: "0.40" }],
      url: "/submits/acme%3Aorder-77%3Aproduct-promo%3Av3",
    });
    assert.deepEqual(receipt.data.job.input, BODY);
    assert(Date.parse(created_at) <= Date.parse(updated_at));
    for (const identity of [{ run }, { key }]) {
      assert.deepEqual((await sidecar.submit(identity)).json, { ...first.json, replayed: true });
    }
    assert.equal(sume.sends({ key }).length, 1);
  });

  await t.step("derives a message's key, with item 0 and purpose gen by default", async () => {
    for (
      const [message, key] of [
        ['{"id":"msg-1"}', "gen-3ad0408f4e39f2a4"],
        ['{"id":"msg-1","item":0,"purpose":"gen"}', "gen-3ad0408f4e39f2a4"],
        ['{"id":"msg-1","item":3,"purpose":"up"}', "up-5601f90251cb99c5"],
        ['{"id":18014398509481985}', "gen-bfb764b831e07d9c"],
        ['{"id":"18014398509481985"}', "gen-bfb764b831e07d9c"],
      ]
    ) {
      const { json } = await sidecar.submit(
        `\ufeff{"path":"${PAID_PATH}",\r\n"body":{},"message":${message}}\r\n`,
      );
      assertOneCharge(sume, key, json);
    }
  });

  await t.step("takes the envelope's identity, else the header, else Sume's body", async () => {
    const body = { ...BODY, idempotency_key: "in-body" };
    const run = { tenant: 1, order: 77, format: "f", version: 3 };
    for (
      const [identity, header, key] of [
        [{ run }, "in-header", "1:77:f:3"],
        [{ key: "in-envelope" }, "in-header", "in-envelope"],
        [{}, "in-header", "in-header"],
        [{}, '"in-header"', "in-header"],
        [{}, undefined, "in-body"],
      ] as const
    ) {
      const headers = header ? { "idempotency-key": header } : undefined;
      assertOneCharge(sume, key, (await sidecar.submit({ ...identity, body }, { headers })).json);
      assert.equal(sume.sends({ key })[0].bodyText, JSON.stringify(body));
    }
  });

  await t.step("shows the three ways to a call with no identity", async () => {
    const sent = sume.sends({ method: "POST" }).length;
    const { status, json: { error } } = await sidecar.submit({});
    assert.equal(status, 400);
    assert.partialDeepStrictEqual(error, {
      code: "identity_required",
      retryable: false,
      source: "once",
    });
    assert.match(error.message, /run.*message.*key/);
    assert.equal(sume.sends({ method: "POST" }).length, sent);
  });

  await t.step("names the field of bad input, and neither sends nor stores it", async () => {
    const run = { tenant: "t", order: "o", format: "f", version: "v" };
    const sent = sume.sends({ method: "POST" }).length;
    for (
      const [envelope, field] of [
        [{ key: "bad", message: { id: "m" } }, /key|message/],
        [{ key: "bad", colour: "red" }, /colour/],
        [{ key: "bad " }, /key/],
        [{ key: "bad", attempt: 0 }, /attempt/],
        [{ key: "bad:attempt-2", attempt: 3 }, /attempt/],
        [{ key: "bad", path: undefined }, /path/],
        [{ key: "bad", path: "/v1/../_simulator/reset" }, /path/],
        [{ key: "bad", path: sume.url + PAID_PATH }, /path/],
        [{ key: "bad", body: undefined }, /body/],
        [{ run: { ...run, order: " " } }, /run\.order/],
        [{ run: { ...run, order: 1.5 } }, /run\.order/],
        [{ run: { ...run, version: undefined } }, /run\.version/],
        [{ message: { id: "m", item: "first" } }, /message\.item/],
        [{ message: { id: "m", index: 1 } }, /message\.index/],
      ] as const
    ) {
      const { status, json: { error } } = await sidecar.submit(envelope);
      assert.deepEqual([status, error.code], [400, "invalid_request"]);
      assert.match(error.message, field);
    }
    assert.equal(sume.sends({ method: "POST" }).length, sent);
    assert.equal((await sidecar.call("/submits/bad")).status, 404);
  });

  await t.step("names what differs in a conflict, and quotes no value", async () => {
    const request = { key: "conflict", body: { prompt: "first-words", n: 1 } };
    const first = await sidecar.submit(request);
    for (
      const [change, differences] of [
        [{ body: { prompt: "other-words", n: 1 } }, ["prompt"]],
        [{ path: "/v1/images" }, ["path"]],
        [{ path: `${PAID_PATH}?draft=1`, body: { prompt: "first-words" } }, ["path", "n"]],
      ]
    ) {
      const { status, json, text } = await sidecar.submit({ ...request, ...change });
      assert.deepEqual([status, json.error.code], [409, "idempotency_conflict"]);
      assert.deepEqual(json.error.details.differences, differences);
      assert.equal(json.submit.job.id, first.json.job.id);
      assert.doesNotMatch(text, /-words/);
    }
    assert.equal(sume.sends({ key: "conflict" }).length, 1);
  });

  await t.step("shows each send, and credits the job to its caller after a resend", async () => {
    sume.addFaults({ kind: "error", code: "database_busy", when: "after" });
    const answer = await sidecar.submit({ key: "resent" });
    assert.equal(answer.json.replayed, false);
    assertOneCharge(sume, "resent", answer.json);
    const [first, second] = sume.sends({ key: "resent" });
    assert.deepEqual((await sidecar.show("resent")).sends.map(({ at: _, ...send }: Json) => send), [
      { outcome: "doubt", status: 503, code: "database_busy", api_request_id: first.id },
      { outcome: "accepted", status: 200, code: null, api_request_id: second.id },
    ]);
  });

  await t.step("passes on a rejection, and takes a corrected body under the same key", async () => {
    const request = { key: "fixed", path: "/v1/video-router/generate" };
    const refused = await sidecar.submit({ ...request, body: { promt: "A kite" } });
    assert.equal(refused.status, 400);
    assert.partialDeepStrictEqual(refused.json, {
      error: { code: "invalid_request", retryable: false, source: "sume" },
      submit: { state: "rejected" },
    });
    assert(!refused.headers.has("retry-after"));
    assertOneCharge(sume, "fixed", (await sidecar.submit(request)).json);
  });

  await t.step("accepts a receipt that names no job", async () => {
    sume.addFaults({ kind: "answer", status: 204 }, { kind: "answer", status: 200, body: "{}" });
    for (const key of ["empty", "nameless", "empty", "nameless"]) {
      const { json } = await sidecar.submit({ key });
      assert.deepEqual([json.state, json.job], ["accepted", null]);
      assert.equal(sume.sends({ key }).length, 1);
    }
  });

  await t.step("answers a hand-over with 202 and a Location, then with 200", async () => {
    sume.addFaults({ kind: "hold" });
    const handed = await sidecar.submit({ key: "handed/over" }, HAND_OVER);
    const location = handed.headers.get("location")!;
    assert.deepEqual([handed.status, location], [202, handed.json.url]);
    await until(() => sume.held);
    assert.equal((await sidecar.submit({ key: "handed/over" }, HAND_OVER)).status, 202);
    const ranOut = await sidecar.call(location, { headers: { prefer: "wait=0.05" } });
    assert.deepEqual([ranOut.status, ranOut.json.state], [200, "in_doubt"]);

    const waiting = sidecar.call(location, WAIT);
    sume.release();
    assertOneCharge(sume, "handed/over", (await waiting).json);
    assert.equal((await sidecar.submit({ key: "handed/over" }, HAND_OVER)).status, 200);
  });

  await t.step("lists a pause, withdraws what it holds, and lifts it", async () => {
    sume.addFaults({ kind: "error", code: "queue_full", retryAfter: 600 });
    await sidecar.submit({ key: "full" });
    for (const key of ["dropped", "kept"]) await sidecar.submit({ key }, HAND_OVER);
    const [pause] = await sidecar.pauses();
    assert.deepEqual([pause.scope, pause.error.code], ["queue_full", "queue_full"]);
    assert(pause.retry_after_seconds > 500);
    for (const _ of [1, 2]) assert.equal((await withdraw("dropped")).json.state, "withdrawn");

    assert.equal((await sidecar.call("/pauses/other", { method: "DELETE" })).status, 404);
    assert.equal((await sidecar.call("/pauses/queue_full", { method: "DELETE" })).status, 200);
    assertOneCharge(sume, "kept", await sidecar.untilState("kept", "accepted"));
    assert.deepEqual(sume.sends({ key: "dropped" }), []);
    assert.equal((await withdraw("kept")).json.state, "accepted");
    assert.equal((await withdraw("unknown")).status, 404);
  });

  await t.step("never says withdrawn while a send that may succeed is under way", async () => {
    sume.addFaults({ kind: "hold" });
    const caller = sidecar.submit({ key: "too-late" });
    await until(() => sume.held);
    assert.equal((await withdraw("too-late")).json.state, "in_doubt");
    sume.release();
    assertOneCharge(sume, "too-late", (await caller).json);
  });

  await t.step("resolves a parked submit with its own job, and with no other", async () => {
    await park("adopt", true);
    for (const job_id of [sume.charges("kept")[0].jobId, "job_unknown"]) {
      const { status, json } = await resolve("adopt", { job_id });
      assert.deepEqual([status, json.submit.state], [409, "parked"]);
    }
    const job_id = sume.charges("adopt")[0].jobId;
    assert.equal((await resolve("adopt", { job_id })).json.state, "accepted");
    const { json } = await sidecar.submit({ key: "adopt" });
    assert.deepEqual([json.job.id, json.receipt], [job_id, null]);
    const proxied = await sidecar.ask("proxy", "adopt");
    assert.deepEqual([proxied.status, proxied.jobId], [202, job_id]);
    assert.equal(sume.sends({ key: "adopt" }).length, 1);
  });

  await t.step("resolves a parked submit by resending, under the same key", async () => {
    await park("resend", true);
    assertOneCharge(sume, "resend", (await resolve("resend", { resend: true })).json);
    assert.equal(sume.sends({ key: "resend" }).length, 2);
  });

  await t.step("resolves a parked submit by abandoning it, and only a parked one", async () => {
    await park("abandon");
    for (const body of [{}, { resend: true, abandon: true }, { abandon: false }]) {
      assert.equal((await resolve("abandon", body)).status, 400);
    }
    assert.equal((await resolve("abandon", { abandon: true })).json.state, "withdrawn");
    for (const key of ["abandon", "resend"]) {
      assert.equal((await resolve(key, { resend: true })).status, 409);
    }
    assert.equal(sume.sends({ key: "abandon" }).length, 1);
  });

  await t.step("finds a key with odd characters at its url, in a list and in a wait", async () => {
    const keys = ["a/b", "a?b#c", "100%", "%2F", "a%", "a b+c&d=e", "a\\b", "x/withdraw", "../x"];
    for (const key of [...keys, "x/", "__proto__", '"quoted"', "<b>", "k".repeat(255)]) {
      const { json } = await sidecar.submit({ key });
      assertOneCharge(sume, key, json);
      assert.equal((await sidecar.call(json.url)).json.key, key);
      assert.equal((await sidecar.call(`${json.url}/withdraw`, { method: "POST" })).json.key, key);
      for (const name of ["key", "prefix"]) {
        const page = await sidecar.call(`/submits?${new URLSearchParams({ [name]: key })}`);
        assert.equal(page.json.submits[0].key, key);
      }
    }
  });

  await t.step("gives a key of dots a url that works, or refuses it", async () => {
    for (const key of [".", ".."]) {
      const { status, json } = await sidecar.submit({ key });
      if (status === 400) assert.deepEqual(sume.sends({ key }), []);
      else assert.equal((await sidecar.call(json.url)).json.key, key);
    }
  });

  await t.step("lists by prefix, state and job, a page at a time", async () => {
    const keys = Array.from({ length: 12 }, (_, n) => `list:${String(n).padStart(2, "0")}`);
    const rejected = keys.filter((_, n) => n % 3 === 0);
    for (const key of rejected) sume.addFaults({ kind: "error", code: "model_not_found", key });
    await Promise.all([...keys, "list", "list;"].map((key) => sidecar.submit({ key })));
    async function list(query: string, cursor = ""): Promise<string[]> {
      const { json } = await sidecar.call(`/submits?${query}&limit=4&cursor=${cursor}`);
      assert(json.submits.length <= 4);
      const rest = json.next_cursor === null ? [] : await list(query, json.next_cursor);
      return [...json.submits.map(({ key }: Json) => key), ...rest];
    }
    const accepted = keys.filter((key) => !rejected.includes(key));
    assert.deepEqual(await list("prefix=list:"), keys);
    assert.deepEqual(await list("prefix=list:&state=rejected"), rejected);
    assert.deepEqual(await list("prefix=list:&state=accepted"), accepted);
    assert.deepEqual(await list("state=rejected"), rejected);
    assert.deepEqual(await list("state=queued"), []);
    assert.deepEqual(
      (await list("state=accepted")).sort(),
      [...sume.charges().map(({ key }) => key), "empty", "nameless"].sort(),
    );
    assert.deepEqual(await list(`job_id=${sume.charges(keys[1])[0].jobId}`), [keys[1]]);
    assert.deepEqual(await list("job_id=job_unknown"), []);
    for (const query of ["state=done", "limit=0", "cursor=x", "sort=key", "key=k&".repeat(101)]) {
      const { status, json } = await sidecar.call(`/submits?${query}`);
      assert.deepEqual([status, json.error.details.field], [400, query.split("=")[0]]);
    }
  });

  await t.step("logs one line for each settled submit, and no body", async () => {
    await sidecar.terminate();
    for (const { key, jobId } of sume.charges()) {
      const lines = sidecar.logs.filter((line) => line.key === key && line.msg === "accepted");
      assert.deepEqual(lines.map(({ level, job_id }) => [level, job_id]), [["info", jobId]]);
    }
    assert.deepEqual(
      sidecar.logs.filter(({ key }) => key === "dropped").map(({ msg }) => msg),
      ["withdrawn"],
    );
    assert.equal(sidecar.logs.length, sidecar.output.trim().split("\n").length);
    assert.doesNotMatch(sidecar.output, /kite|-words/);
  });
});
