import assert from "node:assert/strict";
import { Coverage } from "./coverage.ts";
import { realDisk } from "./disk.ts";
import { nameOf } from "./journal.ts";
import { MISHAPS, WIRE_FAULTS } from "./scenario.ts";
import { simulate } from "./simulate.ts";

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
  ],
  accepted: ["created", "recovered", "found", "adopted"],
  parked: [
    "key_window_passed",
    "sume_key_changed",
    "deadline_passed",
    "refused_after_doubt",

    "withdrawal_asked",
  ],
  wait: ["read", "write", "queue_full", "one key"],
  event: ["job.completed", "job.failed", "job.canceled", "submit.rejected", "submit.parked"],
  webhook: ["stored", "duplicate"],
  store: ["failed check", "commit with 10 checks"],
  fault: [
    ...WIRE_FAULTS,
    ...MISHAPS,
    "forgotten keys",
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
  for (const seed of seeds(15)) {
    const { trace } = await simulate(seed);
    assert.deepEqual((await simulate(seed)).trace, trace, `seed ${seed} again`);
    assert.deepEqual((await simulate(seed, await realDisk())).trace, trace, `seed ${seed} on KV`);
  }
});
