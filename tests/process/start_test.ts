import { assert, type Json, Sidecar, startRig, startSimulator, until } from "../support/mod.ts";

Deno.test("the first log line gives the store's full path and how many records it holds", async () => {
  await using rig = await startRig({ env: { ONCE_KV: "data/once.db", ONCE_UNKNOWN: "1" } });
  const { sidecar } = rig;
  const store = await Deno.realPath(`${sidecar.directory}/data/once.db`);
  assert.partialDeepStrictEqual(sidecar.logs[0], { store, records: 0 });
  for (const key of ["a", "b"]) await sidecar.submit({ key });
  await sidecar.kill();
  sidecar.output = "";
  await sidecar.start();
  assert.partialDeepStrictEqual(sidecar.logs[0], { store, records: 2 });
});

Deno.test("a store that is started with another Sume key gives a warning", async () => {
  await using rig = await startRig();
  const { sidecar } = rig;
  const warningsAfterStartWith = async (SUME_API_KEY?: string) => {
    if (SUME_API_KEY) await sidecar.start({ SUME_API_KEY });
    await sidecar.submit({ key: crypto.randomUUID() });
    await sidecar.terminate();
    return sidecar.logs.filter(({ msg }: Json) => msg.startsWith("SUME_API_KEY is not")).length;
  };
  assert.equal(await warningsAfterStartWith(), 0);
  assert.equal(await warningsAfterStartWith(sidecar.env.SUME_API_KEY), 0);
  assert.equal(await warningsAfterStartWith("another-key"), 1);
});

Deno.test(".env", async (t) => {
  await using sume = await startSimulator();

  await t.step("is ignored if it is a folder", async () => {
    await using sidecar = new Sidecar(sume.url);
    await Deno.mkdir(`${sidecar.directory}/.env`);
    assert.equal((await (await sidecar.start()).call("/readyz")).status, 200);
  });

  await t.step("stops the start, by name, where it would be misread", async () => {
    for (
      const line of [
        "ONCE_TOKEN=ab#cdefgh12345",
        "ONCE_TOKEN=#abcdefgh12345",
        "export ONCE_EVENTS_SECRET = a-long-enough-start#rest",
        "ONCE_TOKEN=${APP_TOKEN}",
        "ONCE_KV=~/once.db",
      ]
    ) {
      await using sidecar = new Sidecar(sume.url, { env: { ONCE_KV: undefined } });
      await Deno.writeTextFile(`${sidecar.directory}/.env`, `OTHER=a#b\n${line}\n`);
      const { code, output } = await sidecar.startAndExit();
      assert.deepEqual([code, output.split(" ")[0]], [1, /ONCE_\w+/.exec(line)![0]], output);
      assert.deepEqual([...Deno.readDirSync(sidecar.directory)].map(({ name }) => name), [".env"]);
    }
  });
});

Deno.test("a sidecar whose log nobody reads serves, counts what it drops, and stops", async () => {
  // The reader passes on the first line, and then holds the pipe open until the sidecar ends.
  const reader =
    `mkfifo log; (head -n 1; while kill -0 $$; do sleep 0.1; done) 2> /dev/null < log & exec "$@" > log 2>&1`;
  await using rig = await startRig({
    wrapper: ["sh", "-c", reader, "sh"],
    env: { SUME_WEBHOOK_SECRET: "a-webhook-secret" },
  });
  const { sidecar } = rig;
  // Each of these makes a line of some 700 characters.
  const event = { event: "\u0001".repeat(100) };
  await until(async () => {
    await Promise.all(Array.from({ length: 20 }, async () => {
      for (let n = 0; n < 20; n++) await sidecar.webhook(event);
    }));
    return /^once_log_lines_dropped_total [1-9]/m.test((await sidecar.call("/metrics")).text);
  });
  assert.equal((await sidecar.call("/healthz")).status, 200);
  assert.equal((await sidecar.ask("proxy", "k")).status, 202);
  assert.equal((await sidecar.terminate()).code, 0);
});
