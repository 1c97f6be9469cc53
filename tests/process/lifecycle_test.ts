import {
  assert,
  assertOneCharge,
  BODY,
  DOORS,
  Sidecar,
  startRig,
  startSimulator,
  until,
} from "../support/mod.ts";

const HAND_OVER = { headers: { prefer: "respond-async" } };

Deno.test("SIGTERM lets a send finish, refuses new work and loses nothing", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  sume.addFaults(
    { kind: "hold", when: "after", key: "sending" },
    { kind: "error", code: "insufficient_funds", key: "refused" },
  );
  const sending = sidecar.submit({ key: "sending" });
  await until(() => sume.held);
  await sidecar.submit({ key: "refused" });
  await sidecar.submit({ key: "backlog" }, HAND_OVER);

  const exit = sidecar.terminate();
  await until(async () => (await sidecar.call("/readyz")).status === 503);
  assert.equal((await sidecar.call("/healthz")).status, 200);
  for (const door of DOORS) {
    const late = await sidecar.ask(door, "late");
    assert.deepEqual([late.status, late.code, late.json.error.retryable], [503, "draining", true]);
  }
  sume.release();
  assertOneCharge(sume, "sending", (await sending).json);
  assert.equal((await exit).code, 0);

  await sidecar.start();
  assert.equal((await sidecar.submit({ key: "sending" })).json.replayed, true);
  assert.equal((await sidecar.call("/submits/late")).status, 404);
  await sidecar.call("/pauses/account", { method: "DELETE" });
  await sidecar.untilState("backlog", "accepted");
  assert.deepEqual(sume.sends({ paid: true }).map(({ key }) => key), [
    "sending",
    "refused",
    "backlog",
  ]);
});

Deno.test("a pause and its backlog outlive a SIGKILL, and the store keeps to its upstream", async () => {
  await using rig = await startRig({ sume: { balanceUsd: 0 } });
  const { sume, sidecar } = rig;
  assert.equal((await sidecar.submit({ key: "refused" })).status, 402);
  await sidecar.submit({ key: "backlog" }, HAND_OVER);
  await sidecar.kill();

  await using otherSume = await startSimulator();
  await using other = new Sidecar(otherSume.url, { env: { ONCE_KV: sidecar.kvPath } });
  const { code, output } = await other.startAndExit();
  assert.notEqual(code, 0);
  assert(output.includes(sume.url) && output.includes("ONCE_KV"), output);
  assert.deepEqual(otherSume.sends(), []);

  await sidecar.start();
  assert.deepEqual((await sidecar.pauses()).map(({ scope }) => scope), ["account"]);
  sume.topUp(5);
  await sidecar.submit({ key: "caller" });
  await sidecar.untilState("backlog", "accepted");
  assert.deepEqual(sume.charges().map(({ key }) => key), ["caller", "backlog"]);
});

Deno.test("a lost store derives the same key, and gets the same job from Sume", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const message = { id: "msg-1" };
  await sidecar.submit({ message });
  await sidecar.ask("proxy", "k");
  await sidecar.restart({ ONCE_KV: `${sidecar.directory}/new/once.db` });
  const { status, json } = await sidecar.submit({ message });
  assert.deepEqual([status, json.replayed], [200, true]);
  assertOneCharge(sume, json.key, json);
  const proxied = await sidecar.ask("proxy", "k");
  assert.deepEqual([proxied.status, proxied.replayed], [202, true]);
  assertOneCharge(sume, "k", proxied);
});

Deno.test("settings come from .env, and the environment wins", async () => {
  await using sume = await startSimulator();
  const env = { SUME_API_KEY: undefined, ONCE_TOKEN: "from-the-environment" };
  await using sidecar = new Sidecar(sume.url, { env });
  const { code, output } = await sidecar.startAndExit();
  assert.notEqual(code, 0);
  assert.match(output, /SUME_API_KEY.*deno task demo/);

  await Deno.writeTextFile(
    `${sidecar.directory}/.env`,
    '\ufeffSUME_API_KEY="from-the-file"\r\n\r\n# Note\r\nONCE_TOKEN=unused\r\nONCE_WIAT=5s\r\n',
  );
  await sidecar.start();
  assert.equal((await sidecar.submit({ key: "k" })).status, 200);
  assert.equal(sume.sends()[0].headers.authorization, "Bearer from-the-file");
  assert(sidecar.logs.some(({ level, msg }) => level === "warn" && msg.includes("ONCE_WIAT")));
});

Deno.test("a replay after retention costs no send, through either door", async () => {
  await using rig = await startRig({ env: { ONCE_RETENTION: "50ms" } });
  const { sume, sidecar } = rig;
  await sidecar.submit({ key: "k" });
  await until(async () => (await sidecar.submit({ key: "k" })).json.receipt === null);
  sume.forgetKeys();

  for (const door of DOORS) {
    const again = await sidecar.ask(door, "k");
    assert.deepEqual([again.status, again.replayed], [door === "proxy" ? 202 : 200, true]);
    assertOneCharge(sume, "k", again);
    const edited = await sidecar.ask(door, "k", { body: { ...BODY, seed: 1 } });
    assert.equal(edited.code, "idempotency_conflict");
  }
  const { data } = (await sidecar.ask("proxy", "k")).json;
  assert.equal(data.status_url, `${sidecar.url}/v1/jobs/${data.job.id}/status`);
  assert.equal(sume.sends({ paid: true }).length, 1);
});
