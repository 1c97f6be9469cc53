import { assert, assertOneCharge, PAID_PATH, startRig, until } from "../support/mod.ts";
import { cli, namesIn, startCli, tempFolder } from "./run_cli.ts";

const line = (key: string, body = '{"prompt":"A kite"}') =>
  `{"key":"${key}","path":"${PAID_PATH}","body":${body}}`;

Deno.test("submit", async (t) => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const write = (content: string | Uint8Array) =>
    Deno.writeFileSync(
      `${sidecar.directory}/batch.jsonl`,
      typeof content === "string" ? new TextEncoder().encode(content) : content,
    );

  await t.step("bad lines are named by number, and then nothing is sent", async () => {
    const lines = [
      line("good"),
      "",
      "{broken",
      line("good", '{"prompt":"Another"}'),
      `{"path":"${PAID_PATH}","body":{}}`,
      '{"key":"k","\\u001b[2J":1}',
      line("latin", '{"prompt":"caf\xe9"}'),
    ];
    write(Uint8Array.from(lines.join("\r\n"), (character) => character.charCodeAt(0)));
    const { code, stderr, json } = await cli(sidecar, "submit batch.jsonl --json");
    assert.deepEqual([code, json.map(({ line }) => line)], [2, [3, 4, 5, 6, 7, undefined]]);
    assert.match(stderr, /line 4: has the key of line 1 \(good\) but differs in: prompt/);
    assert.match(stderr, /line 7: .*UTF-8/);
    assert(!stderr.includes("\x1b"));
    assert.deepEqual((await sidecar.call("/submits")).json.submits, []);
  });

  await t.step("a missing file is exit 2, and --check sends nothing", async () => {
    assert.equal((await cli(sidecar, "submit missing.jsonl")).code, 2);
    assert.equal((await cli(sidecar, "submit - --check", { input: line("good") })).code, 0);
    assert.deepEqual((await sidecar.call("/submits")).json.submits, []);
  });

  await t.step(
    "a BOM, CRLF, blank and repeated lines pass, and bodies arrive as written",
    async () => {
      const body = `{ "seed": 18014398509481985, "prompt": "凧\u2028${"é".repeat(70_000)}" }`;
      const small = '{"seed": 1.50}';
      const input = `\ufeff${line("k-1", body)}\r\n \r\n${line("k", small)}\n${line("k", small)}`;
      const { code, json } = await cli(sidecar, "submit - --json", { input });
      assert.deepEqual([code, json.map(({ line, key }) => [line, key])], [0, [[1, "k-1"], [
        3,
        "k",
      ]]]);
      for (const key of ["k-1", "k"]) {
        assertOneCharge(
          sume,
          key,
          await sidecar.untilState(key, "accepted"),
        );
      }
      assert.equal(sume.sends({ key: "k-1" })[0].bodyBytes, new TextEncoder().encode(body).length);
      assert.equal(sume.sends({ key: "k" })[0].bodyText, small);
    },
  );

  await t.step(
    "after Ctrl-C, the same command finishes the batch with one charge each",
    async () => {
      const keys = Array.from({ length: 200 }, (_, i) => `many-${i}`);
      write(keys.map((key) => line(key)).join("\n"));
      using temp = tempFolder();
      // Calls stand at this gate until the signal has been sent, so the first run cannot finish.
      const [arrived, opened] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
      await using gate = Deno.serve(
        { hostname: "127.0.0.1", port: 0, onListen() {} },
        async (request) => {
          arrived.resolve();
          await opened.promise;
          const { pathname, search } = new URL(request.url);
          return await fetch(sidecar.url + pathname + search, request);
        },
      );
      await using first = startCli(
        sidecar,
        `submit batch.jsonl --json --url http://127.0.0.1:${gate.addr.port}`,
        { env: { TMPDIR: temp.path } },
      );
      await Promise.race([arrived.promise, first.ended()]);
      first.interrupt();
      opened.resolve();
      assert.deepEqual([(await first.ended()).code, namesIn(temp.path)], [130, []]);
      const taken = first.json.filter(({ outcome }) => outcome === "handed_over").length;
      assert(taken > 0 && taken < keys.length, first.stderr);

      const second = await cli(sidecar, "submit batch.jsonl");
      assert.equal(second.code, 0);
      assert.match(second.stderr, new RegExp(`${keys.length - taken} handed over, ${taken} known`));
      await until(() => keys.every((key) => sume.charges(key).length > 0));
      assert(keys.every((key) => sume.sends({ key }).length === 1));
    },
  );

  await t.step(
    "rejected, withdrawn and parked lines are left alone, and an edit is refused",
    async () => {
      const body = { prompt: "A kite" };
      sume.addFaults(
        { kind: "error", code: "internal_error", retryable: false, key: "parked" },
        { kind: "error", code: "insufficient_funds", key: "rejected" },
      );
      for (const key of ["parked", "rejected"]) await sidecar.submit({ key, body });
      await sidecar.call("/pauses/manual", { method: "PUT" });
      await sidecar.submit({ key: "withdrawn", body }, { headers: { prefer: "respond-async" } });
      await sidecar.call("/submits/withdrawn/withdraw", { method: "POST" });
      for (const scope of ["account", "manual"]) {
        await sidecar.call(`/pauses/${scope}`, { method: "DELETE" });
      }
      const keys = ["parked", "rejected", "withdrawn"];
      write([...keys, "k"].map((key) => line(key)).join("\n"));

      const { code, json } = await cli(sidecar, "submit batch.jsonl --json");
      assert.equal(code, 1);
      assert.deepEqual(
        json.map(({ error }) => error.code),
        [...keys.map((key) => `submit_${key}`), "idempotency_conflict"],
      );
      for (const key of keys) assert.equal((await sidecar.show(key)).state, key);

      await cli(sidecar, "submit batch.jsonl --resubmit-withdrawn");
      assertOneCharge(sume, "withdrawn", await sidecar.untilState("withdrawn", "accepted"));
      assert.equal(sume.sends({ key: "rejected" }).length, 1);
      await cli(sidecar, "submit batch.jsonl --resubmit-rejected");
      await until(() => sume.sends({ key: "rejected" }).length === 2);
      assert.equal(sume.sends({ key: "parked" }).length, 1);
    },
  );

  await t.step("with no sidecar it is exit 3", async () => {
    await sidecar.kill();
    const { code, stderr } = await cli(sidecar, "submit batch.jsonl");
    assert.equal(code, 3);
    assert.match(stderr, /0 handed over, 4 not reached/);
  });
});
