import { DatabaseSync } from "node:sqlite";
import { assert, DOORS, startRig, until } from "../support/mod.ts";

Deno.test("a damaged store is refused, or fails its calls, and never causes a second charge", async (t) => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const keys = Array.from({ length: 60 }, (_, index) => `order-${index}`);
  await Promise.all(keys.map((key) => sidecar.ask("proxy", key)));
  await sidecar.terminate();
  const database = new DatabaseSync(sidecar.kvPath);
  database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  const pageBytes = Number(database.prepare("PRAGMA page_size").get()!.page_size);
  const pages = database.prepare("SELECT name, pagetype, pageno FROM dbstat ORDER BY name, path")
    .all().map(({ name, pagetype, pageno }) => (
      { name, type: pagetype, at: (Number(pageno) - 1) * pageBytes }
    ));
  database.close();
  const whole = await Deno.readFile(sidecar.kvPath);
  // Only the store now stands between a repeat and a second charge.
  sume.forgetKeys();

  const ruin = (at: number, skipped = 0) => whole.slice().fill(0xff, at + skipped, at + pageBytes);
  const ruinTable = (table: string) => ruin(pages.find(({ name }) => name === table)!.at);
  const unusable = {
    "another kind of file": new TextEncoder().encode("order,job\r\n".repeat(1000)),
    "a file cut short": whole.slice(0, whole.length / 2),
    "a file with only its first page left": whole.slice().fill(0, pageBytes),
    "a ruined table of KV's queue": ruinTable("queue"),
    "a ruined table of KV's running messages": ruinTable("queue_running"),
    "a ruined index of expiry times": ruinTable("kv_expiration_ms_idx"),
  };
  for (const [name, bytes] of Object.entries(unusable)) {
    await t.step(`${name} stops the start with a clear message`, async () => {
      const path = `${sidecar.directory}/${name}`;
      await Deno.writeFile(path, bytes);
      const { code, output } = await sidecar.startAndExit({ ONCE_KV: path });
      assert.equal(code, 1, output);
      assert.match(output, /ONCE_KV cannot be/);
      assert.doesNotMatch(output, /panic|\n\s+at /);
    });
  }

  // A record begins on a leaf, and goes on in an overflow page whose first bytes name the next.
  const parts = [["leaf", '"key":"order-', 0], ["overflow", "status_url", 4]] as const;
  for (const [part, text, skipped] of parts) {
    await t.step(`records on a ruined ${part} page get a 503, and the others replay`, async () => {
      const path = `${sidecar.directory}/ruined ${part}.db`;
      const holding = pages.filter(({ name, type, at }) =>
        name === "kv" && type === part &&
        new TextDecoder().decode(whole.subarray(at, at + pageBytes)).includes(text)
      );
      await Deno.writeFile(path, ruin(holding[holding.length >> 1].at, skipped));
      await sidecar.start({ ONCE_KV: path });
      const outcomes = new Set();
      for (const key of keys) {
        // Reads share their trips to the store, so a background read of a ruined record can fail the
        // one that would confirm this call. It is then told to repeat itself.
        const answer = await until(async () => {
          const answer = await sidecar.ask("proxy", key);
          return answer.code !== "outcome_unknown" && answer;
        });
        outcomes.add(answer.code ?? answer.replayed);
      }
      assert.deepEqual(outcomes, new Set([true, "store_unavailable"]));
      assert.equal(sume.sends({ paid: true }).length, keys.length);
      await until(() => sidecar.output.includes("malformed"));
      await sidecar.terminate();
    });
  }
});

Deno.test("once the store's folder is deleted, the sidecar is not ready and takes nothing new", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  await sidecar.restart({ ONCE_KV: `${sidecar.directory}/gone/once.db` });
  await sidecar.ask("proxy", "before");
  await Deno.remove(`${sidecar.directory}/gone`, { recursive: true });

  assert.equal((await sidecar.call("/readyz")).status, 503);
  for (const door of DOORS) {
    assert.equal((await sidecar.ask(door, "after")).code, "store_unavailable");
    assert.equal((await sidecar.ask(door, "before")).replayed, true);
  }
  const handOver = { headers: { prefer: "respond-async" } };
  assert.equal((await sidecar.submit({ key: "after" }, handOver)).status, 503);
  assert.equal(sume.sends({ paid: true }).length, 1);
  await until(() => sidecar.output.includes("was deleted, moved or replaced"));
});

Deno.test("SIGTERM under load answers every send under way, and loses nothing", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  sume.addFaults({ kind: "delay", when: "after", ms: 30, times: "always" });
  const [taken, refused, unanswered]: string[][] = [[], [], []];
  const waitedFor = new Set<string>();
  let next = 0;
  const callers = Array.from({ length: 30 }, async (_, caller) => {
    const handsOver = caller % 3 === 2;
    while (true) {
      const key = `order-${next++}`;
      if (!handsOver) waitedFor.add(key);
      const headers: Record<string, string> = handsOver ? { prefer: "respond-async" } : {};
      const answer = await sidecar.ask(DOORS[caller % 3 % 2], key, { headers }).catch(() => null);
      if (!answer) return unanswered.push(key);
      if (answer.status >= 300) {
        return answer.code === "outcome_unknown" ? taken.push(key) : refused.push(key);
      }
      taken.push(key);
    }
  });
  await until(() => sume.charges().length >= 200);
  assert.equal((await sidecar.terminate()).code, 0);
  await Promise.all(callers);
  assert.deepEqual(
    unanswered.filter((key) => waitedFor.has(key) && sume.sends({ key }).length > 0),
    [],
  );

  // A send that the stop had left in doubt would now be charged again.
  sume.forgetKeys();
  sume.clearFaults();
  await sidecar.start();
  await until(() => taken.every((key) => sume.charges(key).length > 0));
  for (const state of ["queued", "in_doubt"]) {
    await until(async () =>
      (await sidecar.call(`/submits?state=${state}`)).json.submits.length === 0
    );
  }
  assert.deepEqual(refused.flatMap((key) => sume.sends({ key })), []);
  assert.equal(new Set(sume.charges().map(({ key }) => key)).size, sume.charges().length);
});
