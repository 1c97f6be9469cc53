import { Buffer } from "node:buffer";
import { createServer } from "node:net";
import { setImmediate } from "node:timers/promises";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { type HttpRequest, type HttpResponse, NotSent } from "../../src/base/http.ts";
import { createHttpClient } from "../../src/base/http_client.ts";
import { assert, until } from "../support/mod.ts";
import { listening, startServer } from "./local_servers.ts";

function clientFor(origin: string, env: Record<string, string> = {}) {
  const http = createHttpClient(() => env);
  return (request: Partial<HttpRequest> = {}) =>
    http({ origin, path: "/", method: "POST", headers: {}, body: Buffer.from("{}"), ...request });
}

async function textOf({ body }: HttpResponse): Promise<string> {
  return Buffer.concat(await Array.fromAsync(body)).toString();
}

Deno.test("a compressed answer is decoded, and its headers describe what is read", async () => {
  const text = "A kite. ".repeat(50_000);
  const bodies: Record<string, Uint8Array> = {
    "/gzip": gzipSync(text),
    "/br": brotliCompressSync(text),
    "/gzip?cut": gzipSync(text).subarray(0, 100),
  };
  using server = await startServer(({ url }, response) => {
    response.setHeader("content-encoding", /\w+/.exec(url!)![0]).end(bodies[url!]);
  });
  const send = clientFor(server.url);
  for (const path of ["/gzip", "/br"]) {
    const response = await send({ path }).response;
    assert.equal(await textOf(response), text);
    assert(![...response.headers].some(([name]) => /^content-(length|encoding)/.test(name)));
  }
  await assert.rejects(send({ path: "/gzip?cut" }).response.then(textOf));
});

Deno.test("a reader that leaves an answer closes its connection, compressed or not", async () => {
  for (const encoding of ["identity", "gzip"]) {
    using server = await startServer((_, response) => {
      response.setHeader("content-encoding", encoding).write(gzipSync("A kite"));
    });
    for await (const _ of (await clientFor(server.url)().response).body) break;
    await until(() => server.sockets[0].destroyed);
  }
});

Deno.test("a redirect is an answer, and is not followed", async () => {
  const paths: unknown[] = [];
  using server = await startServer(({ url }, response) => {
    paths.push(url);
    response.writeHead(307, { location: "/elsewhere" }).end();
  });
  assert.equal((await clientFor(server.url)().response).status, 307);
  assert.deepEqual(paths, ["/"]);
});

Deno.test("no request is repeated when a used connection dies, with a body or without", async () => {
  let deaths = 0;
  using server = await startServer(({ url, socket }, response) => {
    if (url === "/") return response.end();
    deaths++;
    socket.resetAndDestroy();
  });
  const send = clientFor(server.url);
  for (const request of [{}, { body: null }, { method: "GET", body: null }]) {
    await send().response.then(textOf);
    const isPossiblySent = (error: unknown) => !(error instanceof NotSent);
    await assert.rejects(send({ ...request, path: "/die" }).response, isPossiblySent);
  }
  assert.equal(deaths, 3);
});

Deno.test("no request waits behind others, and none uses a connection that went silent", async () => {
  let silent = 0;
  using server = await startServer(({ url }, response) => url === "/" ? response.end() : silent++);
  const send = clientFor(server.url);
  const calls = Array.from({ length: 300 }, () => send({ path: "/silent" }));
  await until(() => silent === calls.length);
  assert.equal((await send().response).status, 200);
  for (const call of calls) call.abort(new Error("too late"));
  await Promise.all(calls.map((call) => assert.rejects(call.response, /too late/)));
  await until(() => server.sockets.filter((socket) => !socket.destroyed).length <= 1);
  assert.equal((await send().response).status, 200);
});

Deno.test("after one call meets silence, the next uses none of the connections of that time", async () => {
  const silent = new Set<unknown>();
  let unanswered = 0;
  using server = await startServer(({ socket }, response) =>
    silent.has(socket) ? unanswered++ : response.end()
  );
  const send = clientFor(server.url);
  await Promise.all([1, 2, 3, 4].map(() => send().response.then(textOf)));
  for (const socket of server.sockets) silent.add(socket);
  // Undici frees a connection one turn after its answer.
  await setImmediate();
  const call = send();
  await until(() => unanswered === 1);
  call.abort(new Error("too late"));
  await assert.rejects(call.response);
  assert.equal((await send().response).status, 200);
});

Deno.test("a request that is stopped while its connection is being made never leaves", async () => {
  const paths: unknown[] = [];
  using server = await startServer(({ url }, response) => response.end(void paths.push(url)));
  const send = clientFor(server.url);
  let isPaused = false;
  const calls = [send({ path: "/paused", mayLeave: () => !isPaused }), send({ path: "/aborted" })];
  isPaused = true;
  calls[1].abort(new Error("too late"));
  await Promise.all(calls.map((call) => assert.rejects(call.response, NotSent)));
  await send().response;
  assert.deepEqual(paths, ["/"]);
});

Deno.test("a 413 is read, although the server closes during the upload", async () => {
  const refusal = "HTTP/1.1 413 Too Large\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}";
  using server = await listening(
    createServer((socket) =>
      socket.setNoDelay().once("data", () => socket.write(refusal, () => socket.destroy()))
    ),
  );
  const send = clientFor(server.url);
  const whole = new Uint8Array(10_000_000);
  for (let round = 0; round < 20; round++) {
    const streamed = ReadableStream.from(Array(150).fill(whole.subarray(0, 65_536)));
    const response = await send({ body: round % 2 ? whole : streamed }).response;
    assert.deepEqual([response.status, await textOf(response)], [413, "{}"]);
  }
});

Deno.test("HTTP_PROXY carries calls that leave the machine, and none on loopback", async () => {
  using proxy = await startServer(({ url, headers }, response) =>
    response.end(`${url} ${headers["proxy-authorization"]}`)
  );
  using local = await startServer((_, response) => response.end("direct"));
  const address = `user:secret@127.0.0.1:${proxy.port}`;
  for (const [name, value] of [["HTTP_PROXY", `http://${address}`], ["http_proxy", address]]) {
    const textFrom = (origin: string) =>
      clientFor(origin, { [name]: value })().response.then(textOf);
    assert.equal(
      await textFrom("http://app.invalid"),
      `http://app.invalid/ Basic ${btoa("user:secret")}`,
    );
    assert.equal(await textFrom(local.url), "direct");
  }
});
