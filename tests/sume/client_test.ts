// These also pin the behaviour of undici on which "nothing was sent" rests.
import { Clock } from "../../src/base/clock.ts";
import { Log } from "../../src/base/log.ts";
import { systemRuntime as runtime } from "../../src/base/runtime.ts";
import { TaskGroup } from "../../src/base/task_group.ts";
import { Client } from "../../src/sume/client.ts";
import { assert, PAID_PATH, startSimulator } from "../support/mod.ts";

function post(upstream: string, sendTimeoutMs = 30_000) {
  const log = new Log(runtime, { level: "silent", readable: false, write() {} });
  const context = { runtime, clock: new Clock(runtime), log, tasks: new TaskGroup(runtime, log) };
  return new Client(context, { upstream, apiKey: "key", sendTimeoutMs }).call({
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

Deno.test("a reset on a pooled connection is lost, and the POST is not repeated", async () => {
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
