import assert from "node:assert/strict";
import { StoreView } from "./adapter.ts";
import { Coverage } from "./coverage.ts";
import { realDisk } from "./disk.ts";
import { nameOf } from "./journal.ts";
import { MISHAPS, WIRE_FAULTS } from "./scenario.ts";
import { simulate } from "./simulate.ts";
import { World } from "./world.ts";

const seeds = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

/** What the fixed seeds must reach, or they prove little. */
const MUST_REACH = {
  run: ["embedded", "2 on a shared store", "3 on a shared store"],
  state: [
    "queued",
    "in_doubt",
    "accepted",
    "rejected",
    "withdrawn",
    "parked",
    "later attempt",
    "trimmed",
    "erased",
    "turned away by gateways",
  ],
  accepted: ["created", "recovered", "found", "by look_up", "by restore"],
  parked: [
    "key_window_passed",
    "sume_key_changed",
    "deadline_passed",
    "refused_after_doubt",
    "too_many_doubts",
    "caller_left",
    "withdrawal_asked",
  ],
  wait: ["read", "write", "queue_full", "one key"],
  event: [
    "job.completed",
    "job.failed",
    "job.canceled",
    "submit.rejected",
    "submit.parked",
    "submit.withdrawn",
  ],
  webhook: ["stored", "duplicate"],
  stop: [
    "withdraw when withdrawn",
    "withdraw when in_doubt",
    "abandon when withdrawn",
    "in bulk when queued",
    "in bulk when in_doubt",
    "manual pause",
    "reopened",
  ],
  told: ["submit_withdrawn", "budget_exceeded", "max_spend_exceeded", "price_unknown", "paused"],
  content: ["take 1", "take 2", "replaces a submit", "after the window"],
  tool: ["generate", "jobs_wait", "jobs_cancel"],
  "bulk retry": ["retried"],
  "abandoned job found": ["while a later attempt is withdrawn"],
  redelivery: ["after a stop", "after a later attempt"],
  restore: ["of a backup", "of an old file with no mark"],
  budget: ["checked for the hour", "checked for the day", "checked for the month"],
  entry: ["possible", "charged", "refunded"],
  books: ["equal to the wallet"],
  turn: ["taken while another tenant was ready"],
  store: ["failed check"],
  fault: [
    ...WIRE_FAULTS,
    ...MISHAPS,
    "forgotten keys",
    "clock step",
    "other settings",
    "hang-up",
    "crash before a commit",
    "crash after a commit",
    "crash at a send",
    "failed commit",
    "late commit",
    "late reply to commit",
    "repeated commit",
  ],
};

Deno.test("the promises hold for a fixed set of seeds, which reaches every state and fault", async () => {
  const coverage = new Coverage();
  for (const seed of seeds(250)) {
    const { violation, counts } = await simulate(seed);
    if (violation) {
      assert.fail(
        `deno task chaos --seed ${seed} breaks ${nameOf(violation.rule)}: ${violation.message}`,
      );
    }
    coverage.add(counts);
  }
  console.log(String(coverage));
  const names = Object.entries(MUST_REACH).flatMap(([group, members]) =>
    members.map((member) => `${group}: ${member}`)
  );
  assert.deepEqual(names.filter((name) => !coverage.counts[name]), []);
});

Deno.test("a seed gives the same trace every time, on the model and on a real Deno KV", async () => {
  const withMcp = seeds(250).filter((seed) => new World(seed).scenario.mcp).slice(0, 2);
  for (const seed of [...seeds(13), ...withMcp]) {
    const { trace } = await simulate(seed);
    assert.deepEqual((await simulate(seed)).trace, trace, `seed ${seed} again`);
    assert.deepEqual((await simulate(seed, await realDisk())).trace, trace, `seed ${seed} on KV`);
  }
});

Deno.test("only the adapter reads the core, and it refuses a key or a field that it does not know", () => {
  const folder = new URL(".", import.meta.url);
  const readers = [...Deno.readDirSync(folder)].map(({ name }) => name).filter((name) =>
    /from "\.\.\/\.\.\/src\/(?!base\/|simulator\/|sidecar\.ts|config\.ts)/
      .test(Deno.readTextFileSync(new URL(name, folder)))
  );
  // The other two wrap `maySend` and `match`. They judge nothing, so they cannot turn a rule off.
  assert.deepEqual(readers.sort(), ["adapter.ts", "planted_faults.ts", "seams.ts"]);

  const write = (key: string[], value: unknown) => () =>
    new StoreView().apply([{ key, value: JSON.stringify(value) }], "1");
  assert.throws(write(["submit", "1"], {}), /does not know the key/);
  assert.throws(write(["record", "1"], { key: "order-1" }), /does not know the row/);
});
