import iconv from "iconv-lite";
import { cli, startCli } from "../cli/run_cli.ts";
import { readResults, SUBMIT, writeSheet } from "../cli/sheets.ts";
import { assert, startRig, until } from "../support/mod.ts";

const LONG_MS = 120_000;

Deno.test("a sheet of 2,000 rows reaches its results through kills, an empty balance and failed jobs", async () => {
  await using rig = await startRig({
    keepPorts: true,
    sume: { priceUsd: 0.25, balanceUsd: 200, jobMs: 20, jobOutcome: "failed" },
  });
  const { sume, sidecar } = rig;
  const orders = Array.from({ length: 2000 }, (_, i) => String(i).padStart(5, "0"));
  const rows = orders.map((order, i) => `${order};café ${i % 7};"A kite; number\r\n${i}"`);
  writeSheet(
    sidecar,
    iconv.encode(["Spring", "", "ORDER;Customer;Prompt", ...rows].join("\r\n"), "cp1252"),
  );
  const command = `${SUBMIT} --batch spring --wait --out results.csv`;
  const batch = async () => (await sidecar.call("/batches/spring")).json;

  {
    await using killed = startCli(sidecar, `${command} --json`);
    await killed.printed(/handed_over/);
  }
  await until(() => sume.charges().some(({ refunded }) => refunded));
  sume.configure({ jobOutcome: "completed" });

  await using waiting = startCli(sidecar, command);
  await until(
    async () => (await batch()).total === orders.length && waiting.stderr.includes(" known."),
    LONG_MS,
  );
  await sidecar.restart();
  await until(
    async () => (await sidecar.pauses()).some(({ scope }) => scope === "account"),
    LONG_MS,
  );
  await until(() => waiting.stderr.includes("paused: account"));
  assert((await batch()).counts.waiting > 0);
  sume.topUp(1000);
  assert.equal((await waiting.ended(LONG_MS)).code, 1, waiting.stderr);
  const unlucky = readResults(sidecar, ";").filter(({ job_status }) => job_status !== "completed");
  assert.deepEqual(new Set(unlucky.map(({ state }) => state)), new Set(["accepted", "rejected"]));

  const retry = await cli(sidecar, "retry --batch spring --attempt 2 --yes --json");
  assert.deepEqual([retry.code, retry.json.length], [0, unlucky.length], retry.stderr);
  await using last = startCli(sidecar, command);
  assert.equal((await last.ended(LONG_MS)).code, 0, last.stderr);

  const results = readResults(sidecar, ";");
  assert.deepEqual(results.map((row) => row.ORDER), orders);
  assert(
    results.every((row) =>
      row.job_status === "completed" && row.cost_usd === "0.25" && row.url && !row.error
    ),
  );
  const charges = sume.charges();
  assert.equal(new Set(charges.map(({ key }) => key)).size, charges.length);
  const kept = charges.filter(({ refunded }) => !refunded).map(({ jobId }) => jobId);
  assert.deepEqual(results.map((row) => row.job_id).sort(), kept.sort());
  const { counts, charged_usd, held_usd } = await batch();
  assert.deepEqual([counts.completed, charged_usd, held_usd], [2000, "500.00", "0.00"]);
});
