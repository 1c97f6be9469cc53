import { ConnectionReset } from "../../src/simulator/reply.ts";
import { assert, until } from "../support/mod.ts";
import { virtualSume } from "./virtual_sume.ts";

Deno.test("a fault strikes before or after the charge", async () => {
  for (const [when, charges] of [["before", 0], ["after", 1]] as const) {
    const { sume, create } = virtualSume();
    sume.addFaults(
      { kind: "error", code: "internal_error", when, key: "error" },
      { kind: "gateway", when, key: "gateway" },
      { kind: "reset", when, key: "reset" },
    );
    await assert.rejects(create("reset"), ConnectionReset);
    assert.match((await create("gateway")).text, /^<html>/);
    assert.equal((await create("error")).status, 500);
    assert.equal(sume.charges().length, 3 * charges);
    assert.deepEqual(sume.sends().map(({ answer }) => answer?.status), [undefined, 502, 500]);
  }
});

Deno.test("a fault meets paid creates unless it names a route, as often as it says", async () => {
  const { sume, create, get } = virtualSume();
  sume.addFaults({ kind: "error", code: "overloaded", times: 2 });
  assert.equal((await get("/v1/jobs")).status, 200);
  for (const status of [503, 503, 202]) assert.equal((await create("k")).status, status);

  sume.addFaults({ kind: "error", code: "rate_limited", path: "/v1/jobs*", times: "always" });
  for (const path of ["/v1/jobs?limit=1", "/v1/jobs/a"]) {
    assert.equal((await get(path)).json.error.details.scope, "read");
  }
  sume.clearFaults();
  assert.equal((await get("/v1/jobs")).status, 200);
});

Deno.test("a scripted error takes any retry-after, and can leave its flag and scope out", async () => {
  const { sume, create } = virtualSume();
  sume.addFaults(
    { kind: "error", code: "rate_limited", retryAfter: "soon", retryable: null, scope: null },
  );
  const { headers, json: { error } } = await create("k");
  assert.equal(headers.get("retry-after"), "soon");
  assert.deepEqual([error.retryable, error.retry_after_seconds], [undefined, undefined]);
  assert.deepEqual(error.details, {});
});

Deno.test("a failed submission holds its job, and frees the key only if retryable", async () => {
  for (const [retryable, status] of [[true, "queued"], [false, "failed"]] as const) {
    const { sume, create } = virtualSume();
    sume.addFaults({ kind: "error", code: "provider_submission_failed", when: "after", retryable });
    assert.equal((await create("k")).json.error.details.job.status, "failed");
    assert.equal((await create("k")).json.data.job.status, status);
    assert.equal(sume.charges()[0].refunded, true);
  }
});

Deno.test("a delayed request does its work even though its caller has gone", async () => {
  const { sume, create, pass } = virtualSume();
  sume.addFaults({ kind: "delay", ms: 500 });
  const hangUp = new AbortController();
  create("k", undefined, { signal: hangUp.signal });
  await pass(499);
  hangUp.abort();
  assert.equal(sume.charges().length, 0);
  await pass(1);
  assert.equal(sume.charges().length, 1);
});

Deno.test("a stall lasts until the caller gives up", async () => {
  const { sume, create } = virtualSume();
  sume.addFaults({ kind: "stall", when: "after" });
  const hangUp = new AbortController();
  const answer = create("k", undefined, { signal: hangUp.signal });
  await until(() => sume.charges().length);
  hangUp.abort();
  await assert.rejects(answer, { name: "AbortError" });
});

Deno.test("padding, redirects and free-form answers come as scripted", async () => {
  const { sume, create } = virtualSume();
  sume.addFaults(
    { kind: "pad", bytes: 5000 },
    { kind: "redirect", status: 302, location: "/elsewhere" },
    { kind: "answer", status: 204 },
  );
  assert.equal((await create("k")).json.data.padding.length, 5000);
  assert.equal((await create("k")).headers.get("location"), "/elsewhere");
  assert.equal((await create("k")).status, 204);
});

Deno.test("a gateway answers for a time, with none of Sume's marks", async () => {
  const { sume, create, get, pass } = virtualSume();
  sume.addFaults({ kind: "gateway", status: 404, format: "text", path: "/*", forMs: 3000 });
  await pass(2999);
  for (const { status, text, headers } of [await create("k"), await get("/v1/jobs")]) {
    assert.deepEqual([status, text], [404, "404 Not Found\n"]);
    assert.equal(headers.get("x-sume-request-id"), null);
  }
  await pass(1);
  assert.deepEqual(sume.faults, []);
  assert.equal((await create("k")).status, 202);
});

Deno.test("an error can come with a 200, and can strike one model alone", async () => {
  const { sume, create } = virtualSume();
  sume.addFaults({ kind: "error", code: "api_key_auth_unavailable", status: 200, model: "sick" });
  assert.equal((await create("a", { model: "well" })).status, 202);
  const { status, json } = await create("b", { model: "sick" });
  assert.deepEqual([status, Object.keys(json)], [200, ["error"]]);
});
