import { fileURLToPath } from "node:url";
import { assert, assertOneCharge, startRig, until } from "../support/mod.ts";
import { mustRun, runProgram } from "./run_program.ts";

const cwd = fileURLToPath(new URL("../../docs/examples", import.meta.url));

const EXAMPLES = {
  curl: ["sh", "submit.sh"],
  Python: ["python3", "submit.py"],
  Node: ["node", "submit.mjs"],
  Java: ["java", "Submit.java"],
  Go: ["go", "run", "submit.go"],
};

for (const [name, command] of Object.entries(EXAMPLES)) {
  Deno.test(`the ${name} example`, async (t) => {
    await using rig = await startRig({ keepPorts: true, env: { ONCE_WAIT: "2s" } });
    const { sume, sidecar } = rig;
    const options = { cwd, env: { SIDECAR_URL: sidecar.url, no_proxy: "127.0.0.1" } };
    const submit = async (key: string) => JSON.parse(await mustRun([...command, key], options));

    await t.step("pays once when it is run twice", async () => {
      assertOneCharge(sume, "twice", await submit("twice"));
      assertOneCharge(sume, "twice", await submit("twice"));
    });

    await t.step("pays once when the sidecar is killed before it answers", async () => {
      sume.addFaults({ kind: "stall", when: "after" });
      const [answer] = await Promise.all([
        submit("killed"),
        until(() => sume.charges("killed").length).then(() => sidecar.restart()),
      ]);
      assertOneCharge(sume, "killed", answer);
    });

    await t.step("comes back after a retryable error", async () => {
      sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 3 });
      assertOneCharge(sume, "limited", await submit("limited"));
      assert.deepEqual(sume.sends({ key: "limited" }).map((s) => s.answer?.status), [429, 202]);
    });

    await t.step("stops at a final refusal, and shows it", async () => {
      sume.addFaults({ kind: "error", code: "provider_not_configured" });
      const { code, output } = await runProgram([...command, "refused"], options);
      assert.equal(code, 1);
      assert.match(output, /provider_not_configured/);
      assert.equal(sume.sends({ key: "refused" }).length, 1);
    });

    assert.equal(sume.charges().length, 3);
  });
}

Deno.test("promtool accepts the metrics, and each alert rule fires only once its trouble lasts", async () => {
  await using rig = await startRig();
  const { sidecar } = rig;
  await Deno.writeTextFile(`${sidecar.directory}/metrics`, (await sidecar.call("/metrics")).text);
  await mustRun(["sh", "-c", "promtool check metrics < metrics"], { cwd: sidecar.directory });

  // Each trouble starts at minute 21, and a series may have a step that it grows by each minute.
  const accepted = 'once_sends_total{verdict="accepted",';
  const oldBacklog = ["once_backlog_oldest_age_seconds{", 2000];
  const cases = [
    ["SumeOnceParked", 1, ["once_parked{", 1]],
    ["SumeOnceBacklogStuck", 1, oldBacklog, [accepted, 0]],
    ["SumeOnceBacklogStuck", 0, oldBacklog, [accepted, 1, 1]],
    ["SumeOnceJobsUnreadable", 1, ["once_unreadable_jobs{", 1]],
    ["SumeOnceEventsUndelivered", 1, ["once_outbox_events{", 1]],
    ["SumeOnceCannotCatchUp", 1, ['once_paused{scope="catch_up",', 1]],
  ];
  const tests = cases.map(([alert, firesAtLast, ...series]) => {
    const firing = (minute: number, times: number) => ({
      expr: `count(ALERTS{alertname="${alert}", alertstate="firing"}) or vector(0)`,
      eval_time: `${minute}m`,
      exp_samples: [{ labels: "{}", value: times }],
    });
    return {
      interval: "1m",
      // Two sidecars report it.
      input_series: ["a", "b"].flatMap((instance) =>
        series.map(([metric, value, step = 0]) => ({
          series: `${metric}job="app",instance="${instance}"}`,
          values: `0+0x20 ${value}+${step}x20`,
        }))
      ),
      promql_expr_test: [firing(20, 0), firing(23, 0), firing(40, firesAtLast)],
    };
  });
  const file = `${sidecar.directory}/alerts_test.json`;
  await Deno.writeTextFile(file, JSON.stringify({ rule_files: [`${cwd}/alerts.yml`], tests }));
  await mustRun(["promtool", "test", "rules", file]);
});
