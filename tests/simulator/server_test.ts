import { createHash } from "node:crypto";
import { simulatorCommand } from "../../src/simulator/command.ts";
import {
  assert,
  BODY,
  call,
  PAID_PATH,
  Receiver,
  type SimulatorServer,
  startSimulator,
  until,
} from "../support/mod.ts";

const AUTH = { "x-api-key": "a" };

function create({ url }: SimulatorServer, key: string, body: unknown = BODY) {
  return call(url + PAID_PATH, { body, headers: { ...AUTH, "idempotency-key": key } });
}

function failure(pattern: RegExp) {
  return (error: Error) => pattern.test(String(error.cause));
}

Deno.test("the ledger holds what was sent and what was answered", async () => {
  await using sume = await startSimulator();
  const { json, headers } = await create(sume, "k", '{"a": 1.0}');
  const [send] = sume.sends();
  assert.partialDeepStrictEqual(send, {
    id: headers.get("x-sume-request-id"),
    method: "POST",
    path: PAID_PATH,
    key: "k",
    headers: AUTH,
    bodyBytes: 10,
    bodyText: '{"a": 1.0}',
    bodySha256: createHash("sha256").update('{"a": 1.0}').digest("hex"),
    jobId: json.data.job.id,
    answer: { status: 202 },
  });
  assert(json.data.status_url.startsWith(sume.url));
});

Deno.test("a reset is a real one, and can close the port until it is opened", async () => {
  await using sume = await startSimulator();
  sume.addFaults({ kind: "reset", when: "after" }, { kind: "reset", closePort: true });
  await assert.rejects(create(sume, "k"), failure(/reset/i));
  await assert.rejects(create(sume, "k"));
  await until(() => create(sume, "k").then(() => assert.fail("Answered"), failure(/refused/i)));
  await sume.openPort();
  assert.equal((await create(sume, "k")).status, 200);
});

Deno.test("a port closed for a time opens by itself", async () => {
  await using sume = await startSimulator();
  sume.addFaults({ kind: "reset", closePort: 20 });
  await assert.rejects(create(sume, "k"));
  await until(() => sume.listening);
  assert.equal((await create(sume, "k")).status, 202);
});

Deno.test("half a body arrives, and then a cut or nothing", async () => {
  await using sume = await startSimulator();
  for (const [ending, name] of [["cut", "TypeError"], ["silence", "AbortError"]] as const) {
    sume.addFaults({ kind: "half_body", ending });
    const hangUp = new AbortController();
    const { signal } = hangUp;
    const response = await fetch(sume.url + PAID_PATH, { method: "POST", headers: AUTH, signal });
    const reader = response.body!.getReader();
    const { value } = await reader.read();
    assert.equal(value!.length, Number(response.headers.get("content-length")) >> 1);
    if (ending === "silence") hangUp.abort();
    await assert.rejects(reader.read(), { name });
  }
});

Deno.test("gzip is used when it is switched on", async () => {
  await using sume = await startSimulator({ gzip: true });
  const { headers, json } = await create(sume, "k");
  assert.equal(headers.get("content-encoding"), "gzip");
  assert.deepEqual(json.data.job.input, BODY);
});

Deno.test("an upload reports the size and hash of a streamed download", async () => {
  await using sume = await startSimulator();
  const { bytes } = await call(`${sume.url}/v1/files/download?bytes=3000001`, { headers: AUTH });
  const { json } = await call(`${sume.url}/v1/files/upload`, {
    headers: AUTH,
    body: ReadableStream.from([bytes.subarray(0, 7), bytes.subarray(7)]),
  });
  const sha256 = createHash("sha256").update(bytes).digest("hex");
  assert.deepEqual(json.data, { size: 3_000_001, sha256 });
  assert.equal(sume.sends()[1].bodyText, null);
});

