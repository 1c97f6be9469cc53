import manifest from "../../deno.json" with { type: "json" };
import { API_KEY, assert, assertOneCharge, Receiver, startRig } from "../support/mod.ts";
import { cli, ROOT, Run } from "./run_cli.ts";

Deno.test("list, show, resolve and health", async (t) => {
  await using rig = await startRig({ env: { ONCE_TOKEN: "the-test-token" } });
  const { sume, sidecar } = rig;
  Deno.writeTextFileSync(
    `${sidecar.directory}/.env`,
    `SUME_API_KEY=${API_KEY}\nONCE_TOKEN=the-test-token\nONCE_HOST=0.0.0.0\n`,
  );

  await t.step("list follows the pages, with the token from .env and past no proxy", async () => {
    await using proxy = new Receiver();
    const keys = Array.from({ length: 105 }, (_, i) => `page-${100 + i}`);
    await Promise.all([...keys, "other"].map((key) => sidecar.submit({ key })));
    const all = await cli(sidecar, "list --prefix page- --all --json", {
      env: { HTTP_PROXY: new URL(proxy.url).origin },
    });
    assert.deepEqual([all.json.map(({ key }) => key), proxy.received], [keys, []]);
    const some = await cli(sidecar, "list --limit 2");
    assert.match(some.stdout, /^STATE.*\naccepted .* job_.* other\naccepted .* page-100\n$/);
    assert.match(some.stderr, /more than 2/);
  });

  await t.step("show --json keeps a receipt's digits, and an unknown key is exit 1", async () => {
    const body = '{"data":\n{"job": {"id": "job_x"}, "seed": 18014398509481985}}';
    sume.addFaults({ kind: "answer", status: 202, body });
    await sidecar.submit({ key: "a/b %s?" });
    const shown = await cli(sidecar, ["show", "a/b %s?", "--json"]);
    assert.equal(shown.json[0].key, "a/b %s?");
    assert.match(shown.stdout, /18014398509481985/);
    const unknown = await cli(sidecar, "show nothing --json");
    assert.deepEqual([unknown.code, unknown.json[0].error.code], [1, "not_found"]);
  });

  await t.step("text from outside cannot drive the terminal", async () => {
    const message = "a\x1b[2Jb\x9b\r\n\u202e凧";
    const body = JSON.stringify({ error: { code: "invalid_request", message } });
    sume.addFaults({ kind: "answer", status: 400, body });
    await sidecar.submit({ key: "hostile" });
    const { stdout } = await cli(sidecar, "show hostile");
    assert(stdout.includes("a\\u001b[2Jb\\u009b\\u000d\\u000a\\u202e凧"), stdout);
  });

  await t.step("resolve confirms before a resend, and abandons on request", async () => {
    for (const key of ["parked-1", "parked-2"]) {
      sume.addFaults({ kind: "error", code: "internal_error", retryable: false, key });
      assert.equal((await sidecar.submit({ key })).json.submit.state, "parked");
    }
    assert.equal((await cli(sidecar, "resolve parked-1 --resend")).code, 4);
    assert.equal(sume.sends({ key: "parked-1" }).length, 1);
    const resent = await cli(sidecar, "resolve parked-1 --resend --yes --json");
    assertOneCharge(sume, "parked-1", resent.json[0]);
    const wrong = await cli(sidecar, `resolve parked-2 --json --job-id ${resent.json[0].job.id}`);
    assert.deepEqual([wrong.code, wrong.json[0].error.code], [1, "job_mismatch"]);
    assert.match((await cli(sidecar, "resolve parked-2 --abandon -y")).stdout, /state +withdrawn/);
  });

  await t.step(
    "another server is sent the token alone, and is not taken for a sidecar",
    async () => {
      await using other = new Receiver();
      const { code } = await cli(sidecar, `list --url ${new URL(other.url).origin}`);
      const headers = JSON.stringify([...other.received[0].headers]);
      assert.deepEqual([code, headers.includes("the-test-token"), headers.includes(API_KEY)], [
        3,
        true,
        false,
      ]);
    },
  );

  await t.step(
    "health passes during a pause, and fails with 1 when the sidecar is gone",
    async () => {
      sume.addFaults({ kind: "error", code: "insufficient_funds" });
      await sidecar.submit({ key: "poor" });
      const paused = await cli(sidecar, "health --json");
      assert.deepEqual([paused.code, paused.json[0].pauses[0].scope], [0, "account"]);
      await sidecar.kill();
      assert.equal((await cli(sidecar, "health")).code, 1);
    },
  );

  await t.step("--version is the manifest's, and bad arguments are exit 2", async () => {
    assert.equal((await cli(sidecar, "--version")).stdout, `${manifest.version}\n`);
    const bad = await cli(sidecar, "list --state \x1b[2J");
    assert.deepEqual([bad.code, bad.stderr.includes("\x1b")], [2, false]);
  });
});

Deno.test("start imports none of the other commands", async () => {
  await using info = new Run([Deno.execPath(), "info", "--json", "src/cli/start.ts"], {
    cwd: ROOT,
  });
  const { modules } = JSON.parse((await info.ended()).stdout);
  const names: string[] = modules.map(({ specifier }: { specifier: string }) => specifier);
  assert(names.some((name) => name.endsWith("/serve.ts")));
  const ofOtherCommands = /commander|progress|simulator|cli\/(backup|compact)/;
  assert.deepEqual(names.filter((name) => ofOtherCommands.test(name)), []);
});
