// Many bodies at once, from callers and from Sume, against the cap that docs/settings.md states.
import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { startServer } from "../http/local_servers.ts";
import { assert, DOORS, Sidecar, until } from "../support/mod.ts";
import { assertUnderCap, memoryCap } from "./machine_programs.ts";

const KiB = 1024;
const MiB = 1024 * KiB;

/** A Sume that echoes each body in its receipt, and keeps none. Its jobs end once `input` is set. */
async function startCrowdedSume(submitMs: number) {
  const state = { paid: [] as string[], input: undefined as Buffer | undefined };
  const server = await startServer(async (request, response) => {
    const body = await Array.fromAsync<Buffer>(request);
    const key = request.headers["idempotency-key"] as string | undefined;
    const [, id = `job_${key}`, part] = /^\/v1\/jobs\/([^/]+)(\/\w+)?/.exec(request.url!) ?? [];
    if (key) await sleep(submitMs, state.paid.push(key));
    const status = !key && state.input ? "completed" : "queued";
    const input = key ? body : part || !state.input ? ["{}"] : [state.input];
    response.writeHead(key ? 202 : 200, { "content-type": "application/json" });
    response.write(
      `{"data":{"next_poll_after_seconds":${key && submitMs ? 300 : 0.5},"job":{"id":"${id}",` +
        `"status":"${status}","result":{"artifacts":[]},"input":`,
    );
    for (const chunk of input) response.write(chunk);
    response.end("}}}");
  });
  return Object.assign(state, server);
}

for (const door of DOORS) {
  Deno.test(`5,000 callers with 64 KiB each are all served in the end, under the cap: ${door}`, async () => {
    using sume = await startCrowdedSume(2000);
    await using sidecar = await new Sidecar(sume.url, { wrapper: await memoryCap() }).start();
    const body = `${'{"prompt":"'.padEnd(64 * KiB - 2, "x")}"}`;
    const keys = Array.from({ length: 5000 }, (_, n) => `key-${n}`);
    await Promise.all(keys.map(async (key) => {
      const ask = () => sidecar.ask(door, key, { body, headers: { prefer: "wait=300" } });
      let answer = await ask();
      while (answer.code === "overloaded") answer = await sleep(3000).then(ask);
      assert.equal(answer.jobId, `job_${key}`, answer.text.slice(0, 500));
    }));
    assert.deepEqual(sume.paid.toSorted(), keys.toSorted());
    await assertUnderCap(sidecar);
  });
}

Deno.test("fifty 10 MiB jobs that end together, and are then read together, stay under the cap", async () => {
  using sume = await startCrowdedSume(0);
  await using sidecar = await new Sidecar(sume.url, { wrapper: await memoryCap() }).start();
  const keys = Array.from({ length: 50 }, (_, n) => `key-${n}`);
  for (const key of keys) await sidecar.submit({ key });
  sume.input = Buffer.from(JSON.stringify({ image_url: "A".repeat(10 * MiB) }));
  for (const key of keys) {
    await until(async () => (await sidecar.show(key)).job.status === "completed", 120_000);
  }
  await assertUnderCap(sidecar);

  await Promise.all(keys.map(async (key) => {
    const response = await fetch(`${sidecar.url}/v1/jobs/job_${key}`);
    assert.equal(response.status, 200);
    await response.body!.pipeTo(new WritableStream());
  }));
  await assertUnderCap(sidecar);
});

Deno.test("callers that never read their 10 MiB answers cannot pass the cap", async () => {
  using sume = await startCrowdedSume(0);
  await using sidecar = await new Sidecar(sume.url, { wrapper: await memoryCap() }).start();
  sume.input = Buffer.from(JSON.stringify({ image_url: "A".repeat(10 * MiB) }));
  using stack = new DisposableStack();
  const address = { hostname: "127.0.0.1", port: Number(new URL(sidecar.url).port) };
  for (let n = 0; n < 150; n++) {
    const connection = stack.use(await Deno.connect(address));
    await connection.write(Buffer.from("GET /v1/jobs/job_1 HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n"));
    await connection.read(new Uint8Array(12));
  }
  assert.equal((await sidecar.call("/v1/jobs/job_1")).status, 200);
  await assertUnderCap(sidecar);
});
