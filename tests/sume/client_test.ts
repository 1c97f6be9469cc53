// These also pin the behaviour of Deno's fetch on which "nothing was sent" rests.
import { systemRuntime } from "../../src/base/runtime.ts";
import { Client } from "../../src/sume/client.ts";
import { assert, PAID_PATH, startSimulator } from "../support/mod.ts";

function post(upstream: string, sendTimeoutMs = 30_000) {
  return new Client(systemRuntime, { upstream, apiKey: "key", sendTimeoutMs }).call({
    method: "POST",
    path: PAID_PATH,
    headers: { "idempotency-key": "k" },
    body: new TextEncoder().encode("{}"),
  });
}

Deno.test("a refused connection is known to be unsent", async () => {
  await using sume = await startSimulator();
  await sume.closePort();
  assert.equal(await post(sume.url), "unsent");
});

Deno.test("a reset on a pooled connection is lost, and fetch does not repeat the POST", async () => {
  await using sume = await startSimulator();
  await post(sume.url);
  sume.addFaults({ kind: "reset", when: "after" });
  assert.equal(await post(sume.url), "lost");
  assert.deepEqual(sume.sends().map(({ headers }) => headers["content-length"]), ["2", "2"]);
});

Deno.test("silence past the timeout is lost, never unsent", async () => {
  await using sume = await startSimulator();
  sume.addFaults({ kind: "stall" });
  assert.equal(await post(sume.url, 100), "lost");
});
