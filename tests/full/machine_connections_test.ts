import { LIMITS } from "../../src/base/limits.ts";
import { setTimeout as sleep } from "node:timers/promises";
import {
  assert,
  assertOneCharge,
  bothDoors,
  PAID_PATH,
  type Sidecar,
  startRig,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";
import { memoryCap, peakMiB } from "./machine_programs.ts";

const head = (key: string, framing: string) =>
  `POST ${PAID_PATH} HTTP/1.1\r\nhost: 127.0.0.1\r\nidempotency-key: ${key}\r\n${framing}\r\n\r\n`;

const STALLS = {
  "silent": "",
  "half a head": "POST /submits HTTP/1.1\r\nhost: 127.",
  "half a small body": `${head("stalled", "content-length: 100")}{"prompt":`,
  "the start of a large body": head("stalled", `content-length: ${LIMITS.bodyBytes}`) +
    " ".repeat(100_000),
  "one chunk": `${head("stalled", "transfer-encoding: chunked")}1\r\n{\r\n`,
};

async function send(connection: Deno.Conn, text: string): Promise<void> {
  const writer = connection.writable.getWriter();
  await writer.write(new TextEncoder().encode(text));
  writer.releaseLock();
}

async function connect(stack: DisposableStack, { url }: Sidecar, text: string): Promise<Deno.Conn> {
  const connection = stack.use(
    await Deno.connect({ hostname: "127.0.0.1", port: Number(new URL(url).port) }),
  );
  await send(connection, text);
  return connection;
}

async function statusOf(connection: Deno.Conn): Promise<number> {
  const bytes = new Uint8Array(12);
  await connection.read(bytes);
  return Number(new TextDecoder().decode(bytes).split(" ")[1]);
}

Deno.test("1,000 stalled connections hold up no caller and no stop, and send nothing", async () => {
  await using rig = await startRig({ wrapper: await memoryCap() });
  const { sume, sidecar } = rig;
  using stack = new DisposableStack();
  const inBody: Deno.Conn[] = [];
  for (let round = 0; round < 200; round++) {
    for (const text of Object.values(STALLS)) {
      const connection = await connect(stack, sidecar, text);
      if (text.includes("\r\n\r\n")) inBody.push(connection);
    }
  }

  // For a large body the limit is on silence, so it may take longer than that in all.
  const size = 2 * LIMITS.smallBodyBytes;
  const slow = await connect(stack, sidecar, `${head("slow", `content-length: ${size}`)}{`);
  await bothDoors(async (door) => {
    const body = { prompt: "x".repeat(8 * 1024 * 1024) };
    assertOneCharge(sume, door, await sidecar.ask(door, door, { body }));
  });
  for (const part of ['"prompt":1'.padEnd(size - 2), "}"]) {
    await sleep(LIMITS.bodySilenceMs * 0.55);
    await send(slow, part);
  }
  assert.equal(await statusOf(slow), 202);
  assert.deepEqual(new Set(await Promise.all(inBody.map(statusOf))), new Set([408]));
  console.log(`Peak resident memory with 1,000 stalled connections: ${await peakMiB(sidecar)} MiB`);

  for (const text of Object.values(STALLS)) await connect(stack, sidecar, text);
  assert.equal((await sidecar.terminate()).code, 0);
  assert.deepEqual(sume.sends({ key: "stalled" }), []);
});

for (const port of ["url", "webhookUrl"] as const) {
  Deno.test(`1,100 idle connections to ${port}, with 1,024 descriptors, hold up no send`, async () => {
    await using rig = await startRig({
      wrapper: ["prlimit", "--nofile=1024"],
      env: { SUME_WEBHOOK_SECRET: WEBHOOK_SECRET },
    });
    const { sume, sidecar } = rig;
    using stack = new DisposableStack();
    const address = { hostname: "127.0.0.1", port: Number(new URL(sidecar[port]).port) };
    const idle = await Promise.all(
      Array.from({ length: 1100 }, async () => stack.use(await Deno.connect(address))),
    );
    const keys = Array.from({ length: 100 }, (_, n) => `key-${n}`);
    await Promise.all(
      keys.map(async (key) => assertOneCharge(sume, key, await sidecar.ask("proxy", key))),
    );
    assert.equal((await sidecar.webhook({ event: "unknown" })).status, 200);
    // The sidecar closes each of them in the end.
    await Promise.all(idle.map(({ readable }) => Array.fromAsync(readable).catch(() => {})));
    assert.equal((await sidecar.terminate()).code, 0);
  });
}

Deno.test("1,100 waiting callers, with 1,024 descriptors, are served or refused unpaid", async () => {
  await using rig = await startRig({ wrapper: ["prlimit", "--nofile=1024"] });
  const { sume, sidecar } = rig;
  sume.addFaults({ kind: "hold", times: "always" });
  let refused = 0;
  const asked = Array.from({ length: 1100 }, async (_, n) => {
    const answer = await sidecar.ask("proxy", `key-${n}`).catch(() => undefined);
    if (answer?.status === 202) return assertOneCharge(sume, `key-${n}`, answer);
    refused++;
    assert.deepEqual([answer?.code ?? "overloaded", sume.charges(`key-${n}`)], ["overloaded", []]);
  });
  await until(() => refused >= 1100 - 512 && sume.held > 0);
  sume.clearFaults();
  sume.release();
  await Promise.all(asked);
  assert(sume.charges().length > 400, `${sume.charges().length} were served`);
});
