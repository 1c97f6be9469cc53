import { once } from "node:events";
import { connect } from "node:net";
import type { Handler } from "../../src/api/app.ts";
import { Log } from "../../src/base/log.ts";
import { systemRuntime } from "../../src/base/runtime.ts";
import { listen } from "../../src/server/listen.ts";
import { assert, call, until } from "../support/mod.ts";

const GET = "GET / HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n";

async function start(handler: Handler, most = 100) {
  const log = new Log(systemRuntime, { level: "silent", readable: false, write() {} });
  const listener = await listen("127.0.0.1", 0, handler, log, { most, share: 1 / 2 });
  const open = async (text = "") => {
    const socket = connect(Number(new URL(listener.url).port), "127.0.0.1").on("error", () => {});
    const connection = { socket, received: "" };
    await once(socket.on("data", (chunk) => connection.received += chunk), "connect");
    socket.write(text);
    return connection;
  };
  return { ...listener, open, [Symbol.asyncDispose]: () => listener.close(0) };
}

Deno.test("a request that offers HTTP/2, as Java's client does, is answered in HTTP/1.1", async () => {
  await using server = await start(async (request) => new Response(await request.text()));
  const connection = await server.open(
    "POST / HTTP/1.1\r\nhost: 127.0.0.1\r\nconnection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\n" +
      "http2-settings: AAEAAEAAAAIAAAAB\r\ncontent-length: 6\r\n\r\nA kite",
  );
  await until(() => /^HTTP\/1.1 200 [^]*A kite$/.test(connection.received));
});

Deno.test("a request's signal aborts when its caller hangs up, and not when it is answered", async () => {
  const signals: AbortSignal[] = [];
  await using server = await start(async (request) => {
    const waits = await request.text() === "wait";
    signals.push(request.signal);
    if (waits) await once(request.signal, "abort");
    return new Response("done");
  });
  const post = (body: string) =>
    server.open(`POST / HTTP/1.1\r\nhost: a\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
  const answered = await post("now");
  await until(() => answered.received.endsWith("done"));
  answered.socket.destroy();
  for (const hangUp of ["destroy", "resetAndDestroy"] as const) {
    const index = signals.length;
    const { socket } = await post("wait");
    assert(!(await until(() => signals[index])).aborted);
    socket[hangUp]();
    await until(() => signals[index].aborted);
  }
  assert(!signals[0].aborted);
});

Deno.test("at the limit, an idle connection makes way, and only then is a caller refused", async () => {
  const release = Promise.withResolvers<void>();
  let waiting = 0;
  await using server = await start(async () => {
    waiting++;
    await release.promise;
    return new Response("done");
  }, 40);
  const [idle, busy] = [[], []] as Awaited<ReturnType<typeof server.open>>[][];
  while (idle.length < 40) idle.push(await server.open());
  while (busy.length < 40) busy.push(await server.open(GET));
  await until(() => waiting === 40 && idle.every(({ socket }) => socket.destroyed));

  const { status, headers, json } = await call(server.url);
  assert.deepEqual([status, json.error.code, headers.get("retry-after")], [503, "overloaded", "1"]);
  release.resolve();
  await until(() => busy.every(({ received }) => received.endsWith("done")));
  assert.equal((await call(server.url)).text, "done");
});

Deno.test("closing lets a request under way be answered, and does not wait for idle callers", async () => {
  const [entered, release] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const server = await start(async () => {
    entered.resolve();
    await release.promise;
    return new Response("done");
  });
  const [idle, busy] = [await server.open(), await server.open(GET)];
  await entered.promise;
  const closed = server.close(600_000);
  await until(() => idle.socket.destroyed);
  release.resolve();
  await closed;
  await until(() => busy.received.endsWith("done"));
});

Deno.test("a URL that cannot be read is refused in Sume's envelope", async () => {
  await using server = await start(() => new Response("served"));
  const connection = await server.open("GET / HTTP/1.1\r\nhost: a/b\r\n\r\n");
  await until(() => /^HTTP\/1.1 400 [^]*"invalid_request"/.test(connection.received));
});
