import { Log } from "../src/base/log.ts";
import { systemRuntime } from "../src/base/runtime.ts";
import { assert, type Json } from "./support/mod.ts";

function openLog(print: () => void | Promise<void> = () => {}) {
  const lines: Json[] = [];
  const write = async (text: string) => {
    await print();
    lines.push(...text.split("\n").map((line) => JSON.parse(line)));
  };
  return { lines, log: new Log(systemRuntime, { level: "info", readable: false, write }) };
}

Deno.test("a failure that repeats is logged once, and never hides a different one", async () => {
  const { log, lines } = openLog();
  for (const cause of ["disk full", "disk full", "bad certificate", "disk full"]) {
    log.failure("work", new Error(cause));
  }
  await log.flush();
  assert.deepEqual(lines.map(({ error }) => error), ["disk full", "bad certificate"]);
});

Deno.test("lines that a stalled reader has no room for are counted, and then reported", async () => {
  const reader = Promise.withResolvers<void>();
  const { log, lines } = openLog(() => reader.promise);
  log.write("info", "first");
  log.flush();
  for (let n = 0; n < 3000; n++) log.write("info", "x".repeat(1000));
  assert(log.dropped > 1000);
  reader.resolve();
  await log.flush();
  const report = lines.pop();
  assert.deepEqual([report.msg, report.lines], ["log lines were dropped", log.dropped]);
  assert.equal(lines.length + log.dropped, 3001);
});

Deno.test("lines that cannot be written are counted", async () => {
  const { log } = openLog(() => Promise.reject(new Error("broken pipe")));
  for (const msg of ["a", "b"]) log.write("info", msg);
  await log.flush();
  assert.equal(log.dropped, 2);
});
