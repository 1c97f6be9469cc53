import { assert, assertOneCharge, startRig, until } from "../support/mod.ts";
import { cli, namesIn, tempFolder } from "./run_cli.ts";

Deno.test("backup", async (t) => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  using folder = tempFolder();
  const file = `${folder.path}/copy.db`;

  await t.step("a copy made under load restores all that was answered before it", async () => {
    const answered: string[] = [];
    let loading = true;
    const load = Promise.all([0, 1].map(async (caller) => {
      for (let i = 0; loading; i++) {
        const key = `${caller}-${i}`;
        assert.equal((await sidecar.submit({ key })).status, 200);
        answered.push(key);
      }
    }));
    await until(() => answered.length >= 50);
    const before = [...answered];
    const { code, stderr } = await cli(sidecar, ["backup", file]).finally(() => loading = false);
    await load;
    assert.equal(code, 0, stderr);
    assert(answered.length > before.length);
    assert.deepEqual([namesIn(folder.path), Deno.statSync(file).mode! & 0o077], [["copy.db"], 0]);

    // The store that was copied must have lost nothing either.
    await sidecar.restart();
    assert.equal((await sidecar.show(answered.at(-1)!)).state, "accepted");

    const restored = `${sidecar.directory}/restored.db`;
    Deno.copyFileSync(file, restored);
    await sidecar.restart({ ONCE_KV: restored });
    for (const key of before) {
      assertOneCharge(sume, key, (await sidecar.submit({ key })).json);
      assert.equal(sume.sends({ key }).length, 1);
    }
  });

  await t.step("it never overwrites", async () => {
    Deno.writeTextFileSync(file, "precious");
    assert.equal((await cli(sidecar, ["backup", file])).code, 2);
    assert.equal(Deno.readTextFileSync(file), "precious");
  });

  await t.step(
    "a URL, a missing store and a file that is no store leave nothing behind",
    async () => {
      const from = (kv: string) => cli(sidecar, ["backup", `${folder.path}/new.db`, "--kv", kv]);
      const url = await from("http://127.0.0.1:4512");
      assert.match(url.stderr, /denokv/);
      const codes = [url, await from(`${folder.path}/none.db`), await from(file)].map(({ code }) =>
        code
      );
      assert.deepEqual([codes, namesIn(folder.path)], [[2, 2, 1], ["copy.db"]]);
    },
  );
});
