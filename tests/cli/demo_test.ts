import { assert, call, Receiver } from "../support/mod.ts";
import { COMMAND, namesIn, ROOT, Run, tempFolder } from "./run_cli.ts";

Deno.test("the demo shows one charge for each story, ignores the user's settings and cleans up", async () => {
  using home = tempFolder();
  using temp = tempFolder();
  await using real = new Receiver();
  const { origin } = new URL(real.url);
  Deno.writeTextFileSync(`${home.path}/.env`, `SUME_API_KEY=real\nONCE_EVENTS_URL=${real.url}\n`);
  await using demo = new Run([...COMMAND, "demo", "--port", "0"], {
    cwd: home.path,
    env: {
      TMPDIR: temp.path,
      ONCE_UPSTREAM_URL: origin,
      ONCE_KV: `${home.path}/real.db`,
      ONCE_TOKEN: "real",
      DENO_KV_PATH_PREFIX: `${home.path}/`,
      HTTP_PROXY: origin,
    },
  });
  const [, url, body, ledger] = await demo.printed(/curl (\S+) -d '(.*)'[^]*ledger: (\S+)\n/);
  assert.deepEqual(
    demo.stdout.match(/\d+ sends?, \d+ charges?/g),
    ["1 send", "2 sends", "2 sends", "1 send"].map((sends) => `${sends}, 1 charge`),
  );
  assert.match(demo.stdout, /is completed: http/);
  assert.match(demo.stdout, /refused 45 of them[^]*ledger: 5 charges, \$2\.00 in all/);

  const headers = { "content-type": "application/x-www-form-urlencoded" };
  const answers = [await call(url, { body, headers }), await call(url, { body, headers })];
  assert.deepEqual(answers.map(({ json }) => json.replayed), [false, true]);
  assert.equal((await call(ledger)).json.charges.length, 1);
  assert.equal(namesIn(temp.path).length, 1);

  assert.equal((await demo.interrupt().ended()).code, 0);
  assert.deepEqual([namesIn(temp.path), namesIn(home.path), real.received], [[], [".env"], []]);
});

Deno.test("a demo whose port is taken says so and prints no curl line", async () => {
  await using taken = new Receiver();
  const { port } = new URL(taken.url);
  await using demo = new Run([...COMMAND, "demo", "--port", port], { cwd: ROOT });
  await demo.ended();
  assert.deepEqual([demo.code, demo.stdout, taken.received], [1, "", []]);
  assert.match(demo.stderr, new RegExp(`cannot listen on port ${port}.*--port`));
});
