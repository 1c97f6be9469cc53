import { API_KEY, assert, assertOneCharge, Sidecar, startRig, until } from "../support/mod.ts";
import { pipeTo, startServer, startTlsServer } from "./local_servers.ts";

Deno.test("a Sume behind a private certificate", async (t) => {
  await using stack = new AsyncDisposableStack();
  const folder = stack.adopt(await Deno.makeTempDir(), (f) => Deno.remove(f, { recursive: true }));
  const paid: unknown[] = [];
  const sume = stack.use(
    await startTlsServer(folder, ({ method, headers, httpVersion }, response) => {
      if (method === "POST") paid.push([headers["idempotency-key"], headers.host, httpVersion]);
      response.writeHead(202, { "content-type": "application/json" });
      response.end('{"data": {"job": {"id": "job_1", "status": "queued"}}}');
    }),
  );

  await t.step("is not trusted, and the answer, the pause and the log say so", async () => {
    await using sidecar = await new Sidecar(sume.url).start();
    const cause = /certificate.*UNABLE_TO_VERIFY_LEAF_SIGNATURE/;
    assert.match((await sidecar.call("/v1/assets", { body: {} })).json.error.message, cause);
    for (const key of ["a", "b", "c", "d", "e"]) {
      await sidecar.submit({ key }, { headers: { prefer: "respond-async" } });
    }
    const pause = await until(async () => (await sidecar.pauses())[0]);
    assert.match(JSON.stringify(pause), cause);
    await until(() => sidecar.logs.some(({ error }) => cause.test(error)));
    assert.deepEqual(paid, []);
  });

  for (const name of ["DENO_CERT", "NODE_EXTRA_CA_CERTS"]) {
    await t.step(`is trusted through ${name}`, async () => {
      await using sidecar = await new Sidecar(sume.url).start({ [name]: sume.authorityFile });
      assert.equal((await sidecar.ask("proxy", name)).jobId, "job_1");
      assert.deepEqual(paid.splice(0), [[name, `127.0.0.1:${sume.port}`, "1.1"]]);
    });
  }

  await t.step("is reached through a tunnel that HTTPS_PROXY names", async () => {
    using proxy = await startServer((_, response) => response.writeHead(405).end());
    const tunnels: unknown[] = [];
    proxy.server.on("connect", ({ url }, socket) => {
      tunnels.push(url);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeTo(sume.port, socket as never);
    });
    // Deno reads its authorities once, so this takes a process, which may reach only loopback.
    const script = `
      import { systemRuntime } from "${import.meta.resolve("../../src/base/runtime.ts")}";
      const headers = { "idempotency-key": "tunnel" };
      const request = { origin: "https://sume.invalid", path: "/v1/a", method: "POST", headers };
      console.log((await systemRuntime.http(request).response).status + "");
      Deno.exit();`;
    await Deno.writeTextFile(`${folder}/call.ts`, script);
    const { stdout, stderr } = await new Deno.Command(Deno.execPath(), {
      args: [
        ...["run", "--config", new URL("../../deno.json", import.meta.url).pathname],
        ...["--allow-net=127.0.0.1", "--allow-env", `${folder}/call.ts`],
      ],
      env: {
        DENO_NO_UPDATE_CHECK: "1",
        HTTPS_PROXY: proxy.url,
        NO_PROXY: "other.invalid",
        DENO_CERT: sume.authorityFile,
      },
    }).output();
    assert.equal(new TextDecoder().decode(stdout), "202\n", new TextDecoder().decode(stderr));
    assert.deepEqual([tunnels, paid], [["sume.invalid:443"], [["tunnel", "sume.invalid", "1.1"]]]);
  });
});

Deno.test("a host that takes only Bearer is served, and its 401 names the other host", async () => {
  await using rig = await startRig({ sume: { auth: "bearer", apiKeys: [API_KEY] } });
  const { sume, sidecar } = rig;
  assertOneCharge(sume, "k", await sidecar.ask("proxy", "k"));

  await sidecar.restart({ SUME_API_KEY: "a-key-for-the-other-host" });
  const hint = /https:\/\/api\.open\.sume\.com, set ONCE_UPSTREAM_URL/;
  const relayed = await sidecar.call("/v1/jobs");
  assert.equal(relayed.status, 401);
  assert.match(relayed.json.error.message, hint);
  assert.match((await sidecar.ask("proxy", "other", { headers: { prefer: "wait=1" } })).text, hint);
  assert.match(JSON.stringify(await sidecar.pauses()), hint);
});
