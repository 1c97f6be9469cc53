// A real sidecar whose machine's clock is wrong dies during its first send, and the clock is put right.
import {
  assert,
  assertOneCharge,
  DOORS,
  PAID_PATH,
  Sidecar,
  startSimulator,
  until,
} from "../support/mod.ts";

const MAIN = new URL("../fixtures/fast_clock_main.ts", import.meta.url).pathname;
const WINDOW_MS = 3000;
const AHEAD_MS = 6000;

const CASES = {
  "has shown its time": [],
  "has not answered at all": [{ kind: "reset", path: "/v1/jobs/none/status", times: "always" }],
} as const;

for (const [name, faults] of Object.entries(CASES)) {
  Deno.test(`a fast clock and a crash do not widen the key window, where Sume ${name}`, async () => {
    await using sume = await startSimulator({ jobMs: null });
    const env = { ONCE_KEY_WINDOW: `${WINDOW_MS}ms`, TEST_CLOCK_AHEAD_MS: `${AHEAD_MS}` };
    await using sidecar = await new Sidecar(sume.url, { main: MAIN, env }).start();
    sume.addFaults(...faults, { kind: "stall", when: "after", path: PAID_PATH });
    await sidecar.submit({ key: "k" }, { headers: { prefer: "respond-async" } });
    await until(() => sume.charges().length === 1);
    await sidecar.kill();
    await new Promise((resolve) => setTimeout(resolve, WINDOW_MS + 1500));
    sume.clearFaults();
    sume.forgetKeys();
    await sidecar.start({ TEST_CLOCK_AHEAD_MS: "0" });
    assertOneCharge(sume, "k", await sidecar.untilState("k", "accepted", "parked"));
  });
}

Deno.test("a crash during a process's first send is still recovered by a resend", async () => {
  await using sume = await startSimulator({ jobMs: null });
  await using sidecar = await new Sidecar(sume.url).start();
  sume.addFaults({ kind: "stall", path: PAID_PATH });
  await sidecar.submit({ key: "k" }, { headers: { prefer: "respond-async" } });
  await until(() => sume.sends({ paid: true }).length === 1);
  await sidecar.restart();
  assertOneCharge(sume, "k", await sidecar.untilState("k", "accepted", "parked"));
  const asked = sume.sends().filter(({ path }) => path.includes("/none/")).length;
  for (const key of ["a", "b"]) await sidecar.submit({ key });
  assert.equal(sume.sends().filter(({ path }) => path.includes("/none/")).length, asked);
});

for (const door of DOORS) {
  Deno.test(`SIGTERM during the read of Sume's time answers the caller at the ${door}`, async () => {
    await using sume = await startSimulator({ jobMs: null });
    await using sidecar = await new Sidecar(sume.url).start();
    sume.addFaults({ kind: "delay", ms: 500, path: "/v1/jobs/none/status" });
    const asked = sidecar.ask(door, "k");
    await until(() => sume.sends().length === 1);
    const [answer, exit] = await Promise.all([asked, sidecar.terminate()]);
    assert.deepEqual([answer.status, answer.json.error.retryable, exit.code], [503, true, 0]);
    assert.deepEqual(sume.sends({ paid: true }), []);
    await sidecar.start();
    assertOneCharge(sume, "k", await sidecar.ask(door, "k"));
  });
}