Deno.test("the controls script, show and reset the simulator over HTTP", async () => {
  await using app = new Receiver();
  await using sume = await startSimulator({ jobMs: null });
  const control = (path: string, body?: unknown) =>
    call(`${sume.url}/_simulator/${path}`, { body });

  await control("settings", { balanceUsd: 0, webhookUrl: app.url });
  await control("top-up", { usd: 1 });
  await control("faults", [{ kind: "hold", when: "after" }]);
  const held = create(sume, "k");
  await until(async () => (await control("faults")).json.held === 1);
  await control("release", "");
  await control(`jobs/${(await held).json.data.job.id}/finish`, { status: "canceled" });
  await until(() => sume.deliveries().length);
  assert.equal(app.taken[0].json.event, "job.canceled");

  await control("forget-keys", "");
  await create(sume, "k");
  const { sends, charges, deliveries } = (await control("ledger?key=k")).json;
  assert.deepEqual([sends.length, charges.length, deliveries.length], [2, 2, 1]);
  assert.equal((await control("settings")).json.balanceUsd, 0.6);

  await control("reset", "");
  assert.deepEqual((await control("ledger")).json, { sends: [], charges: [], deliveries: [] });
  assert.equal((await control("settings")).json.balanceUsd, undefined);
});

Deno.test("the controls name a bad field, and refuse web pages", async () => {
  await using sume = await startSimulator();
  const cases = [
    ["settings", { balance: 1 }, /^balance: unknown field/],
    ["faults", { kind: "delay", ms: -1 }, /^ms: /],
    ["faults", "{", /must be JSON/],
    ["jobs/nothing/finish", {}, /no job "nothing"/],
  ] as const;
  for (const [path, body, message] of cases) {
    const { status, json } = await call(`${sume.url}/_simulator/${path}`, { body });
    assert.equal(status, 400);
    assert.match(json.error.message, message);
  }
  const headers = { origin: "https://page.invalid" };
  assert.equal((await call(`${sume.url}/_simulator/ledger`, { headers })).status, 403);
});

Deno.test("the command explains a bad setting or port", async () => {
  const cases = [
    [["--port", "0", "--set", '{"jobMs": "1s"}'], /Cannot start the simulator: jobMs/],
    [["--port", "70000"], /0 to 65535/],
  ] as const;
  for (const [args, message] of cases) {
    const command = simulatorCommand().exitOverride().configureOutput({ writeErr() {} });
    await assert.rejects(command.parseAsync(args, { from: "user" }), message);
  }
});

Deno.test("a body that is too large can be refused and cut off before its end", async () => {
  await using sume = await startSimulator({ maxBodyBytes: 1000, closeOnTooLarge: true });
  using socket = await Deno.connect({ hostname: "127.0.0.1", port: +new URL(sume.url).port });
  const head =
    `POST ${PAID_PATH} HTTP/1.1\r\nhost: a\r\nx-api-key: a\r\ncontent-length: 9999\r\n\r\n`;
  await socket.write(new TextEncoder().encode(head + "x".repeat(1001)));
  const answer = await new Response(socket.readable).text();
  assert.match(answer, /^HTTP\/1.1 413 .*connection: close.*payload_too_large/is);
  assert.deepEqual(sume.charges(), []);
});

Deno.test("only the simulator's own commands load it", async () => {
  const { stdout } = await new Deno.Command(Deno.execPath(), {
    args: ["info", "--json", "main.ts"],
  })
    .output();
  type Module = { specifier: string; dependencies?: Dependency[] };
  type Dependency = { code?: { specifier: string }; isDynamic?: boolean };
  const { modules }: { modules: Module[] } = JSON.parse(new TextDecoder().decode(stdout));
  const loaders = modules.filter(({ specifier, dependencies = [] }) =>
    (!specifier.includes("/src/simulator/") || specifier.endsWith("/command.ts")) &&
    dependencies.some(({ code, isDynamic }) =>
      !isDynamic && /\/src\/simulator\/(?!command)/.test(code?.specifier ?? "")
    )
  );
  assert(loaders.length > 0);
  for (const { specifier } of loaders) assert.match(specifier, /\/demo[^/]*(\/.+)?\.ts$/);
});
